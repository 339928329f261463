//! The flags that limit a compartment or a budget. As in Docker, 0 leaves the default.

use anyhow::{Context, Result, ensure};
use bulkhead_abi::boot::MAX_CPUS;
use bulkhead_node::state::Limits;

use crate::size;

const LEAST_MEMORY: u64 = 4 << 20;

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
        };
        ensure!(
            limits.memory == 0 || limits.reservation <= limits.memory,
            "--memory-reservation cannot be more than --memory"
        );
        Ok(limits)
    }
}

pub fn memory(text: &str) -> Result<u64> {
    let size = size::parse(text).map_err(anyhow::Error::msg)?;
    ensure!(size == 0 || size >= LEAST_MEMORY, "the least memory limit is 4m");
    Ok(size)
}

fn quota(text: &str) -> Result<u64> {
    let allowed = |cpus: &f64| *cpus == 0.0 || (0.01..=MAX_CPUS as f64).contains(cpus);
    let cpus = text.parse().ok().filter(allowed);
    let cpus = cpus.with_context(|| format!("expected a number from 0.01 to {MAX_CPUS}"))?;
    Ok((cpus * 1000.0).round() as u64)
}

pub fn cpu_set(text: &str) -> Result<u64> {
    text.split(',').try_fold(0, |set, range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let range = first.parse::<usize>().ok().zip(last.parse().ok());
        let (first, last) =
            range.filter(|(first, last)| first <= last).context("expected a list such as 0-2,5")?;
        ensure!(last < MAX_CPUS, "no node has a CPU {last}");
        Ok((first..=last).fold(set, |set, cpu| set | 1 << cpu))
    })
}

/// The inverse of `--cpuset-cpus`.
pub fn cpu_list(set: u64) -> String {
    let cpus: Vec<_> = (0..u64::BITS).filter(|cpu| set >> cpu & 1 == 1).collect();
    let ranges = cpus.chunk_by(|one, next| one + 1 == *next).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    ranges.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_cpus_is_read_and_written_with_ranges() {
        assert_eq!(cpu_list(cpu_set("5,0-1,2,63").unwrap()), "0-2,5,63");
        for text in ["", "1,", "2-1", "-1", "64", "0-99999999999", "a"] {
            assert!(cpu_set(text).is_err(), "{text}");
        }
    }
}
