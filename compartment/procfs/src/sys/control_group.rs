//! `/sys/fs/cgroup`: the compartment's Budget, as a control group of version 2. See cgroups(7).

use alloc::vec::Vec;

use bulkhead_base::platform::{PLATFORM, memory_usage};
use bulkhead_base::{Container, Result};
use bulkhead_process::table;

use crate::directory::Item::{Constant, File, Line, Number};
use crate::directory::Items;
use crate::system::user_and_system_time;
use crate::text::{CpuList, Text};

/// In microseconds. The kernel lets a quota be saved up for as long.
const PERIOD: u64 = 100_000;

pub const ITEMS: Items<()> = &[
    ("cgroup.controllers", Line("cpuset cpu memory pids")),
    ("cgroup.events", Line("populated 1\nfrozen 0")),
    ("cgroup.procs", File(|_, _| members(false))),
    ("cgroup.subtree_control", File(|_, _| Ok(Vec::new()))),
    ("cgroup.threads", File(|_, _| members(true))),
    ("cgroup.type", Line("domain")),
    ("cpu.max", File(|_, _| cpu_limit())),
    ("cpu.stat", File(|_, _| cpu_usage())),
    ("cpu.weight", Constant(100)),
    ("cpuset.cpus", File(|_, _| Text::line(&CpuList(PLATFORM.cpu_set)))),
    ("cpuset.cpus.effective", File(|_, _| Text::line(&CpuList(PLATFORM.cpu_set)))),
    ("cpuset.mems", Constant(0)),
    ("cpuset.mems.effective", Constant(0)),
    ("memory.current", Number(|_| memory_usage().memory)),
    ("memory.high", Line("max")),
    ("memory.low", Constant(0)),
    ("memory.max", Number(|_| memory_usage().limit)),
    ("memory.peak", Number(|_| memory_usage().peak_memory)),
    ("memory.stat", File(|_, _| memory_kinds())),
    ("memory.swap.current", Constant(0)),
    ("memory.swap.max", Constant(0)),
    ("pids.current", Number(|_| table::lock().thread_count() as u64)),
    ("pids.max", Number(|_| thread_limit())),
];

/// Less the one that is the personality's own, which no member of a pod pays for.
pub fn thread_limit() -> u64 {
    memory_usage().thread_limit.saturating_sub(Container::current().is_first().into())
}

fn members(with_threads: bool) -> Result<Vec<u8>> {
    let mut text = Text::default();
    for member in table::lock().members().filter(|member| !member.is_zombie()) {
        match with_threads {
            true => member
                .process()
                .threads()
                .iter()
                .try_for_each(|thread| writeln!(text, "{}", thread.id())),
            false => writeln!(text, "{}", member.process().id),
        }?;
    }
    Ok(text.0)
}

fn cpu_limit() -> Result<Vec<u8>> {
    match memory_usage().quota {
        0 => Text::of(format_args!("max {PERIOD}\n")),
        thousandths => Text::of(format_args!("{} {PERIOD}\n", thousandths * (PERIOD / 1000))),
    }
}

// GAP: how often and how long the quota held the compartment back is not kept.
fn cpu_usage() -> Result<Vec<u8>> {
    let [user, system] = user_and_system_time().map(|time| time / 1000);
    Text::counters(&[("usage_usec", user + system), ("user_usec", user), ("system_usec", system)])
}

/// As in `/proc/meminfo`.
fn memory_kinds() -> Result<Vec<u8>> {
    let usage = memory_usage();
    Text::counters(&[
        ("anon", usage.memory.saturating_sub(usage.stored)),
        ("file", usage.stored),
        ("shmem", usage.stored),
        ("file_dirty", 0),
        ("inactive_anon", 0),
        ("active_anon", usage.memory),
        ("inactive_file", 0),
        ("active_file", 0),
        ("unevictable", 0),
    ])
}
