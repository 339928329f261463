//! `/proc` itself, and the files about the whole compartment.

use alloc::format;
use alloc::vec::Vec;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_abi::call::LOAD_UNIT;
use bulkhead_base::clock::{SECOND, monotonic, realtime_offset};
use bulkhead_base::container::localise;
use bulkhead_base::platform::{PLATFORM, budget, memory_usage};
use bulkhead_base::{Errno, Result};
use bulkhead_process::calls::{RELEASE, VERSION};
use bulkhead_process::{TICK, Usage, table};
use bulkhead_vfs::{Caller, Entry, FileType, LockKind, RecordLock, Synthetic, visit_locks};

use crate::cpus::{self, cpuinfo};
use crate::directory::{self, Item, Items, Listing};
use crate::memory::{meminfo, vmstat};
use crate::process::Subject;
use crate::snapshot::{RUNNING, state_of};
use crate::text::Text;
use crate::{ipc, sysctl};

pub struct Root;

/// Each controller is in the one hierarchy of version 2, whose number is zero.
const CONTROLLERS: &str = "#subsys_name\thierarchy\tnum_cgroups\tenabled\n\
    cpuset\t0\t1\t1\ncpu\t0\t1\t1\ncpuacct\t0\t1\t1\nmemory\t0\t1\t1\npids\t0\t1\t1";

const DEVICES: &str =
    "Character devices:\n  1 mem\n  5 /dev/tty\n  5 /dev/ptmx\n136 pts\n\nBlock devices:";

const FILE_SYSTEMS: &str = "nodev\tsysfs\nnodev\ttmpfs\nnodev\tproc\nnodev\tcgroup2\n\
    nodev\tdevpts\nnodev\tmqueue\nnodev\toverlay";

const ITEMS: Items<()> = &[
    ("cgroups", Item::Line(CONTROLLERS)),
    ("cmdline", Item::Line("")),
    ("cpuinfo", Item::File(|_, _| cpuinfo())),
    ("devices", Item::Line(DEVICES)),
    ("diskstats", Item::File(|_, _| Ok(Vec::new()))),
    ("filesystems", Item::Line(FILE_SYSTEMS)),
    ("loadavg", Item::File(|_, _| load_averages())),
    ("locks", Item::File(|_, _| locks())),
    ("meminfo", Item::File(|_, _| meminfo())),
    ("mounts", Item::Link(|_, _| Ok(Entry::Link(b"self/mounts".into())))),
    ("net", Item::Link(|_, _| Ok(Entry::Link(b"self/net".into())))),
    ("partitions", Item::Line("major minor  #blocks  name\n")),
    ("self", Item::Link(|_, by| Ok(Entry::Link(format!("{}", by.owner.process_id()).into())))),
    ("stat", Item::File(|_, _| stat())),
    ("swaps", Item::Line("Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority")),
    ("sys", Item::Directory(|_| sysctl::root())),
    ("sysvipc", Item::Folder(ipc::OBJECTS)),
    (
        "thread-self",
        Item::Link(|_, Caller { owner, .. }| {
            Ok(Entry::Link(format!("{}/task/{}", owner.process_id(), owner.thread_id()).into()))
        }),
    ),
    ("uptime", Item::File(|_, _| uptime())),
    ("version", Item::File(|_, _| Text::of(format_args!("Linux version {RELEASE} {VERSION}\n")))),
    ("vmstat", Item::File(|_, _| vmstat())),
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

// GAP: what a process used is lost if nobody waits for it.
pub fn usage_of_all() -> Usage {
    table::lock().members().map(table::Member::process).fold(Usage::default(), |sum, process| {
        sum.and(process.usage()).and(process.children_usage())
    })
}

fn running_threads() -> usize {
    let table = table::lock();
    let threads = table.members().flat_map(|member| member.process().threads());
    threads.filter(|thread| state_of(thread) == RUNNING).count()
}

fn load_averages() -> Result<Vec<u8>> {
    let mut text = Text::default();
    for hundredths in budget().load()?.map(|load| (100 * load + LOAD_UNIT / 2) / LOAD_UNIT) {
        write!(text, "{}.{:02} ", hundredths / 100, hundredths % 100)?;
    }
    let (running, table) = (running_threads(), table::lock());
    writeln!(text, "{running}/{} {}", table.thread_count(), table.last_id()).map(|()| text.0)
}

/// The CPU time that the compartment has used, as user and as system time.
pub fn user_and_system_time() -> [u64; 2] {
    /// The sum over the processes can fall, and this must not.
    static SYSTEM: AtomicU64 = AtomicU64::new(0);
    let counted = usage_of_all().system_time;
    let (system, all) = (SYSTEM.fetch_max(counted, Relaxed).max(counted), memory_usage().cpu_time);
    [all.saturating_sub(system), system]
}

fn idle_ticks() -> u64 {
    (monotonic() * u64::from(PLATFORM.cpus)).saturating_sub(memory_usage().cpu_time) / TICK
}

fn uptime() -> Result<Vec<u8>> {
    let (up, idle) = (monotonic() / TICK, idle_ticks());
    Text::of(format_args!("{}.{:02} {}.{:02}\n", up / 100, up % 100, idle / 100, idle % 100))
}

/// A compartment is not told which CPU it used, so each gets an equal part. It gets no interrupts.
fn stat() -> Result<Vec<u8>> {
    let ([user, system], idle) = (user_and_system_time().map(|time| time / TICK), idle_ticks());
    let (usage, started, mut text) = (usage_of_all(), table::lock().last_id(), Text::default());
    writeln!(text, "cpu  {user} 0 {system} {idle} 0 0 0 0 0 0")?;
    let [user, system, idle] = [user, system, idle].map(|ticks| ticks / u64::from(PLATFORM.cpus));
    for cpu in cpus::online() {
        writeln!(text, "cpu{cpu} {user} 0 {system} {idle} 0 0 0 0 0 0")?;
    }
    text.push(&Text::counters(&[
        ("intr", 0),
        ("ctxt", usage.sleeps + usage.preemptions),
        ("btime", realtime_offset() / SECOND),
        ("processes", started.into()),
        ("procs_running", running_threads() as u64),
        ("procs_blocked", 0),
        ("softirq", 0),
    ])?)?;
    Ok(text.0)
}

fn locks() -> Result<Vec<u8>> {
    let (mut text, mut count) = (Text::default(), 0);
    visit_locks(|sort, RecordLock { kind, range, process_id }, (device, number)| {
        count += 1;
        let access = if kind == LockKind::Shared { "READ" } else { "WRITE" };
        let holder = process_id.map(localise).map_or(-1, i64::from);
        write!(text, "{count}: {sort:6} ADVISORY  {access} {holder} ")?;
        write!(text, "{:02x}:{:02x}:{number} {} ", device.major, device.minor, range.start)?;
        match range.end {
            RecordLock::END => text.push(b"EOF\n"),
            end => writeln!(text, "{}", end - 1),
        }
    })?;
    Ok(text.0)
}
