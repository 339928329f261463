//! `linux`: namespaces, sysctls, and what confines a process of the host's kernel.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, bail, ensure};
use serde::Deserialize;

use super::Rest;
use super::resources::Resources;

/// These guard the host's kernel, which a compartment cannot call.
const MOOT: [&str; 3] = ["seccomp", "cgroupsPath", "mountLabel"];

/// A compartment always has its own.
const PRIVATE: [&str; 5] = ["pid", "ipc", "uts", "mount", "network"];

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
        let network = self.namespaces.iter().find(|namespace| namespace.kind == "network")?;
        Some(network.path.as_path()).filter(|path| !path.as_os_str().is_empty())
    }

    pub(super) fn check(&self) -> Result<()> {
        self.check_namespaces()?;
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

    fn check_namespaces(&self) -> Result<()> {
        for Namespace { kind, path } in &self.namespaces {
            let is_known = PRIVATE.contains(&kind.as_str()) || kind == "cgroup";
            ensure!(is_known, "a {kind} namespace is not supported");
            ensure!(
                path.as_os_str().is_empty() || kind == "network",
                "joining the {kind} namespace {path:?} is not supported"
            );
        }
        for kind in PRIVATE {
            let advice = if kind == "network" { "; use `--network none`" } else { "" };
            ensure!(
                self.namespaces.iter().any(|namespace| namespace.kind == kind),
                "the host's {kind} namespace is not supported{advice}"
            );
        }
        Ok(())
    }
}

fn is_the_kernels(path: &Path) -> bool {
    (path.starts_with("/proc") || path.starts_with("/sys"))
        && path.components().all(|component| component != Component::ParentDir)
}
