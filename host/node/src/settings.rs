//! The size and kind of a node.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use bulkhead_abi::boot::MAX_CPUS;
use serde::{Deserialize, Serialize};

use crate::handshake::Status;
use crate::hardware::{self, NoKvm};
use crate::qemu;

pub const CPUS: RangeInclusive<u32> = 1..=MAX_CPUS as u32;
pub const MEMORY: RangeInclusive<u64> = 16 << 20..=256 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Accel {
    Kvm,
    Tcg,
}

impl Accel {
    pub fn name(self) -> &'static str {
        match self {
            Self::Kvm => "kvm",
            Self::Tcg => "tcg",
        }
    }
}

/// What the user asked for. The host decides the rest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wishes {
    pub cpus: Option<u32>,
    pub memory: Option<u64>,
    pub accel: Option<Accel>,
    pub iommu: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub qemu: PathBuf,
    pub cpus: u32,
    pub memory: u64,
    pub accel: Accel,
    pub iommu: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a node has from {} to {} CPUs, not {}", CPUS.start(), CPUS.end(), .0)]
    Cpus(u32),
    #[error("a node has from 16 MiB to 256 GiB of memory, not {0} bytes")]
    Memory(u64),
    #[error("cannot use KVM: {0}. Use `--accel tcg` to emulate the node.")]
    Kvm(#[from] NoKvm),
    #[error(transparent)]
    Qemu(#[from] qemu::Missing),
}

impl Wishes {
    pub fn are_met_by(&self, node: &Status) -> bool {
        self.cpus.is_none_or(|cpus| node.cpus == Some(cpus))
            && self.memory.is_none_or(|memory| node.memory == Some(whole_mebibytes(memory)))
            && self.accel.is_none_or(|accel| node.accel.as_deref() == Some(accel.name()))
            && self.iommu.is_none_or(|iommu| node.iommu == Some(iommu))
    }

    pub fn settle(&self) -> Result<Settings, Error> {
        let cpus = self.cpus.unwrap_or_else(|| hardware::cpus().min(MAX_CPUS) as u32);
        if !CPUS.contains(&cpus) {
            return Err(Error::Cpus(cpus));
        }
        let half_of_host = || (hardware::memory() / 2).clamp(*MEMORY.start(), *MEMORY.end());
        let memory = self.memory.unwrap_or_else(half_of_host);
        if !MEMORY.contains(&memory) {
            return Err(Error::Memory(memory));
        }
        let accel = match self.accel {
            Some(Accel::Tcg) => Accel::Tcg,
            Some(Accel::Kvm) => hardware::check_kvm().map(|()| Accel::Kvm)?,
            None => hardware::check_kvm().map_or(Accel::Tcg, |()| Accel::Kvm),
        };
        let iommu = self.iommu.unwrap_or(true);
        Ok(Settings { qemu: qemu::find()?, cpus, memory: whole_mebibytes(memory), accel, iommu })
    }
}

fn whole_mebibytes(bytes: u64) -> u64 {
    bytes >> 20 << 20
}
