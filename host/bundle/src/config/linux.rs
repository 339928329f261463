//! `linux`: namespaces, sysctls, and what confines a process of the host's kernel.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, bail, ensure};
use serde::Deserialize;

use super::resources::Resources;
use super::seccomp::Seccomp;
use super::{Place, Rest};

/// These guard the host's kernel, which a compartment cannot call.
const MOOT: [&str; 2] = ["cgroupsPath", "mountLabel"];

/// A compartment always has its own.
const PRIVATE: [&str; 5] = ["pid", "ipc", "uts", "mount", "network"];

/// The containers of a pod always share these.
const THE_PODS: [&str; 3] = ["ipc", "uts", "network"];

/// What holds in every compartment, and cannot be changed.
const SYSCTLS: [(&str, &str); 3] = [
    ("net.ipv4.ip_forward", "0"),
    ("net.ipv4.ip_unprivileged_port_start", "0"),
    ("net.ipv6.bindv6only", "0"),
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Linux {
    namespaces: Vec<Namespace>,
    devices: Vec<Device>,
    sysctl: BTreeMap<String, String>,
    pub(super) resources: Resources,
    pub(super) seccomp: Seccomp,
    rootfs_propagation: String,
    masked_paths: Vec<PathBuf>,
    readonly_paths: Vec<PathBuf>,
    #[serde(flatten)]
    rest: Rest,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Namespace {
    #[serde(rename = "type")]
    kind: String,
    path: PathBuf,
}

#[derive(Deserialize)]
struct Device {
    path: PathBuf,
}

impl Linux {
    pub fn network_namespace(&self) -> Option<&Path> {
        self.joined("network")
    }

    pub(super) fn joined(&self, kind: &str) -> Option<&Path> {
        let namespace = self.namespaces.iter().find(|namespace| namespace.kind == kind)?;
        Some(namespace.path.as_path()).filter(|path| !path.as_os_str().is_empty())
    }

    pub(super) fn check(&self, place: &Place) -> Result<()> {
        self.check_namespaces(place)?;
        self.rest.refuse("linux.", &MOOT)?;
        if let Some(Device { path }) = self.devices.first() {
            bail!("linux.devices: host devices, such as {path:?}, are not supported");
        }
        for (name, value) in &self.sysctl {
            // That one lets groups ping, as all can.
            let holds = name == "net.ipv4.ping_group_range" || SYSCTLS.contains(&(name, value));
            ensure!(holds, "linux.sysctl: {name}={value} is not supported");
        }
        let propagation = self.rootfs_propagation.as_str();
        ensure!(
            ["", "private", "rprivate", "slave", "rslave"].contains(&propagation),
            "linux.rootfsPropagation {propagation:?} is not supported"
        );
        let lists = [("maskedPaths", &self.masked_paths), ("readonlyPaths", &self.readonly_paths)];
        for (key, paths) in lists {
            if let Some(path) = paths.iter().find(|path| !is_the_kernels(path)) {
                bail!("linux.{key}: {path:?} is not supported, being outside /proc and /sys");
            }
        }
        Ok(())
    }

    fn check_namespaces(&self, place: &Place) -> Result<()> {
        for Namespace { kind, path } in &self.namespaces {
            let is_known = PRIVATE.contains(&kind.as_str()) || kind == "cgroup";
            ensure!(is_known, "a {kind} namespace is not supported");
            let is_new = path.as_os_str().is_empty();
            let may_join = match place {
                Place::Member { pid, .. } => {
                    ensure!(
                        !is_new || !THE_PODS.contains(&kind.as_str()),
                        "a {kind} namespace apart from its pod's is not supported"
                    );
                    let name = if kind == "network" { "net" } else { kind };
                    kind != "mount" && *path == Path::new(&format!("/proc/{pid}/ns/{name}"))
                }
                _ => kind == "network",
            };
            ensure!(is_new || may_join, "joining the {kind} namespace {path:?} is not supported");
        }
        for kind in PRIVATE {
            ensure!(
                self.namespaces.iter().any(|namespace| namespace.kind == kind),
                "the host's {kind} namespace is not supported"
            );
        }
        Ok(())
    }
}

fn is_the_kernels(path: &Path) -> bool {
    (path.starts_with("/proc") || path.starts_with("/sys"))
        && path.components().all(|component| component != Component::ParentDir)
}
