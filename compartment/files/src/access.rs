//! Asking whether a file could be used.

use alloc::sync::Arc;

use bulkhead_base::{Credentials, Result, UserString};
use bulkhead_vfs::{Access, AtFlags, Caller, DirFd, flags};
use linux_raw_sys::general::{AT_EACCESS, AT_EMPTY_PATH, AT_SYMLINK_NOFOLLOW};

use crate::path::resolve;

flags! {
    AccessFlags {
        SYMLINK_NOFOLLOW = AT_SYMLINK_NOFOLLOW, EACCESS = AT_EACCESS, EMPTY_PATH = AT_EMPTY_PATH,
    }
}

pub fn access(caller: &Caller, path: UserString, wanted: Access) -> Result<()> {
    faccessat(caller, DirFd::CWD, path, wanted)
}

pub fn faccessat(caller: &Caller, from: DirFd, path: UserString, wanted: Access) -> Result<()> {
    faccessat2(caller, from, path, wanted, AccessFlags::empty())
}

pub fn faccessat2(
    caller: &Caller,
    from: DirFd,
    path: UserString,
    wanted: Access,
    flags: AccessFlags,
) -> Result<()> {
    let (wanted, flags) = (wanted.only(Access::all())?, flags.only(AccessFlags::all())?);
    let real = if flags.contains(AccessFlags::EACCESS) { None } else { as_real_user(caller) };
    let caller = real.as_ref().unwrap_or(caller);
    let location = resolve(caller, from, path, AtFlags::from_bits_retain(flags.bits()))?;
    location.check_access(&caller.credentials, wanted)
}

/// `None` if that would change nothing.
fn as_real_user(caller: &Caller) -> Option<Caller> {
    let Credentials { user, group, capabilities, .. } = *caller.credentials;
    let effective = if user.real == 0 { capabilities.permitted } else { 0 };
    if (user.real, group.real, effective)
        == (user.filesystem, group.filesystem, capabilities.effective)
    {
        return None;
    }
    let mut real = (*caller.credentials).clone();
    real.capabilities.effective = effective;
    (real.user.filesystem, real.group.filesystem) = (user.real, group.real);
    Some(Caller { credentials: Arc::new(real), ..caller.clone() })
}
