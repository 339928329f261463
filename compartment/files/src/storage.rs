//! A file's size and the room that it takes. Only a server's files can be made durable, and nothing
//! is read ahead on request.

use bulkhead_base::{Errno, Form, Result, UserString, argument, names};
use bulkhead_vfs::{AllocateMode, AtFlags, Caller, DirFd, Fd, FileType, flags};
use linux_raw_sys::general::*;

use crate::io::not_negative;
use crate::path::resolve;

flags! {
    SyncRangeFlags {
        WAIT_BEFORE = SYNC_FILE_RANGE_WAIT_BEFORE, WRITE = SYNC_FILE_RANGE_WRITE,
        WAIT_AFTER = SYNC_FILE_RANGE_WAIT_AFTER,
    }
}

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

// GAP: as on tmpfs, no range can be collapsed or inserted.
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
    let is_bad_punch = mode.contains(AllocateMode::PUNCH_HOLE)
        && mode != AllocateMode::PUNCH_HOLE | AllocateMode::KEEP_SIZE;
    if !AllocateMode::all().contains(mode) || is_bad_punch {
        return Err(Errno::EOPNOTSUPP);
    }
    match file.location().file_type() {
        _ if !file.is_writable() => return Err(Errno::EBADF),
        Some(FileType::Regular) => {}
        Some(FileType::Fifo) => return Err(Errno::ESPIPE),
        _ => return Err(Errno::ENODEV),
    }
    let range = offset as u64..offset.checked_add(length).ok_or(Errno::EFBIG)? as u64;
    file.allocate(caller, range, mode)
}

pub fn fsync(caller: &Caller, fd: Fd) -> Result<()> {
    synchronise(caller, fd, false)
}

pub fn fdatasync(caller: &Caller, fd: Fd) -> Result<()> {
    synchronise(caller, fd, true)
}

fn synchronise(caller: &Caller, fd: Fd, is_data_only: bool) -> Result<()> {
    let file = caller.descriptors.get(fd)?;
    match file.location().file_type() {
        Some(FileType::Regular | FileType::Directory) => file.synchronise(is_data_only),
        _ => Err(Errno::EINVAL),
    }
}

pub fn sync(caller: &Caller) -> Result<()> {
    caller.view.synchronise();
    Ok(())
}

pub fn syncfs(caller: &Caller, fd: Fd) -> Result<()> {
    caller.descriptors.get(fd)?.location().synchronise_file_system()
}

pub fn fadvise64(caller: &Caller, fd: Fd, _offset: i64, length: i64, advice: Advice) -> Result<()> {
    match caller.descriptors.get(fd)?.location().file_type() {
        Some(FileType::Fifo) => Err(Errno::ESPIPE),
        _ if length < 0 || advice.0 > POSIX_FADV_NOREUSE => Err(Errno::EINVAL),
        _ => Ok(()),
    }
}

pub fn sync_file_range(
    caller: &Caller,
    fd: Fd,
    offset: i64,
    length: i64,
    flags: SyncRangeFlags,
) -> Result<()> {
    let file = caller.descriptors.get(fd)?;
    flags.only(SyncRangeFlags::all())?;
    if offset < 0 || length < 0 || offset.checked_add(length).is_none() {
        return Err(Errno::EINVAL);
    }
    match file.location().file_type() {
        Some(FileType::Regular | FileType::Directory) => Ok(()),
        _ => Err(Errno::ESPIPE),
    }
}

pub fn readahead(caller: &Caller, fd: Fd, _offset: i64, count: i64) -> Result<()> {
    let file = caller.descriptors.get(fd)?;
    match file.location().file_type() {
        _ if !file.is_readable() => Err(Errno::EBADF),
        Some(FileType::Regular) if count >= 0 => Ok(()),
        _ => Err(Errno::EINVAL),
    }
}
