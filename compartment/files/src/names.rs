//! Making, moving and removing names.

use bulkhead_base::{Errno, Output, Result, UserString};
use bulkhead_vfs::{AtFlags, Caller, Device, DirFd, Mode, NewNode, RenameFlags};
use linux_raw_sys::general::{S_IFBLK, S_IFCHR, S_IFDIR, S_IFIFO, S_IFMT, S_IFREG, S_IFSOCK};

use crate::path::{resolve, with_path};

const CWD: DirFd = DirFd::CWD;

pub fn mkdir(caller: &Caller, path: UserString, mode: Mode) -> Result<()> {
    mkdirat(caller, CWD, path, mode)
}

pub fn mkdirat(caller: &Caller, from: DirFd, path: UserString, mode: Mode) -> Result<()> {
    with_path(path, |path| caller.create(from, path, NewNode::Directory, mode))
}

pub fn mknod(caller: &Caller, path: UserString, mode: Mode, device: u32) -> Result<()> {
    mknodat(caller, CWD, path, mode, device)
}

pub fn mknodat(
    caller: &Caller,
    from: DirFd,
    path: UserString,
    mode: Mode,
    device: u32,
) -> Result<()> {
    // The minor number lies on both sides of the major's twelve bits.
    let device = Device { major: device >> 8 & 0xfff, minor: device & 0xff | device >> 12 & !0xff };
    let new = match mode.0 & S_IFMT {
        0 | S_IFREG => NewNode::Regular,
        S_IFIFO => NewNode::Fifo,
        S_IFSOCK => NewNode::Socket,
        S_IFCHR => NewNode::CharacterDevice(device),
        S_IFBLK => NewNode::BlockDevice(device),
        S_IFDIR => return Err(Errno::EPERM),
        _ => return Err(Errno::EINVAL),
    };
    with_path(path, |path| caller.create(from, path, new, mode))
}

pub fn symlink(caller: &Caller, target: UserString, path: UserString) -> Result<()> {
    symlinkat(caller, target, CWD, path)
}

pub fn symlinkat(caller: &Caller, target: UserString, from: DirFd, path: UserString) -> Result<()> {
    with_path(target, |target| {
        if target.is_empty() {
            return Err(Errno::ENOENT);
        }
        with_path(path, |path| caller.create(from, path, NewNode::Symlink(target), Mode(0o777)))
    })
}

pub fn readlink(caller: &Caller, path: UserString, buffer: Output, size: i32) -> Result<usize> {
    readlinkat(caller, CWD, path, buffer, size)
}

pub fn readlinkat(
    caller: &Caller,
    from: DirFd,
    path: UserString,
    buffer: Output,
    size: i32,
) -> Result<usize> {
    if size <= 0 {
        return Err(Errno::EINVAL);
    }
    with_path(path, |path| {
        let link = caller.resolve(from, path, AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH)?;
        let not_a_link = if path.is_empty() { Errno::ENOENT } else { Errno::EINVAL };
        let text = link.link_text().ok_or(not_a_link)?;
        link.note_access();
        buffer.0.slice(text.len().min(size as usize))?.write(text)
    })
}

pub fn link(caller: &Caller, old: UserString, new: UserString) -> Result<()> {
    linkat(caller, CWD, old, CWD, new, AtFlags::empty())
}

pub fn linkat(
    caller: &Caller,
    old_from: DirFd,
    old: UserString,
    new_from: DirFd,
    new: UserString,
    flags: AtFlags,
) -> Result<()> {
    let mut flags = flags.only(AtFlags::SYMLINK_FOLLOW | AtFlags::EMPTY_PATH)?;
    flags.set(AtFlags::SYMLINK_NOFOLLOW, !flags.contains(AtFlags::SYMLINK_FOLLOW));
    let existing = resolve(caller, old_from, old, flags)?;
    with_path(new, |new| caller.link(&existing, new_from, new))
}

pub fn unlink(caller: &Caller, path: UserString) -> Result<()> {
    unlinkat(caller, CWD, path, AtFlags::empty())
}

pub fn rmdir(caller: &Caller, path: UserString) -> Result<()> {
    unlinkat(caller, CWD, path, AtFlags::REMOVEDIR)
}

pub fn unlinkat(caller: &Caller, from: DirFd, path: UserString, flags: AtFlags) -> Result<()> {
    let is_directory = flags.only(AtFlags::REMOVEDIR)? == AtFlags::REMOVEDIR;
    let remove = if is_directory { Caller::remove_directory } else { Caller::unlink };
    with_path(path, |path| remove(caller, from, path))
}

pub fn rename(caller: &Caller, old: UserString, new: UserString) -> Result<()> {
    renameat(caller, CWD, old, CWD, new)
}

pub fn renameat(
    caller: &Caller,
    old_from: DirFd,
    old: UserString,
    new_from: DirFd,
    new: UserString,
) -> Result<()> {
    renameat2(caller, old_from, old, new_from, new, RenameFlags::empty())
}

// GAP: `RENAME_WHITEOUT`.
pub fn renameat2(
    caller: &Caller,
    old_from: DirFd,
    old: UserString,
    new_from: DirFd,
    new: UserString,
    flags: RenameFlags,
) -> Result<()> {
    flags.only(RenameFlags::NOREPLACE).or(flags.only(RenameFlags::EXCHANGE))?;
    with_path(old, |old| {
        with_path(new, |new| caller.rename((old_from, old), (new_from, new), flags))
    })
}
