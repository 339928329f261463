//! Reading paths from the program.

use core::mem::MaybeUninit;

use bulkhead_base::{Result, UserString};
use bulkhead_vfs::{AtFlags, Caller, DirFd, Location};
use linux_raw_sys::general::PATH_MAX;

/// Lends `act` the path, from a buffer on the stack.
#[inline(always)]
pub fn with_path<T>(path: UserString, act: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let mut buffer = [MaybeUninit::uninit(); PATH_MAX as usize];
    act(path.read(&mut buffer)?)
}

pub fn resolve(caller: &Caller, from: DirFd, path: UserString, flags: AtFlags) -> Result<Location> {
    with_path(path, |path| caller.resolve(from, path, flags))
}
