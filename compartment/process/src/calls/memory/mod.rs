//! The calls that change a process's mappings. `bulkhead-memory` acts on them.

mod numa;

use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_base::{Errno, IoVector, Result, UserAddress, UserPointer};
use bulkhead_memory::{Advice, Allowance, LockAllFlags, MmapFlags, Prot, RemapFlags};
use bulkhead_vfs::Fd;
use linux_raw_sys::general::*;

pub use self::numa::*;
use crate::{Process, Resource, Task, table};

impl Task {
    #[inline]
    pub fn allowance(&self) -> Allowance {
        let soft = |resource| self.process().limits.get(Resource(resource)).soft;
        Allowance {
            total: soft(RLIMIT_AS),
            data: soft(RLIMIT_DATA),
            stack: soft(RLIMIT_STACK),
            locked: soft(RLIMIT_MEMLOCK),
        }
    }
}

pub fn mmap(
    task: &Task,
    address: UserAddress,
    size: u64,
    prot: Prot,
    flags: MmapFlags,
    fd: Fd,
    offset: u64,
) -> Result<UserAddress> {
    if !offset.is_multiple_of(PAGE_SIZE) {
        return Err(Errno::EINVAL);
    }
    let file = (!flags.contains(MmapFlags::ANONYMOUS))
        .then(|| task.caller.descriptors.get(fd))
        .transpose()?;
    let source = file.map(|file| (file, offset));
    task.memory.map(address.0, size, prot, flags, source, &task.allowance()).map(UserAddress)
}

pub fn munmap(task: &Task, address: UserAddress, size: u64) -> Result<()> {
    task.memory.unmap(address.0, size)
}

pub fn mprotect(task: &Task, address: UserAddress, size: u64, prot: Prot) -> Result<()> {
    task.memory.protect(address.0, size, prot, &task.allowance())
}

pub fn madvise(task: &Task, address: UserAddress, size: u64, advice: Advice) -> Result<()> {
    task.memory.advise(&task.caller, address.0, size, advice)
}

/// In Linux 6.1 it takes `CAP_SYS_NICE`, even for the caller's own process.
pub fn process_madvise(
    task: &Task,
    pidfd: Fd,
    ranges: UserPointer<IoVector>,
    count: u32,
    advice: Advice,
    flags: u32,
) -> Result<usize> {
    if flags != 0 {
        return Err(Errno::EINVAL);
    }
    ranges.with_ranges(count, |ranges| {
        let process = Process::behind(&*task.caller.descriptors.get(pidfd)?)?;
        let leader = table::lock().leader_of(&process)?.clone();
        if !advice.is_harmless() {
            return Err(Errno::EINVAL);
        }
        let memory = leader.resources_for(&task.caller)?.memory;
        if !task.credentials().is_capable(CAP_SYS_NICE) {
            return Err(Errno::EPERM);
        }
        let mut done = 0;
        for range in ranges {
            match memory.advise(&task.caller, range.address().0, range.len() as u64, advice) {
                Ok(()) => done += range.len(),
                Err(errno) if done == 0 => return Err(errno),
                Err(_) => break,
            }
        }
        Ok(done)
    })
}

pub fn msync(task: &Task, address: UserAddress, size: u64, flags: u32) -> Result<()> {
    task.memory.synchronise(address.0, size, flags)
}

pub fn mincore(task: &Task, address: UserAddress, size: u64, vector: UserAddress) -> Result<()> {
    task.memory.write_residency(address.0, size, vector)
}

pub fn mremap(
    task: &Task,
    address: UserAddress,
    old_size: u64,
    new_size: u64,
    flags: RemapFlags,
    destination: UserAddress,
) -> Result<UserAddress> {
    let allowance = &task.allowance();
    task.memory
        .remap(address.0, old_size, new_size, flags, destination.0, allowance)
        .map(UserAddress)
}

/// Linux ignores the flags, but for one that would put off fetching the pages.
pub fn remap_file_pages(
    task: &Task,
    address: UserAddress,
    size: u64,
    prot: Prot,
    first_page: u64,
    _: MmapFlags,
) -> Result<()> {
    prot.only(Prot::empty())?;
    task.memory.rearrange(address.0, size, first_page)
}

pub fn brk(task: &Task, address: UserAddress) -> Result<UserAddress> {
    Ok(UserAddress(task.memory.set_break(address.0, &task.allowance())))
}

pub fn mlock(task: &Task, address: UserAddress, size: u64) -> Result<()> {
    mlock2(task, address, size, 0)
}

pub fn mlock2(task: &Task, address: UserAddress, size: u64, flags: u32) -> Result<()> {
    if flags & !MLOCK_ONFAULT != 0 {
        return Err(Errno::EINVAL);
    }
    task.memory.lock(address.0, size, flags != 0, &task.allowance())
}

pub fn munlock(task: &Task, address: UserAddress, size: u64) -> Result<()> {
    task.memory.unlock(address.0, size)
}

pub fn mlockall(task: &Task, flags: LockAllFlags) -> Result<()> {
    task.memory.lock_all(flags, &task.allowance())
}

pub fn munlockall(task: &Task) -> Result<()> {
    task.memory.unlock_all()
}

// The kernel does not turn protection keys on, so these are as on a CPU that has none.

pub fn pkey_alloc(_: &Task, flags: u64, rights: u64) -> Result<u32> {
    let is_valid = flags == 0 && rights & !u64::from(PKEY_ACCESS_MASK) == 0;
    Err(if is_valid { Errno::ENOSPC } else { Errno::EINVAL })
}

pub fn pkey_free(_: &Task, _key: i32) -> Result<()> {
    Err(Errno::EINVAL)
}

pub fn pkey_mprotect(
    task: &Task,
    address: UserAddress,
    size: u64,
    prot: Prot,
    key: i32,
) -> Result<()> {
    if key == -1 { mprotect(task, address, size, prot) } else { Err(Errno::EINVAL) }
}
