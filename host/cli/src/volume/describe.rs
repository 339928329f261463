//! Volumes and mounts as JSON. Where Docker has a key for something, it is Docker's.

use anyhow::Result;
use bulkhead_node::state::{Mount, Record, Source, Spec};
use bulkhead_volumes::Store;
use serde_json::{Value, json};

use crate::inspect;

pub fn volume(store: &Store, name: &str, compartments: &[Record]) -> Result<Value> {
    let volume = store.get(name)?;
    let users = compartments.iter().filter(|each| each.spec.volumes().any(|used| used == name));
    let users: Vec<_> = users.map(|user| user.name.as_str()).collect();
    Ok(json!({
        "Name": name,
        "Driver": "local",
        "Scope": "local",
        "CreatedAt": inspect::time(volume.created),
        "Size": volume.size,
        "Bandwidth": volume.bandwidth,
        "Disk": store.disk_path(name)?.to_string_lossy(),
        "UsageData": { "Size": store.bytes_on_host(name)?, "RefCount": users.len() },
        "Containers": users,
    }))
}

pub fn mounts(spec: &Spec) -> Value {
    let describe = |Mount { source, target, read_only, options, .. }: &Mount| {
        let mut mount = match source {
            Source::Host { path, .. } => json!({ "Type": "bind", "Source": path.lossy() }),
            Source::Volume { name, .. } => {
                json!({ "Type": "volume", "Name": name, "Source": "", "Driver": "local" })
            }
        };
        mount["Destination"] = target.lossy().into();
        mount["Mode"] = options.as_str().into();
        mount["RW"] = (!read_only).into();
        mount
    };
    spec.mounts.iter().map(describe).collect()
}

/// As in Docker, anonymous volumes are not among them.
pub fn binds(spec: &Spec) -> Value {
    let describe = |Mount { source, target, options, .. }: &Mount| {
        let source = match source {
            Source::Host { path, .. } => path.lossy(),
            Source::Volume { is_anonymous: true, .. } => return None,
            Source::Volume { name, .. } => name.clone(),
        };
        let colon = if options.is_empty() { "" } else { ":" };
        Some(format!("{source}:{}{colon}{options}", target.lossy()))
    };
    spec.mounts.iter().filter_map(describe).collect()
}

/// Docker's values are strings.
pub fn storage_options(Spec { spill, .. }: &Spec) -> Value {
    json!({ "size": spill.quota().to_string(), "bandwidth": spill.bandwidth().to_string() })
}
