//! The calls that change a process's mappings. `bulkhead-memory` acts on them.

use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_base::{Errno, Result, UserAddress};
use bulkhead_memory::{Advice, MmapFlags, Prot, RemapFlags};
use bulkhead_vfs::Fd;

use crate::Task;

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
    let source = file.as_deref().map(|file| (file, offset));
    task.memory.map(address.0, size, prot, flags, source, &task.caller.view).map(UserAddress)
}

pub fn munmap(task: &Task, address: UserAddress, size: u64) -> Result<()> {
    task.memory.unmap(address.0, size)
}

pub fn mprotect(task: &Task, address: UserAddress, size: u64, prot: Prot) -> Result<()> {
    task.memory.protect(address.0, size, prot)
}

pub fn madvise(task: &Task, address: UserAddress, size: u64, advice: Advice) -> Result<()> {
    task.memory.advise(address.0, size, advice)
}

pub fn msync(task: &Task, address: UserAddress, size: u64, flags: u32) -> Result<()> {
    task.memory.synchronise(address.0, size, flags)
}

pub fn mremap(
    task: &Task,
    address: UserAddress,
    old_size: u64,
    new_size: u64,
    flags: RemapFlags,
    destination: UserAddress,
) -> Result<UserAddress> {
    task.memory.remap(address.0, old_size, new_size, flags, destination.0).map(UserAddress)
}

pub fn brk(task: &Task, address: UserAddress) -> Result<UserAddress> {
    Ok(UserAddress(task.memory.set_break(address.0)))
}
