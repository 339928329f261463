//! `mount` and `umount2`.

use alloc::vec::Vec;

use bulkhead_base::{Errno, Result, UserString};
use bulkhead_vfs::{AtFlags, Caller, DirFd, MountFlags, flags};
use linux_raw_sys::general::*;

use crate::path::{resolve, with_path};

flags! {
    UnmountFlags { FORCE = MNT_FORCE, DETACH = MNT_DETACH, NOFOLLOW = UMOUNT_NOFOLLOW }
}

/// Those that ask for anything but a new mount.
const OTHER_OPERATIONS: u32 =
    MS_REMOUNT | MS_BIND | MS_MOVE | MS_SHARED | MS_PRIVATE | MS_SLAVE | MS_UNBINDABLE;

fn text(string: UserString) -> Result<Vec<u8>> {
    if string.0.is_null() { Ok(Vec::new()) } else { with_path(string, |text| Ok(text.to_vec())) }
}

pub fn mount(
    caller: &Caller,
    source: UserString,
    target: UserString,
    type_name: UserString,
    flags: MountFlags,
    options: UserString,
) -> Result<()> {
    let (source, type_name, options) = (text(source)?, text(type_name)?, text(options)?);
    let at = resolve(caller, DirFd::CWD, target, AtFlags::empty())?;
    let has_magic = flags.bits() & MS_MGC_MSK == MS_MGC_VAL;
    if flags.bits() & OTHER_OPERATIONS & if has_magic { !MS_MGC_MSK } else { !0 } != 0 {
        return Err(Errno::EPERM);
    }
    caller.mount(&source, at, &type_name, flags & MountFlags::all(), &options)
}

pub fn umount2(caller: &Caller, target: UserString, flags: UnmountFlags) -> Result<()> {
    let has = |flag| flags.only(UnmountFlags::all()).map(|flags| flags.contains(flag));
    let how =
        if has(UnmountFlags::NOFOLLOW)? { AtFlags::SYMLINK_NOFOLLOW } else { AtFlags::empty() };
    let at = resolve(caller, DirFd::CWD, target, how)?;
    caller.unmount(at, has(UnmountFlags::DETACH)?, has(UnmountFlags::FORCE)?)
}
