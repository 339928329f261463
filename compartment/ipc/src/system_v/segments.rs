//! Shared memory. See shmget(2), shmop(2) and shmctl(2).

use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;

use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_base::container::localise;
use bulkhead_base::{Errno, Result, UserAddress};
use bulkhead_memory::{MmapFlags, Prot, SharedMemory};
use bulkhead_process::{Task, table};
use bulkhead_vfs::flags;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::permissions::{EXECUTE, READ, WRITE};
use super::registry::{Object, Query, Registry};
use super::{Command, GetFlags, IPC_INFO, IPC_RMID, IPC_SET, IPC_STAT, Permissions, now};

pub const MOST_SEGMENTS: usize = 4096;
/// Of one segment in bytes, and of all in pages. Only memory really bounds them.
pub const LARGEST: u64 = u64::MAX - (1 << 24);

const SHM_HUGETLB: u32 = 0o4000;
const SHM_NORESERVE: u32 = 0o10000;

const SHM_RDONLY: u32 = 0o10000;
const SHM_RND: u32 = 0o20000;
const SHM_REMAP: u32 = 0o40000;
const SHM_EXEC: u32 = 0o100000;

const SHM_LOCK: u32 = 11;
const SHM_UNLOCK: u32 = 12;
const SHM_STAT: u32 = 13;
const SHM_INFO: u32 = 14;
const SHM_STAT_ANY: u32 = 15;

/// Bits of a segment's mode.
const SHM_DEST: u32 = 0o1000;
const SHM_LOCKED: u32 = 0o2000;

flags! { AttachFlags { RDONLY = SHM_RDONLY, RND = SHM_RND, REMAP = SHM_REMAP, EXEC = SHM_EXEC } }

static SEGMENTS: Registry<Segment> = Registry::new(MOST_SEGMENTS);

// GAP: only `shmat` and `shmdt` set the times and the last user, and not `fork`, `munmap` or an exit.
struct Segment {
    memory: Weak<SharedMemory>,
    /// Until `IPC_RMID`. After that the memory goes with its last mapping, and the segment as soon
    /// as anyone looks for it.
    kept: Option<Arc<SharedMemory>>,
    size: u64,
    attached_at: u64,
    detached_at: u64,
    creator: u32,
    last_user: u32,
}

/// A `struct shmid64_ds`.
#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
pub struct Status {
    pub permissions: Permissions,
    pub size: u64,
    pub attached_at: u64,
    pub detached_at: u64,
    pub changed_at: u64,
    pub creator: u32,
    pub last_user: u32,
    pub attachments: u64,
    unused: [u64; 2],
}

impl Object<Segment> {
    fn memory(&self) -> Result<Arc<SharedMemory>> {
        let memory = self.lock()?.memory.upgrade();
        memory.ok_or(Errno::EINVAL).inspect_err(|_| _ = SEGMENTS.remove(self, |_| ()))
    }

    fn status(&self) -> Result<Status> {
        let (attachments, state) = (attachments(&*self.memory()?)?, self.lock()?);
        let Segment { size, attached_at, detached_at, creator, last_user, .. } = **state;
        let (permissions, changed_at, unused) = (state.permissions, state.changed_at, [0; _]);
        Ok(Status {
            permissions,
            size,
            attached_at,
            detached_at,
            changed_at,
            creator: localise(creator),
            last_user: localise(last_user),
            attachments,
            unused,
        })
    }
}

/// They are counted when someone asks, so that `fork` and exits need not know of them.
fn attachments(segment: &SharedMemory) -> Result<u64> {
    let processes = table::all_processes();
    let mut spaces = Vec::new();
    spaces.try_reserve(processes.len())?;
    for process in processes {
        spaces.extend(process.threads().iter().find_map(|thread| Some(thread.resources()?.memory)));
    }
    spaces.sort_unstable_by_key(Arc::as_ptr);
    spaces.dedup_by_key(|space| Arc::as_ptr(space));
    Ok(spaces.iter().map(|space| space.attachments(segment)).sum())
}

fn live_memories() -> impl Iterator<Item = Arc<SharedMemory>> {
    SEGMENTS.all().filter_map(|segment| segment.memory().ok())
}

/// Each with its id, and the bytes that it has pages for.
pub fn all() -> impl Iterator<Item = (i32, Status, u64)> {
    SEGMENTS.all().filter_map(|segment| {
        Some((segment.id, segment.status().ok()?, segment.memory().ok()?.resident()))
    })
}

pub fn shmget(task: &Task, key: i32, size: u64, flags: GetFlags) -> Result<u32> {
    let make = |id| {
        match size {
            _ if size == 0 || size > LARGEST => return Err(Errno::EINVAL),
            // It takes `CAP_IPC_LOCK`, which nobody has.
            _ if flags.0 & SHM_HUGETLB != 0 => return Err(Errno::EPERM),
            _ if flags.0 & SHM_NORESERVE == 0 && !SharedMemory::could_be_backed(size) => {
                return Err(Errno::ENOMEM);
            }
            _ => {}
        }
        let (kept, creator) =
            (SharedMemory::new(size, Some((id, key)))?, task.process().qualified_id());
        let (memory, kept) = (Arc::downgrade(&kept), Some(kept));
        Ok(Segment { memory, kept, size, attached_at: 0, detached_at: 0, creator, last_user: 0 })
    };
    let get =
        || SEGMENTS.get(&task.caller.credentials, key, flags, |found| found.size >= size, make);
    match get() {
        // Some may be left only in name.
        Err(Errno::ENOSPC) if live_memories().count() < MOST_SEGMENTS => get(),
        result => result,
    }
}

pub fn shmat(
    task: &Task,
    id: i32,
    address: UserAddress,
    flags: AttachFlags,
) -> Result<UserAddress> {
    let (start, replaces) = (address.0 - address.0 % PAGE_SIZE, flags.contains(AttachFlags::REMAP));
    if (start != address.0 && !flags.contains(AttachFlags::RND)) || (replaces && start == 0) {
        return Err(Errno::EINVAL);
    }
    let (mut prot, mut access) = (Prot::READ, READ);
    if !flags.contains(AttachFlags::RDONLY) {
        (prot, access) = (prot | Prot::WRITE, access | WRITE);
    }
    if flags.contains(AttachFlags::EXEC) {
        (prot, access) = (prot | Prot::EXEC, access | EXECUTE);
    }
    let placement = match address {
        UserAddress(0) => MmapFlags::empty(),
        _ if replaces => MmapFlags::FIXED,
        _ => MmapFlags::FIXED_NOREPLACE,
    };
    let segment = SEGMENTS.find(id)?;
    let memory = segment.memory()?;
    drop(segment.lock_for(&task.caller.credentials, access)?);
    let start = task.memory.attach(memory, start, prot, placement, &task.allowance());
    let start =
        start.map_err(|errno| if errno == Errno::EEXIST { Errno::EINVAL } else { errno })?;
    if let Ok(mut state) = segment.lock() {
        (state.attached_at, state.last_user) = (now(), task.process().qualified_id());
    }
    Ok(UserAddress(start))
}

pub fn shmdt(task: &Task, address: UserAddress) -> Result<()> {
    let id = task.memory.detach(address.0)?.number as i32;
    let segment = SEGMENTS.find(id).ok().filter(|segment| segment.memory().is_ok());
    if let Some(Ok(mut state)) = segment.as_ref().map(|segment| segment.lock()) {
        (state.detached_at, state.last_user) = (now(), task.process().qualified_id());
    }
    Ok(())
}

pub fn shmctl(task: &Task, id: i32, Command(command): Command, buffer: UserAddress) -> Result<u32> {
    let who = &*task.caller.credentials;
    let describe = |how| {
        let (segment, result) = SEGMENTS.query(who, id, how)?;
        buffer.cast().write(&segment.status()?).map(|()| result)
    };
    let find = || SEGMENTS.find(id).and_then(|segment| segment.memory().map(|_| segment));
    match command {
        _ if id < 0 => return Err(Errno::EINVAL),
        IPC_STAT => return describe(Query::ById),
        SHM_STAT => return describe(Query::ByIndex),
        SHM_STAT_ANY => return describe(Query::AnyByIndex),
        IPC_INFO | SHM_INFO => {
            return summarise(command, buffer).map(|()| SEGMENTS.highest_index());
        }
        IPC_SET => {
            let wanted: Status = buffer.cast().read()?;
            find()?.lock_as_owner(who)?.set_permissions(&wanted.permissions)?;
        }
        IPC_RMID => {
            let segment = find()?;
            segment.lock_as_owner(who)?.permissions.mode |= SHM_DEST;
            SEGMENTS.forget_key(&segment);
            segment.lock()?.kept = None;
            let _ = segment.memory();
        }
        SHM_LOCK | SHM_UNLOCK => set_locked(task, &*find()?, command == SHM_LOCK)?,
        _ => return Err(Errno::EINVAL),
    }
    Ok(0)
}

/// No page is ever taken from a segment, so this only sets a bit.
// GAP: `RLIMIT_MEMLOCK` bounds each locked segment, and not the sum of a user's.
fn set_locked(task: &Task, segment: &Object<Segment>, is_locked: bool) -> Result<()> {
    let (mut state, limit) = (segment.lock()?, task.allowance().locked);
    match is_locked {
        _ if !state.permissions.is_owned_by(&task.caller.credentials) => return Err(Errno::EPERM),
        true if limit == 0 => return Err(Errno::EPERM),
        true if state.size > limit => return Err(Errno::ENOMEM),
        true => state.permissions.mode |= SHM_LOCKED,
        false => state.permissions.mode &= !SHM_LOCKED,
    }
    Ok(())
}

/// Writes a `struct shminfo64`, or a `struct shm_info`.
fn summarise(command: u32, buffer: UserAddress) -> Result<()> {
    let (mut count, mut total, mut resident, most) = (0, 0, 0, MOST_SEGMENTS as u64);
    for memory in live_memories() {
        (count, total, resident) = (count + 1, total + memory.size, resident + memory.resident());
    }
    match command {
        IPC_INFO => buffer.cast().write(&[LARGEST, 1, most, most, LARGEST, 0, 0, 0, 0]),
        _ => buffer.cast().write(&[count, total / PAGE_SIZE, resident / PAGE_SIZE, 0, 0, 0]),
    }
}
