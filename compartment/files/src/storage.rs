//! A file's size and the room that it takes. Every file lives in memory, so there is never anything
//! to flush or to read ahead.

use bulkhead_base::{Errno, Form, Result, UserString, argument, names};
use bulkhead_vfs::{AtFlags, Caller, DirFd, Fd, FileType, flags};
use linux_raw_sys::general::*;

use crate::io::not_negative;
use crate::path::resolve;

flags! { AllocateMode { KEEP_SIZE = FALLOC_FL_KEEP_SIZE, PUNCH_HOLE = FALLOC_FL_PUNCH_HOLE } }

#[derive(Clone, Copy)]
pub struct Advice(pub u32);

argument!(
    Advice,
    Form::Choice(names![
        POSIX_FADV_NORMAL,
        POSIX_FADV_RANDOM,
        POSIX_FADV_SEQUENTIAL,
        POSIX_FADV_WILLNEED,
        POSIX_FADV_DONTNEED,
        POSIX_FADV_NOREUSE,
    ]),
    |value| Advice(value as u32)
);

pub fn truncate(caller: &Caller, path: UserString, size: i64) -> Result<()> {
    let size = not_negative(size)?;
    resolve(caller, DirFd::CWD, path, AtFlags::empty())?.truncate(caller, size)
}

pub fn ftruncate(caller: &Caller, fd: Fd, size: i64) -> Result<()> {
    let size = not_negative(size)?;
    caller.descriptors.get(fd)?.truncate(caller, size)
}

/// Has the modes that tmpfs has.
pub fn fallocate(
    caller: &Caller,
    fd: Fd,
    mode: AllocateMode,
    offset: i64,
    length: i64,
) -> Result<()> {
    let file = caller.descriptors.get(fd)?;
    if offset < 0 || length <= 0 {
        return Err(Errno::EINVAL);
    }
    if !AllocateMode::all().contains(mode) || mode == AllocateMode::PUNCH_HOLE {
        return Err(Errno::EOPNOTSUPP);
    }
    match file.location().file_type() {
        _ if !file.is_writable() => return Err(Errno::EBADF),
        Some(FileType::Regular) => {}
        Some(FileType::Fifo) => return Err(Errno::ESPIPE),
        _ => return Err(Errno::ENODEV),
    }
    let range = offset as u64..offset.checked_add(length).ok_or(Errno::EFBIG)? as u64;
    if mode.contains(AllocateMode::PUNCH_HOLE) {
        return file.punch_hole(caller, range);
    }
    // GAP: no memory can be held for a file beyond its end.
    if mode == AllocateMode::KEEP_SIZE && range.end > file.status().size {
        return Err(Errno::EOPNOTSUPP);
    }
    file.allocate(caller, range)
}

pub fn fsync(caller: &Caller, fd: Fd) -> Result<()> {
    match caller.descriptors.get(fd)?.location().file_type() {
        Some(FileType::Regular | FileType::Directory) => Ok(()),
        _ => Err(Errno::EINVAL),
    }
}

pub fn fdatasync(caller: &Caller, fd: Fd) -> Result<()> {
    fsync(caller, fd)
}

pub fn sync(_: &Caller) -> Result<()> {
    Ok(())
}

pub fn syncfs(caller: &Caller, fd: Fd) -> Result<()> {
    caller.descriptors.get(fd).map(drop)
}

pub fn fadvise64(caller: &Caller, fd: Fd, _offset: i64, length: i64, advice: Advice) -> Result<()> {
    match caller.descriptors.get(fd)?.location().file_type() {
        Some(FileType::Fifo) => Err(Errno::ESPIPE),
        _ if length < 0 || advice.0 > POSIX_FADV_NOREUSE => Err(Errno::EINVAL),
        _ => Ok(()),
    }
}
