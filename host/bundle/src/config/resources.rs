//! `linux.resources`, as a compartment's limits. Zero and less mean no limit.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use bulkhead_node::state::Limits;
use serde::Deserialize;

use super::Rest;
use crate::notation::limits;

/// Linux's default.
const PERIOD: u64 = 100_000;

const OOM_GROUP: &str = "memory.oom.group";

/// In thousandths of a CPU.
const LEAST_QUOTA: u64 = 10;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Resources {
    memory: Memory,
    cpu: Cpu,
    pids: Pids,
    /// Files of a cgroup of version 2, and their text.
    unified: BTreeMap<String, String>,
    #[serde(flatten)]
    rest: Rest,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Memory {
    limit: i64,
    reservation: i64,
    #[serde(flatten)]
    rest: Rest,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cpu {
    shares: u64,
    quota: i64,
    period: u64,
    cpus: String,
    #[serde(flatten)]
    rest: Rest,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Pids {
    limit: i64,
}

impl Resources {
    pub(super) fn dies_whole(&self) -> bool {
        self.unified.get(OOM_GROUP).is_some_and(|text| text == "1")
    }

    pub fn limits(&self) -> Result<Limits> {
        let Self { memory, cpu, pids, unified, rest } = self;
        // A compartment has none of the host's devices, and a node has no huge pages and no swap.
        rest.refuse("linux.resources.", &["devices", "hugepageLimits"])?;
        for file in unified.keys() {
            let is_known = [OOM_GROUP, "memory.swap.max"].contains(&file.as_str());
            ensure!(is_known, "linux.resources.unified: {file} is not supported");
        }
        memory.rest.refuse("linux.resources.memory.", &["swap", "swappiness"])?;
        cpu.rest.refuse("linux.resources.cpu.", &[])?;
        let positive = |number: i64| u64::try_from(number).unwrap_or_default();
        let period = if cpu.period == 0 { PERIOD } else { cpu.period };
        let quota = positive(cpu.quota).saturating_mul(1000) / period;
        ensure!(
            cpu.quota <= 0 || quota >= LEAST_QUOTA,
            "linux.resources.cpu.quota of less than 0.01 CPUs is not supported"
        );
        let cpus = if cpu.cpus.is_empty() { Ok(0) } else { limits::cpu_set(&cpu.cpus) };
        let limit = limits::memory(&positive(memory.limit).to_string());
        let limits = Limits {
            memory: limit.context("linux.resources.memory.limit")?,
            reservation: positive(memory.reservation),
            threads: positive(pids.limit),
            cpus: cpus.context("linux.resources.cpu.cpus")?,
            quota,
            shares: cpu.shares,
        };
        ensure!(
            limits.memory == 0 || limits.reservation <= limits.memory,
            "linux.resources.memory.reservation cannot be more than the limit"
        );
        Ok(limits)
    }
}
