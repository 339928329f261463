//! `state`, `list`, `ps` and `features`.

use anyhow::Result;
use bulkhead_bundle::config::{self, OCI_VERSION};
use chrono::{DateTime, SecondsFormat};
use serde_json::{Value, json};

pub use crate::output::Format;

use super::container::{Container, Containers, Status};
use crate::output;
use crate::run::capabilities;

pub fn time(nanoseconds: u64) -> String {
    DateTime::from_timestamp_nanos(nanoseconds as i64).to_rfc3339_opts(SecondsFormat::Nanos, true)
}

fn pid(container: &Container, status: Status) -> u32 {
    if status == Status::Stopped { 0 } else { container.stand_in.pid }
}

/// The specification's state, with runc's additions and the compartment's ID.
pub fn of(container: &Container, status: Status) -> Value {
    json!({
        "ociVersion": OCI_VERSION,
        "id": container.id,
        "pid": pid(container, status),
        "status": status.name(),
        "bundle": container.bundle.to_string_lossy(),
        "rootfs": container.rootfs.to_string_lossy(),
        "created": time(container.created),
        "annotations": container.annotations,
        "compartment": container.compartment,
    })
}

pub fn state(container: &Container) -> Result<()> {
    output::line(format_args!("{:#}", of(container, container.status()?)))
}

pub fn list(all: &Containers, format: Format, quiet: bool) -> Result<()> {
    let containers = all.list()?;
    if quiet {
        return containers.iter().try_for_each(|container| output::line(&container.id));
    }
    let statuses = containers.iter().map(Container::status).collect::<Result<Vec<_>>>()?;
    let both = containers.iter().zip(statuses);
    match format {
        Format::Json => {
            output::line(both.map(|(each, status)| of(each, status)).collect::<Value>())
        }
        Format::Table => {
            let mut rows = vec![["ID", "PID", "STATUS", "BUNDLE", "CREATED"].map(String::from)];
            rows.extend(both.map(|(each, status)| {
                let (pid, bundle) = (pid(each, status).to_string(), each.bundle.display());
                [each.id.clone(), pid, status.name().into(), bundle.to_string(), time(each.created)]
            }));
            output::table(&rows)
        }
    }
}

pub fn processes(container: &Container, format: Format) -> Result<()> {
    let first = Some(container.stand_in).filter(|process| process.is_alive());
    let mut pids = first.into_iter().chain(container.execs()?).map(|process| process.pid);
    match format {
        Format::Json => output::line(pids.collect::<Value>()),
        Format::Table => output::line("PID").and_then(|()| pids.try_for_each(output::line)),
    }
}

pub fn features() -> Result<()> {
    let off = json!({"enabled": false});
    let features = json!({
        "ociVersionMin": "1.0.0",
        "ociVersionMax": OCI_VERSION,
        "hooks": ["prestart", "createRuntime", "poststart", "poststop"],
        "mountOptions": config::mount_options(),
        "linux": {
            "namespaces": ["cgroup", "ipc", "mount", "network", "pid", "uts"],
            "capabilities": capabilities::names(config::DEFAULT_CAPABILITIES),
            "cgroup": {"v1": false, "v2": false, "systemd": false, "systemdUser": false},
            "seccomp": {"enabled": true},
            "apparmor": off,
            "selinux": off,
        },
    });
    output::line(format_args!("{features:#}"))
}
