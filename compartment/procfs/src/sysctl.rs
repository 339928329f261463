//! `/proc/sys`: the limits and rules that are in force. As in a container, none can be changed.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_abi::call::MAX_MAPPINGS;
use bulkhead_base::{Errno, Mutex, Result, random};
use bulkhead_ipc::posix;
use bulkhead_ipc::system_v::semaphores::{LARGEST_SET, MOST_OPERATIONS, MOST_SETS};
use bulkhead_ipc::system_v::{messages, segments};
use bulkhead_memory::LOWEST_ADDRESS;
use bulkhead_process::calls::{DOMAIN_NAME, HOST_NAME, RELEASE, VERSION};
use bulkhead_process::{Limits, table};
use bulkhead_vfs::{Caller, Entry, Inotify, LEASE_BREAK_SECONDS, OpenFlags, PipeEnd, Synthetic};
use linux_raw_sys::general::{CAP_LAST_CAP, NGROUPS_MAX};

use crate::directory::Item::{Constant, File, Folder, Line, Number};
use crate::directory::{Fixed, Items, Listing};
use crate::network::SYS_NET;
use crate::sys::thread_limit;
use crate::text::Text;

const ROOT: Items<()> = &[
    ("fs", Folder(FILES)),
    ("kernel", Folder(KERNEL)),
    ("net", Folder(SYS_NET)),
    ("vm", Folder(MEMORY)),
];

const FILES: Items<()> = &[
    ("aio-max-nr", Constant(bulkhead_aio::MAX_REQUESTS as u64)),
    ("aio-nr", Number(|_| bulkhead_aio::requests().into())),
    ("dir-notify-enable", Constant(1)),
    // Nothing but memory bounds the open files of all processes together.
    ("file-max", Constant(i64::MAX as u64)),
    ("file-nr", File(|_, _| open_files())),
    ("inotify", Folder(INOTIFY)),
    ("lease-break-time", Constant(LEASE_BREAK_SECONDS)),
    ("leases-enable", Constant(1)),
    ("mqueue", Folder(QUEUES)),
    ("nr_open", Constant(Limits::MOST_FILES)),
    ("pipe-max-size", Constant(PipeEnd::UNPRIVILEGED_CAPACITY as u64)),
    ("protected_fifos", Constant(0)),
    ("protected_hardlinks", Constant(1)),
    ("protected_regular", Constant(0)),
    ("protected_symlinks", Constant(0)),
    ("suid_dumpable", Constant(0)),
];

const INOTIFY: Items<()> = &[
    ("max_queued_events", Constant(Inotify::MAX_EVENTS as u64)),
    ("max_user_instances", Constant(Inotify::MAX_INSTANCES as u64)),
    ("max_user_watches", Constant(Inotify::MAX_WATCHES as u64)),
];

const QUEUES: Items<()> = &[
    ("msg_default", Constant(posix::MOST_MESSAGES as u64)),
    ("msg_max", Constant(posix::MOST_MESSAGES as u64)),
    ("msgsize_default", Constant(posix::LONGEST_MESSAGE as u64)),
    ("msgsize_max", Constant(posix::LONGEST_MESSAGE as u64)),
    ("queues_max", Constant(posix::MOST_QUEUES as u64)),
];

const KERNEL: Items<()> = &[
    ("arch", Line("x86_64")),
    ("cap_last_cap", Constant(CAP_LAST_CAP as u64)),
    // An empty pattern means that no core is dumped.
    ("core_pattern", Line("")),
    ("core_uses_pid", Constant(0)),
    ("domainname", File(|_, _| Ok(DOMAIN_NAME.line()))),
    ("hostname", File(|_, _| Ok(HOST_NAME.line()))),
    ("msgmax", Constant(messages::LONGEST_MESSAGE as u64)),
    ("msgmnb", Constant(messages::CAPACITY)),
    ("msgmni", Constant(messages::MOST_QUEUES as u64)),
    ("ngroups_max", Constant(NGROUPS_MAX as u64)),
    ("ns_last_pid", Number(|_| table::lock().last_id().into())),
    ("osrelease", Line(RELEASE)),
    ("ostype", Line("Linux")),
    ("pid_max", Constant(table::ID_LIMIT as u64)),
    ("random", Folder(RANDOM)),
    ("randomize_va_space", Constant(2)),
    ("sem", File(|_, _| semaphore_limits())),
    ("shm_rmid_forced", Constant(0)),
    ("shmall", Constant(segments::LARGEST)),
    ("shmmax", Constant(segments::LARGEST)),
    ("shmmni", Constant(segments::MOST_SEGMENTS as u64)),
    ("threads-max", Number(|_| thread_limit())),
    ("version", Line(VERSION)),
];

const RANDOM: Items<()> = &[
    ("boot_id", File(|_, _| uuid(*BOOT_ID.lock().get_or_insert_with(random_bits)))),
    // The generator's key, in bits. It is whole from the start.
    ("entropy_avail", Constant(256)),
    ("poolsize", Constant(256)),
    ("uuid", File(|_, _| uuid(random_bits()))),
];

const MEMORY: Items<()> = &[
    ("max_map_count", Constant(MAX_MAPPINGS as u64)),
    ("mmap_min_addr", Constant(LOWEST_ADDRESS)),
    ("nr_hugepages", Constant(0)),
    ("nr_overcommit_hugepages", Constant(0)),
    ("overcommit_memory", Constant(0)),
    ("overcommit_ratio", Constant(100)),
    ("panic_on_oom", Constant(0)),
    ("swappiness", Constant(0)),
];

static BOOT_ID: Mutex<Option<u128>> = Mutex::new(None);

fn random_bits() -> u128 {
    u128::from(random::number()) << 64 | u128::from(random::number())
}

/// Of version 4, which takes six of the bits (RFC 9562, 5.4).
fn uuid(bits: u128) -> Result<Vec<u8>> {
    let (high, low) = ((bits >> 64) as u64 & !0xf000 | 0x4000, bits as u64 >> 2 | 1 << 63);
    let [first, second, third] = [high >> 32, high >> 16 & 0xffff, high & 0xffff];
    let (fourth, fifth) = (low >> 48, low << 16 >> 16);
    Text::of(format_args!("{first:08x}-{second:04x}-{third:04x}-{fourth:04x}-{fifth:012x}\n"))
}

fn semaphore_limits() -> Result<Vec<u8>> {
    let in_all = LARGEST_SET * MOST_SETS;
    Text::of(format_args!("{LARGEST_SET}\t{in_all}\t{MOST_OPERATIONS}\t{MOST_SETS}\n"))
}

// GAP: this counts descriptors, of which several may share one open file.
fn open_files() -> Result<Vec<u8>> {
    let leaders: Vec<_> = table::lock().members().map(|member| member.leader.clone()).collect();
    let tables = leaders.iter().filter_map(|leader| leader.resources()?.descriptors.numbers().ok());
    let count: usize = tables.map(|numbers| numbers.len()).sum();
    Text::of(format_args!("{count}\t0\t{}\n", i64::MAX))
}

pub fn root() -> Arc<dyn Synthetic> {
    Arc::new(ReadOnly(Arc::new(Fixed(ROOT))))
}

/// Makes all beneath it look like settings on a read-only mount, which tells a program that it may
/// as well go on without changing them.
struct ReadOnly(Arc<dyn Synthetic>);

impl Synthetic for ReadOnly {
    fn lookup(&self, caller: &Caller, name: &[u8]) -> Result<Entry> {
        let entry = match self.0.lookup(caller, name)? {
            Entry::Directory(inner) => Entry::Directory(Arc::new(ReadOnly(inner))),
            Entry::Text(generate) => Entry::setting(generate, Box::new(|_, _| Err(Errno::EROFS))),
            other => other,
        };
        let Entry::Special { permissions, open } = entry else { return Ok(entry) };
        let open = Box::new(move |caller: &Caller, flags: OpenFlags| {
            match flags.intersects(OpenFlags::ACCMODE) {
                true => Err(Errno::EROFS),
                false => open(caller, flags),
            }
        });
        Ok(Entry::Special { permissions, open })
    }

    fn list(&self, caller: &Caller) -> Listing {
        self.0.list(caller)
    }
}
