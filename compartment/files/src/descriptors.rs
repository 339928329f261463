//! Closing and duplicating descriptors.

use alloc::sync::Arc;

use bulkhead_base::{Errno, Result};
use bulkhead_vfs::{Caller, Fd, flags};
use linux_raw_sys::general::O_CLOEXEC;

// From <linux/close_range.h>.
const CLOSE_RANGE_UNSHARE: u32 = 1 << 1;
const CLOSE_RANGE_CLOEXEC: u32 = 1 << 2;

flags! { CloseRangeFlags { UNSHARE = CLOSE_RANGE_UNSHARE, CLOEXEC = CLOSE_RANGE_CLOEXEC } }

flags! { DupFlags { CLOEXEC = O_CLOEXEC } }

pub fn close(caller: &Caller, fd: Fd) -> Result<()> {
    caller.descriptors.close(fd)
}

pub fn close_range(caller: &Caller, first: u32, last: u32, flags: CloseRangeFlags) -> Result<()> {
    let flags = flags.only(CloseRangeFlags::all())?;
    // GAP: a handler cannot replace the caller's table, so one that is shared cannot be unshared.
    let is_shared = Arc::strong_count(&caller.descriptors) > 1;
    if first > last || flags.contains(CloseRangeFlags::UNSHARE) && is_shared {
        return Err(Errno::EINVAL);
    }
    if flags.contains(CloseRangeFlags::CLOEXEC) {
        caller.descriptors.set_range_close_on_exec(first..=last);
    } else {
        caller.descriptors.close_range(first..=last);
    }
    Ok(())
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
