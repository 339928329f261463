//! Whole cores, for an exclusive budget.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};
use bulkhead_abi::control::Limits;

use super::service::Service;
use crate::spawn;

impl Service {
    /// Takes away the CPUs that are another budget's alone.
    pub fn keep_off_others_cpus(&self, limits: Limits, budget: Option<&str>) -> Result<Limits> {
        let cpus = match (limits.cpus, self.records.cpus_denied_to(budget)?) {
            (cpus, 0) => cpus,
            (0, denied) => !denied,
            // Zero would mean all. It gets the one CPU that is never exclusive.
            (cpus, denied) => (cpus & !denied).max(1),
        };
        Ok(Limits { cpus, ..limits })
    }

    /// Has the host run nothing beside each of those CPUs, on whichever core it is.
    pub fn seclude(&self, cpus: u64) {
        let new = cpus & !self.secluded.replace(self.secluded.get() | cpus);
        for cpu in (0..u64::BITS).filter(|cpu| new >> cpu & 1 != 0) {
            if let Err(error) = self.facts.qemu_pid.map_or(Ok(()), |qemu| seclude(qemu, cpu)) {
                self.storage.note(&format!("CPU {cpu} may share a core of the host's: {error:#}"));
            }
        }
    }
}

fn seclude(qemu: u32, cpu: u32) -> Result<()> {
    let has_siblings = fs::read_to_string("/sys/devices/system/cpu/smt/active");
    if has_siblings.is_ok_and(|answer| answer.trim() == "0") {
        return Ok(());
    }
    let is_it = |thread: &Path| {
        fs::read_to_string(thread.join("comm"))
            .is_ok_and(|it| it.starts_with(&format!("CPU {cpu}/")))
    };
    let threads = fs::read_dir(format!("/proc/{qemu}/task"))?.collect::<io::Result<Vec<_>>>()?;
    let thread =
        threads.iter().find(|it| is_it(&it.path())).context("QEMU has no thread for it")?;
    spawn::keep_core_to_itself(thread.file_name().to_string_lossy().parse()?)
        .context("the host has no core scheduling")
}
