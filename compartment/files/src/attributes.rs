//! Changing modes and owners.

use bulkhead_base::{Result, UserString};
use bulkhead_vfs::{AtFlags, Caller, DirFd, Fd, Location, Mode};

use crate::path::resolve;

pub fn umask(caller: &Caller, mask: Mode) -> Result<usize> {
    Ok(caller.view.set_umask(mask).0 as usize)
}

pub fn chmod(caller: &Caller, path: UserString, mode: Mode) -> Result<()> {
    fchmodat(caller, DirFd::CWD, path, mode)
}

pub fn fchmod(caller: &Caller, fd: Fd, mode: Mode) -> Result<()> {
    caller.descriptors.get(fd)?.location().set_mode(&caller.credentials, mode)
}

pub fn fchmodat(caller: &Caller, from: DirFd, path: UserString, mode: Mode) -> Result<()> {
    fchmodat2(caller, from, path, mode, AtFlags::empty())
}

pub fn fchmodat2(
    caller: &Caller,
    from: DirFd,
    path: UserString,
    mode: Mode,
    flags: AtFlags,
) -> Result<()> {
    let flags = flags.only(AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH)?;
    resolve(caller, from, path, flags)?.set_mode(&caller.credentials, mode)
}

pub fn chown(caller: &Caller, path: UserString, uid: u32, gid: u32) -> Result<()> {
    fchownat(caller, DirFd::CWD, path, uid, gid, AtFlags::empty())
}

pub fn lchown(caller: &Caller, path: UserString, uid: u32, gid: u32) -> Result<()> {
    fchownat(caller, DirFd::CWD, path, uid, gid, AtFlags::SYMLINK_NOFOLLOW)
}

pub fn fchown(caller: &Caller, fd: Fd, uid: u32, gid: u32) -> Result<()> {
    set_owner(caller, caller.descriptors.get(fd)?.location(), uid, gid)
}

pub fn fchownat(
    caller: &Caller,
    from: DirFd,
    path: UserString,
    uid: u32,
    gid: u32,
    flags: AtFlags,
) -> Result<()> {
    let flags = flags.only(AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH)?;
    set_owner(caller, &resolve(caller, from, path, flags)?, uid, gid)
}

/// An id of -1 stays as it is.
fn set_owner(caller: &Caller, location: &Location, uid: u32, gid: u32) -> Result<()> {
    let given = |id| (id != u32::MAX).then_some(id);
    location.set_owner(&caller.credentials, given(uid), given(gid))
}
