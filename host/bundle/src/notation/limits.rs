//! A limit on memory, and a list of CPUs.

use anyhow::{Context, Result, ensure};
use bulkhead_abi::boot::MAX_CPUS;

use super::size;

const LEAST_MEMORY: u64 = 4 << 20;

pub fn memory(text: &str) -> Result<u64> {
    let size = size::parse(text).map_err(anyhow::Error::msg)?;
    ensure!(size == 0 || size >= LEAST_MEMORY, "the least memory limit is 4m");
    Ok(size)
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
