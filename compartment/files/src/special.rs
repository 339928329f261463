//! Making files that have no path: pipes, event counters and files in memory.

use core::mem::MaybeUninit;

use bulkhead_base::{Errno, Result, UserPointer, UserString};
use bulkhead_vfs::{Caller, OpenFile, OpenFlags, flags};
use linux_raw_sys::general::{
    EFD_CLOEXEC, EFD_NONBLOCK, EFD_SEMAPHORE, MFD_ALLOW_SEALING, MFD_CLOEXEC, NAME_MAX, O_CLOEXEC,
    O_DIRECT, O_NONBLOCK,
};

flags! { PipeFlags { NONBLOCK = O_NONBLOCK, CLOEXEC = O_CLOEXEC, DIRECT = O_DIRECT } }

flags! { EventFlags { SEMAPHORE = EFD_SEMAPHORE, NONBLOCK = EFD_NONBLOCK, CLOEXEC = EFD_CLOEXEC } }

// GAP: huge pages.
flags! { MemfdFlags { CLOEXEC = MFD_CLOEXEC, ALLOW_SEALING = MFD_ALLOW_SEALING } }

pub fn pipe(caller: &Caller, out: UserPointer<[i32; 2]>) -> Result<()> {
    pipe2(caller, out, PipeFlags::empty())
}

pub fn pipe2(caller: &Caller, out: UserPointer<[i32; 2]>, flags: PipeFlags) -> Result<()> {
    let flags = OpenFlags::from_bits_retain(flags.only(PipeFlags::all())?.bits());
    let ends = OpenFile::pipe(&caller.credentials, flags);
    caller.install_pair(ends, flags.contains(OpenFlags::CLOEXEC), out)
}

pub fn eventfd(caller: &Caller, count: u32) -> Result<usize> {
    eventfd2(caller, count, EventFlags::empty())
}

pub fn eventfd2(caller: &Caller, count: u32, flags: EventFlags) -> Result<usize> {
    let is_semaphore = flags.only(EventFlags::all())?.contains(EventFlags::SEMAPHORE);
    let file = OpenFile::event_counter(count.into(), is_semaphore, OpenFlags::empty());
    file.set_nonblocking(flags.contains(EventFlags::NONBLOCK));
    Ok(caller.install(file, flags.contains(EventFlags::CLOEXEC))?.0 as usize)
}

pub fn memfd_create(caller: &Caller, name: UserString, flags: MemfdFlags) -> Result<usize> {
    let flags = flags.only(MemfdFlags::all())?;
    let mut buffer = [MaybeUninit::uninit(); NAME_MAX as usize - "memfd:".len() + 1];
    let name = match name.read(&mut buffer) {
        Err(Errno::ENAMETOOLONG) => return Err(Errno::EINVAL),
        name => name?,
    };
    let file = OpenFile::in_memory(caller, name, flags.contains(MemfdFlags::ALLOW_SEALING))?;
    Ok(caller.install(file, flags.contains(MemfdFlags::CLOEXEC))?.0 as usize)
}
