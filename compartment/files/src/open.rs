//! Opening files by path.

use bulkhead_base::{Result, UserString};
use bulkhead_vfs::{Caller, DirFd, Mode, OpenFlags};

use crate::path::with_path;

pub fn open(caller: &Caller, path: UserString, flags: OpenFlags, mode: Mode) -> Result<usize> {
    openat(caller, DirFd::CWD, path, flags, mode)
}

pub fn creat(caller: &Caller, path: UserString, mode: Mode) -> Result<usize> {
    open(caller, path, OpenFlags::CREAT | OpenFlags::WRONLY | OpenFlags::TRUNC, mode)
}

pub fn openat(
    caller: &Caller,
    from: DirFd,
    path: UserString,
    flags: OpenFlags,
    mode: Mode,
) -> Result<usize> {
    // A call that fails for want of a descriptor must leave the file alone.
    if flags.intersects(OpenFlags::CREAT | OpenFlags::TRUNC) {
        caller.descriptors.check_room(caller.owner.descriptor_limit())?;
    }
    let file = with_path(path, |path| caller.open(from, path, flags, mode))?;
    Ok(caller.install(file, flags.contains(OpenFlags::CLOEXEC))?.0 as usize)
}
