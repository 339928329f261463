//! `/proc` itself, and the files about the whole compartment.

use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_base::clock::{SECOND, monotonic, realtime_offset};
use bulkhead_base::platform::{PLATFORM, memory_usage};
use bulkhead_base::{Errno, Result};
use bulkhead_process::calls::{HOST_NAME, RELEASE, VERSION};
use bulkhead_process::{TICK, table};
use bulkhead_vfs::{Caller, Entry, FileType, Synthetic};

use crate::cpus::cpuinfo;
use crate::directory::{self, Fixed, Item, Items, Listing};
use crate::network::SYS_NET;
use crate::process::Subject;
use crate::text::Text;

pub struct Root;

const ITEMS: Items<()> = &[
    ("cpuinfo", Item::File(|_, _| cpuinfo())),
    ("meminfo", Item::File(|_, _| meminfo())),
    ("mounts", Item::Link(|_, _| Ok(Entry::Link(b"self/mounts".into())))),
    ("net", Item::Link(|_, _| Ok(Entry::Link(b"self/net".into())))),
    (
        "self",
        Item::Link(|_, caller| Ok(Entry::Link(format!("{}", caller.owner.process_id()).into()))),
    ),
    ("stat", Item::File(|_, _| stat())),
    ("sys", Item::Directory(|_| Arc::new(Fixed(SYS)))),
    (
        "thread-self",
        Item::Link(|_, Caller { owner, .. }| {
            Ok(Entry::Link(format!("{}/task/{}", owner.process_id(), owner.thread_id()).into()))
        }),
    ),
    ("uptime", Item::File(|_, _| uptime())),
    ("version", Item::File(|_, _| Text::of(format_args!("Linux version {RELEASE} {VERSION}\n")))),
];

const SYS: Items<()> = &[
    ("kernel", Item::Directory(|_| Arc::new(Fixed(SYS_KERNEL)))),
    ("net", Item::Directory(|_| Arc::new(Fixed(SYS_NET)))),
];

const SYS_KERNEL: Items<()> = &[
    ("hostname", Item::File(|_, _| Ok([&HOST_NAME[..], b"\n"].concat()))),
    ("osrelease", Item::File(|_, _| Text::of(format_args!("{RELEASE}\n")))),
    ("ostype", Item::File(|_, _| Ok(b"Linux\n".into()))),
    ("pid_max", Item::File(|_, _| Text::of(format_args!("{}\n", table::ID_LIMIT)))),
];

impl Synthetic for Root {
    fn lookup(&self, caller: &Caller, name: &[u8]) -> Result<Entry> {
        let Ok(id) = directory::parse_number(name) else {
            return directory::find(ITEMS, &(), caller, name);
        };
        let thread = table::lock().thread(id).map_err(|_| Errno::ENOENT)?.clone();
        Ok(Subject::process(&thread))
    }

    fn list(&self, _: &Caller) -> Listing {
        let mut listing = directory::list(ITEMS);
        listing.extend(directory::numbered(
            table::lock().members().map(|member| member.process().id),
            FileType::Directory,
        ));
        listing
    }
}

/// Files that were written count as used, and the image does not count at all.
fn meminfo() -> Result<Vec<u8>> {
    let (usage, mut text) = (memory_usage(), Text::default());
    let free = usage.limit.saturating_sub(usage.memory);
    let sizes = [("MemTotal:", usage.limit), ("MemFree:", free), ("MemAvailable:", free)];
    for (name, bytes) in sizes
        .into_iter()
        .chain(["Buffers:", "Cached:", "SwapTotal:", "SwapFree:"].map(|name| (name, 0)))
    {
        writeln!(text, "{name:<16}{:>8} kB", bytes >> 10)?;
    }
    Ok(text.0)
}

/// The CPU time that the compartment has used, and the rest, in ticks.
fn busy_and_idle() -> (u64, u64) {
    let busy = memory_usage().cpu_time / TICK;
    (busy, (monotonic() / TICK * u64::from(PLATFORM.cpus)).saturating_sub(busy))
}

fn uptime() -> Result<Vec<u8>> {
    let (up, idle) = (monotonic() / TICK, busy_and_idle().1);
    Text::of(format_args!("{}.{:02} {}.{:02}\n", up / 100, up % 100, idle / 100, idle % 100))
}

/// A compartment is not told which CPU it used, so each gets an equal part.
fn stat() -> Result<Vec<u8>> {
    let ((busy, idle), cpus, mut text) =
        (busy_and_idle(), u64::from(PLATFORM.cpus), Text::default());
    writeln!(text, "cpu  {busy} 0 0 {idle} 0 0 0 0 0 0")?;
    for cpu in 0..cpus {
        writeln!(text, "cpu{cpu} {} 0 0 {} 0 0 0 0 0 0", busy / cpus, idle / cpus)?;
    }
    writeln!(text, "btime {}", realtime_offset() / SECOND)?;
    Ok(text.0)
}
