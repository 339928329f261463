//! A bundle's `config.json`, and the compartment that it asks for.
//!
//! Each object gathers the keys that it does not name in a [`Rest`], which refuses them. So nothing
//! is passed over without a line here that says why.

mod linux;
mod mounts;
mod process;
mod resources;
mod seccomp;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bulkhead_abi::launch::LaunchFlags;
use bulkhead_node::state::{Id, Pod, Spec};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub(crate) use self::mounts::host as host_mount;
pub use self::mounts::options as mount_options;
pub use self::process::{ConsoleSize, DEFAULT_CAPABILITIES, Process};
use super::hooks::Hooks;

pub const OCI_VERSION: &str = "1.0.2";

/// What containerd says of a container in a Kubernetes pod.
const SANDBOX_ID: &str = "io.kubernetes.cri.sandbox-id";
const SANDBOX_SHARES: &str = "io.kubernetes.cri.sandbox-cpu-shares";

/// Where a container stands towards a pod.
pub enum Place {
    Alone,
    Head,
    /// With the head's compartment, and the pid that the caller was given for it.
    Member {
        head: Id,
        pid: u32,
    },
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    oci_version: String,
    pub process: Process,
    root: Root,
    hostname: String,
    mounts: Vec<mounts::Mount>,
    pub hooks: Hooks,
    pub annotations: BTreeMap<String, String>,
    pub linux: linux::Linux,
    #[serde(flatten)]
    rest: Rest,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Root {
    path: PathBuf,
    readonly: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Rest(Map<String, Value>);

impl Rest {
    /// `place` is the object's path, with a final dot. The keys in `moot` mean nothing here.
    fn refuse(&self, place: &str, moot: &[&str]) -> Result<()> {
        match self.0.iter().find(|(key, value)| !moot.contains(&key.as_str()) && asks(value)) {
            Some((key, _)) => bail!("{place}{key} is not supported"),
            None => Ok(()),
        }
    }
}

/// Callers write zeros and empty objects for what they leave alone.
fn asks(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(truth) => *truth,
        Value::Number(number) => number.as_u64() != Some(0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => fields.values().any(asks),
    }
}

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || parse(&fs::read(path)?);
    read().with_context(|| format!("cannot read {path:?}"))
}

pub fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    let mut value = serde_json::from_slice(json)?;
    drop_nulls(&mut value);
    Ok(serde_json::from_value(value)?)
}

/// Go writes `null` for an empty list.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}

impl Config {
    /// The caller's name for the head of its pod, which may be this container.
    pub fn sandbox(&self) -> Option<&str> {
        self.annotations.get(SANDBOX_ID).map(String::as_str)
    }

    pub fn rootfs(&self, bundle: &Path) -> Result<PathBuf> {
        let path = &self.root.path;
        ensure!(!path.as_os_str().is_empty(), "root.path is missing");
        let found = fs::canonicalize(bundle.join(path)).ok().filter(|found| found.is_dir());
        found.with_context(|| format!("root.path {path:?} is not a folder"))
    }

    /// All but what [`rootfs::choose`](crate::rootfs::choose) sets.
    pub fn spec(&self, id: &Id, bundle: &Path, rootfs: &Path, place: Place) -> Result<Spec> {
        let version = &self.oci_version;
        ensure!(version.starts_with("1."), "ociVersion {version:?} is not supported; 1.x is");
        self.rest.refuse("", &[])?;
        self.hooks.rest.refuse("hooks.", &[])?;
        let dropped_capabilities = self.process.dropped_capabilities()?.unwrap_or(u64::MAX);
        self.linux.check(&place)?;
        let host_name = if self.hostname.is_empty() { id.short() } else { &self.hostname };
        let mut spec = Spec {
            host_name: host_name.to_owned(),
            read_only: self.root.readonly,
            mounts: vec![mounts::host(rootfs, "/".as_ref(), self.root.readonly)?],
            dropped_capabilities,
            dies_whole: self.linux.resources.dies_whole(),
            limits: self.linux.resources.limits()?,
            ..Spec::default()
        };
        mounts::add_all(&self.mounts, (bundle, self.sandbox()), &mut spec)?;
        spec.process.filter = self.linux.seccomp.filter()?;
        spec.process = self.process.translate(&spec)?;
        match place {
            Place::Alone => {}
            Place::Head => {
                // Its own shares are meant for its idle process, and here they weigh the whole pod.
                let shares = self.annotations.get(SANDBOX_SHARES).and_then(|it| it.parse().ok());
                (spec.pod, spec.limits.shares) = (Some(Pod::Head), shares.unwrap_or_default());
            }
            Place::Member { head, .. } => {
                let shares_processes = self.linux.joined("pid").is_some();
                (spec.pod, spec.shm_size) = (Some(Pod::Member { head, shares_processes }), 0);
                spec.check_membership()?;
            }
        }
        spec.launch(LaunchFlags::empty(), 0, Default::default())?;
        Ok(spec)
    }
}
