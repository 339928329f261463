//! File handles. Programs use them to tell files and mounts apart.

use bulkhead_base::{Errno, Result, UserPointer, UserString};
use bulkhead_vfs::{AtFlags, Caller, DirFd};

use crate::path::resolve;

/// From <linux/exportfs.h>.
const MAX_HANDLE_SIZE: u32 = 128;
const FILEID_INO64_GEN: u32 = 0x81;
const FILEID_INVALID: u32 = 0xff;
/// A node's number, and a generation that stays zero, since no number is used twice.
const HANDLE_SIZE: u32 = 12;

/// `handle` is a `struct file_handle`: its size, its type, and then its bytes.
pub fn name_to_handle_at(
    caller: &Caller,
    from: DirFd,
    path: UserString,
    handle: UserPointer<[u32; 2]>,
    mount_id: UserPointer<u32>,
    flags: AtFlags,
) -> Result<()> {
    let mut flags = flags.only(AtFlags::SYMLINK_FOLLOW | AtFlags::EMPTY_PATH)?;
    flags.set(AtFlags::SYMLINK_NOFOLLOW, !flags.contains(AtFlags::SYMLINK_FOLLOW));
    let file = resolve(caller, from, path, flags)?;
    if file.is_synthetic() || file.is_anonymous() {
        return Err(Errno::EOPNOTSUPP);
    }
    let [room, _] = handle.read()?;
    if room > MAX_HANDLE_SIZE {
        return Err(Errno::EINVAL);
    }
    mount_id.write(&file.mount_id())?;
    if room < HANDLE_SIZE {
        return handle.write(&[HANDLE_SIZE, FILEID_INVALID]).and(Err(Errno::EOVERFLOW));
    }
    let number = file.status().number;
    let whole = [HANDLE_SIZE, FILEID_INO64_GEN, number as u32, (number >> 32) as u32, 0];
    handle.address().cast().write(&whole)
}

/// It needs `CAP_DAC_READ_SEARCH`, which no compartment has.
pub fn open_by_handle_at(_: &Caller) -> Result<()> {
    Err(Errno::EPERM)
}
