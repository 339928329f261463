//! `linux.resources`, as a compartment's limits. Zero and less mean no limit.

use anyhow::{Context, Result, ensure};
use bulkhead_node::state::Limits;
use serde::Deserialize;

use super::Rest;
use crate::notation::limits;

/// Linux's defaults.
const PERIOD: u64 = 100_000;
const SHARES: u64 = 1024;

/// In thousandths of a CPU.
const LEAST_QUOTA: u64 = 10;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Resources {
    memory: Memory,
    cpu: Cpu,
    pids: Pids,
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
    pub fn limits(&self) -> Result<Limits> {
        let Self { memory, cpu, pids, rest } = self;
        // Those rules are about the host's devices, and a node has no swap.
        rest.refuse("linux.resources.", &["devices"])?;
        memory.rest.refuse("linux.resources.memory.", &["swap", "swappiness"])?;
        cpu.rest.refuse("linux.resources.cpu.", &[])?;
        ensure!(
            [0, SHARES].contains(&cpu.shares),
            "linux.resources.cpu.shares other than {SHARES} is not supported"
        );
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
        };
        ensure!(
            limits.memory == 0 || limits.reservation <= limits.memory,
            "linux.resources.memory.reservation cannot be more than the limit"
        );
        Ok(limits)
    }
}
