//! Listing directories, and changing the root and the working directory.

use bulkhead_base::{Errno, Output, Result, UserAddress, UserString};
use bulkhead_vfs::{Caller, DirectoryEntry, Fd};
use linux_raw_sys::general::{DT_UNKNOWN, NAME_MAX};

use crate::path::with_path;

/// A record starts with the node's number, the next position, and its own length.
const HEADER: usize = 8 + 8 + 2;
/// The type and the name's NUL take a byte each.
const MAX_RECORD: usize = (HEADER + NAME_MAX as usize + 2).next_multiple_of(8);

#[derive(Clone, Copy)]
enum TypePlace {
    BeforeName,
    LastByte,
}

pub fn getdents64(caller: &Caller, fd: Fd, buffer: UserAddress, size: u32) -> Result<usize> {
    list(caller, fd, buffer, size, TypePlace::BeforeName)
}

pub fn getdents(caller: &Caller, fd: Fd, buffer: UserAddress, size: u32) -> Result<usize> {
    list(caller, fd, buffer, size, TypePlace::LastByte)
}

fn list(
    caller: &Caller,
    fd: Fd,
    buffer: UserAddress,
    size: u32,
    place: TypePlace,
) -> Result<usize> {
    let file = caller.descriptors.get(fd)?;
    let (buffer, mut scratch) = (buffer.slice(size as usize)?, [0; MAX_RECORD]);
    let (mut done, mut stopped) = (0, Ok(()));
    file.list(caller, |entry, next| {
        stopped = encode(&mut scratch, entry, next, place).and_then(|record| {
            if record.len() > buffer.len() - done {
                return Err(Errno::EINVAL);
            }
            done += buffer.skip(done).write(record)?;
            Ok(())
        });
        stopped.is_ok()
    })?;
    if done == 0 { stopped.map(|()| 0) } else { Ok(done) }
}

#[inline]
fn encode<'a>(
    scratch: &'a mut [u8; MAX_RECORD],
    entry: DirectoryEntry,
    next: u64,
    place: TypePlace,
) -> Result<&'a [u8]> {
    let length = (HEADER + entry.name.len() + 2).next_multiple_of(8);
    let record = scratch.get_mut(..length).ok_or(Errno::EIO)?;
    let (type_at, name_at) = match place {
        TypePlace::BeforeName => (HEADER, HEADER + 1),
        TypePlace::LastByte => (length - 1, HEADER),
    };
    record[length - 9..].copy_from_slice(&[0; 9]);
    record[..8].copy_from_slice(&entry.number.to_ne_bytes());
    record[8..16].copy_from_slice(&next.to_ne_bytes());
    record[16..HEADER].copy_from_slice(&(length as u16).to_ne_bytes());
    record[name_at..][..entry.name.len()].copy_from_slice(entry.name);
    record[type_at] = entry.file_type.map_or(DT_UNKNOWN as u8, |file_type| file_type as u8);
    Ok(record)
}

pub fn getcwd(caller: &Caller, buffer: Output, size: usize) -> Result<usize> {
    let mut path = caller.view.working_directory_path()?;
    path.push(0);
    if path.len() > size {
        return Err(Errno::ERANGE);
    }
    buffer.0.slice(path.len())?.write(&path)
}

pub fn chdir(caller: &Caller, path: UserString) -> Result<()> {
    with_path(path, |path| caller.change_directory(path))
}

pub fn fchdir(caller: &Caller, fd: Fd) -> Result<()> {
    caller.set_working_directory(caller.descriptors.get_any(fd)?.location().clone())
}

pub fn chroot(caller: &Caller, path: UserString) -> Result<()> {
    with_path(path, |path| caller.change_root(path))
}
