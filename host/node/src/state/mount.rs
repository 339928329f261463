//! What a compartment has of the host's disk: folders, volumes, and room for its writable layer.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Result, bail};
use bulkhead_abi::storage::MountFlags;
use bulkhead_volumes::DEFAULT_BANDWIDTH;
use serde::{Deserialize, Serialize};

use super::{Id, Record, Records, Spec, Text};
use crate::features::Feature;

const DEFAULT_QUOTA: u64 = 10 << 30;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mount {
    pub source: Source,
    /// Absolute, and with no `.` or `..`.
    pub target: Text,
    pub read_only: bool,
    #[serde(default)]
    pub no_suid: bool,
    #[serde(default)]
    pub no_exec: bool,
    /// As they were given.
    pub options: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Host { path: Text, is_file: bool },
    Volume { name: String, is_anonymous: bool, copy: bool },
}

/// The disk that the writable layer spills to. `None` means the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spill {
    /// Zero for no disk.
    pub size: Option<u64>,
    /// Bytes a second, or zero for no limit.
    pub bandwidth: Option<u64>,
}

impl Mount {
    pub fn volume(&self) -> Option<&str> {
        match &self.source {
            Source::Volume { name, .. } => Some(name),
            Source::Host { .. } => None,
        }
    }

    pub(super) fn flags(&self) -> MountFlags {
        let mut flags = MountFlags::empty();
        flags.set(MountFlags::READ_ONLY, self.read_only);
        flags.set(MountFlags::NO_SUID, self.no_suid);
        flags.set(MountFlags::NO_EXEC, self.no_exec);
        flags.set(MountFlags::VOLUME, self.volume().is_some());
        flags.set(MountFlags::FILE, matches!(self.source, Source::Host { is_file: true, .. }));
        flags.set(MountFlags::COPY, matches!(self.source, Source::Volume { copy: true, .. }));
        flags
    }
}

impl fmt::Display for Mount {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.source {
            Source::Host { path, .. } => write!(formatter, "{path:?} at {:?}", self.target),
            Source::Volume { name, .. } => {
                write!(formatter, "the volume {name} at {:?}", self.target)
            }
        }
    }
}

impl Text {
    pub fn as_path(&self) -> &Path {
        OsStr::from_bytes(&self.0).as_ref()
    }
}

impl Spill {
    pub fn quota(&self) -> u64 {
        if !Feature::Volumes.is_built() {
            return 0;
        }
        self.size.unwrap_or(DEFAULT_QUOTA)
    }

    pub fn bandwidth(self) -> u64 {
        self.bandwidth.unwrap_or(DEFAULT_BANDWIDTH)
    }
}

impl Spec {
    pub fn volumes(&self) -> impl Iterator<Item = &str> {
        self.mounts.iter().filter_map(Mount::volume)
    }

    pub fn anonymous_volumes(&self) -> impl Iterator<Item = &str> {
        let is_anonymous =
            |mount: &&Mount| matches!(mount.source, Source::Volume { is_anonymous: true, .. });
        self.mounts.iter().filter(is_anonymous).filter_map(Mount::volume)
    }
}

impl Records {
    /// As in Docker, a compartment that has ended uses its volumes too.
    pub(crate) fn check_volume_unused(&self, name: &str, except: Option<&Id>) -> Result<()> {
        let uses = |record: &Record| {
            Some(&record.id) != except && record.spec.volumes().any(|volume| volume == name)
        };
        match self.list(true)?.flatten().find(uses) {
            Some(user) => {
                bail!("the volume {name} is in use by compartment {}; remove that first", user.name)
            }
            None => Ok(()),
        }
    }
}
