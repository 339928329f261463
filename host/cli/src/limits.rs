//! The flags that limit a compartment or a budget. As in Docker, 0 leaves the default.

use anyhow::{Context, Result, ensure};
use bulkhead_abi::boot::MAX_CPUS;
use bulkhead_abi::call::BudgetSpec;
pub use bulkhead_bundle::notation::limits::{cpu_list, cpu_set, memory};
use bulkhead_node::state::Limits;

use crate::size;

#[derive(clap::Args)]
pub struct LimitFlags {
    /// The most memory that it may use, files and kernel objects included; at least 4m
    #[arg(short, long, value_name = "SIZE", value_parser = memory)]
    memory: Option<u64>,
    /// Memory that is set aside for it, whatever others take
    #[arg(long, value_name = "SIZE", value_parser = size::parse)]
    memory_reservation: Option<u64>,
    /// The most CPU time that it may use, in CPUs, such as 0.25
    #[arg(long, value_name = "N", value_parser = quota)]
    cpus: Option<u64>,
    /// Its weight when others want the CPUs too; the default is 1024
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(..=BudgetSpec::MOST_SHARES))]
    cpu_shares: Option<u64>,
    /// The node's CPUs that it may run on, such as 0-2,5
    #[arg(long, value_name = "LIST", value_parser = cpu_set)]
    cpuset_cpus: Option<u64>,
    /// The most processes and threads that it may have
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(i32).range(-1..))]
    pids_limit: Option<i32>,
}

impl LimitFlags {
    /// The daemon checks the rest, since it knows the node.
    pub fn settle(&self) -> Result<Limits> {
        let limits = Limits {
            memory: self.memory.unwrap_or_default(),
            reservation: self.memory_reservation.unwrap_or_default(),
            threads: self.pids_limit.unwrap_or_default().try_into().unwrap_or_default(),
            cpus: self.cpuset_cpus.unwrap_or_default(),
            quota: self.cpus.unwrap_or_default(),
            shares: self.cpu_shares.unwrap_or_default(),
        };
        ensure!(
            limits.memory == 0 || limits.reservation <= limits.memory,
            "--memory-reservation cannot be more than --memory"
        );
        Ok(limits)
    }
}

fn quota(text: &str) -> Result<u64> {
    let allowed = |cpus: &f64| *cpus == 0.0 || (0.01..=MAX_CPUS as f64).contains(cpus);
    let cpus = text.parse().ok().filter(allowed);
    let cpus = cpus.with_context(|| format!("expected a number from 0.01 to {MAX_CPUS}"))?;
    Ok((cpus * 1000.0).round() as u64)
}
