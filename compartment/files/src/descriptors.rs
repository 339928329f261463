//! Closing and duplicating descriptors.

use bulkhead_base::{Errno, Result};
use bulkhead_vfs::{Caller, Fd, flags};
use linux_raw_sys::general::O_CLOEXEC;

flags! { DupFlags { CLOEXEC = O_CLOEXEC } }

pub fn close(caller: &Caller, fd: Fd) -> Result<()> {
    caller.descriptors.close(fd)?.linger(caller)
}

pub fn dup(caller: &Caller, fd: Fd) -> Result<usize> {
    Ok(caller.install(caller.descriptors.get_any(fd)?, false)?.0 as usize)
}

pub fn dup2(caller: &Caller, old: Fd, new: Fd) -> Result<usize> {
    if old == new {
        return caller.descriptors.get_any(old).map(|_| new.0 as usize);
    }
    dup3(caller, old, new, DupFlags::empty())
}

pub fn dup3(caller: &Caller, old: Fd, new: Fd, flags: DupFlags) -> Result<usize> {
    let flags = flags.only(DupFlags::all())?;
    if old == new {
        return Err(Errno::EINVAL);
    }
    if new.0 as u32 >= caller.owner.descriptor_limit() {
        return Err(Errno::EBADF);
    }
    let file = caller.descriptors.get_any(old)?;
    caller.descriptors.replace(new, file, flags.contains(DupFlags::CLOEXEC))?;
    Ok(new.0 as usize)
}
