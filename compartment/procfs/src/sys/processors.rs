//! `/sys/devices/system/cpu` and `node`. Each CPU is a core of one package, in one node.

use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_abi::boot::MAX_CPUS;
use bulkhead_base::platform::{PLATFORM, memory_usage};
use bulkhead_base::{Errno, Result};
use bulkhead_vfs::{Caller, Entry, FileType, Synthetic};

use crate::cpus::{Cache, caches, online};
use crate::directory::Item::{Constant, Directory, File, Folder, Number};
use crate::directory::{self, About, Items, Listing};
use crate::text::{CpuList, CpuMask, Text};

const ALL: Items<()> = &[
    ("isolated", File(|_, _| list(0))),
    ("kernel_max", Constant(MAX_CPUS as u64 - 1)),
    ("offline", File(|_, _| list(possible() & !PLATFORM.cpu_set))),
    ("online", File(|_, _| list(PLATFORM.cpu_set))),
    ("possible", File(|_, _| list(possible()))),
    ("present", File(|_, _| list(PLATFORM.cpu_set))),
];

const CPU: Items<u32> = &[
    ("cache", Directory(|&cpu| Arc::new(Caches(cpu)))),
    ("node0", Folder(&[])),
    ("online", Constant(1)),
    ("topology", Folder(TOPOLOGY)),
];

const TOPOLOGY: Items<u32> = &[
    ("core_cpus", File(|cpu, _| mask(1 << cpu))),
    ("core_cpus_list", File(|cpu, _| list(1 << cpu))),
    ("core_id", Number(|&cpu| cpu.into())),
    ("core_siblings", File(|_, _| mask(PLATFORM.cpu_set))),
    ("core_siblings_list", File(|_, _| list(PLATFORM.cpu_set))),
    ("package_cpus", File(|_, _| mask(PLATFORM.cpu_set))),
    ("package_cpus_list", File(|_, _| list(PLATFORM.cpu_set))),
    ("physical_package_id", Constant(0)),
    ("thread_siblings", File(|cpu, _| mask(1 << cpu))),
    ("thread_siblings_list", File(|cpu, _| list(1 << cpu))),
];

/// About a cache, and the CPUs that use it.
const CACHE: Items<(Cache, u64)> = &[
    ("coherency_line_size", Number(|(cache, _)| cache.line_size.into())),
    ("level", Number(|(cache, _)| cache.level.into())),
    ("number_of_sets", Number(|(cache, _)| cache.sets.into())),
    ("shared_cpu_list", File(|&(_, cpus), _| list(cpus))),
    ("shared_cpu_map", File(|&(_, cpus), _| mask(cpus))),
    ("size", File(|(cache, _), _| Text::of(format_args!("{}K\n", cache.size >> 10)))),
    ("type", File(|(cache, _), _| Text::line(&cache.kind))),
    ("ways_of_associativity", Number(|(cache, _)| cache.ways.into())),
];

pub const NODES: Items<()> = &[
    ("has_cpu", Constant(0)),
    ("has_memory", Constant(0)),
    ("node0", Folder(NODE)),
    ("online", Constant(0)),
    ("possible", Constant(0)),
];

const NODE: Items<()> = &[
    ("cpulist", File(|_, _| list(PLATFORM.cpu_set))),
    ("cpumap", File(|_, _| mask(PLATFORM.cpu_set))),
    // What ACPI gives as the distance from a node to itself.
    ("distance", Constant(10)),
    ("meminfo", File(|_, _| node_memory())),
];

/// Programs size arrays by this, and index them by a CPU's number.
fn possible() -> u64 {
    u64::MAX >> PLATFORM.cpu_set.leading_zeros()
}

fn list(cpus: u64) -> Result<Vec<u8>> {
    Text::line(&CpuList(cpus))
}

fn mask(cpus: u64) -> Result<Vec<u8>> {
    Text::line(&CpuMask(cpus))
}

fn node_memory() -> Result<Vec<u8>> {
    let (usage, mut text) = (memory_usage(), Text::default());
    for size in
        [("MemTotal:", usage.limit), ("MemFree:", usage.free_memory()), ("MemUsed:", usage.memory)]
    {
        text.push(b"Node 0 ")?;
        text.push_sizes(&[size])?;
    }
    Ok(text.0)
}

fn number_after(prefix: &str, name: &[u8]) -> Result<u32> {
    directory::parse_number(name.strip_prefix(prefix.as_bytes()).ok_or(Errno::ENOENT)?)
}

fn numbered(prefix: &str, number: u32) -> (Vec<u8>, FileType) {
    (format!("{prefix}{number}").into(), FileType::Directory)
}

pub struct Cpus;

impl Synthetic for Cpus {
    fn lookup(&self, caller: &Caller, name: &[u8]) -> Result<Entry> {
        match online().find(|&cpu| number_after("cpu", name) == Ok(cpu)) {
            Some(cpu) => Ok(Entry::Directory(Arc::new(About(CPU, cpu)))),
            None => directory::find(ALL, &(), caller, name),
        }
    }

    fn list(&self, _: &Caller) -> Listing {
        online().map(|cpu| numbered("cpu", cpu)).chain(directory::list(ALL)).collect()
    }
}

struct Caches(u32);

impl Synthetic for Caches {
    fn lookup(&self, _: &Caller, name: &[u8]) -> Result<Entry> {
        let cache = caches().nth(number_after("index", name)? as usize).ok_or(Errno::ENOENT)?;
        let cpus = if cache.is_shared { PLATFORM.cpu_set } else { 1 << self.0 };
        Ok(Entry::Directory(Arc::new(About(CACHE, (cache, cpus)))))
    }

    fn list(&self, _: &Caller) -> Listing {
        (0..caches().count() as u32).map(|index| numbered("index", index)).collect()
    }
}
