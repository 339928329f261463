//! Extended attributes. Each call comes in three forms: by path, by path without following a link,
//! and by descriptor.

use alloc::vec::Vec;
use core::mem::MaybeUninit;

use bulkhead_base::{Errno, Input, Output, Result, UserString};
use bulkhead_vfs::{AtFlags, Caller, DirFd, Fd, Location, XattrFlags};
use linux_raw_sys::general::{XATTR_NAME_MAX, XATTR_SIZE_MAX};

use crate::path::resolve;

/// Defines the three handlers, from a function that takes the location.
macro_rules! three_forms {
    ($by_path:ident, $by_link:ident, $by_fd:ident =
        $act:ident($($argument:ident: $type:ty),*) -> $result:ty) => {
        pub fn $by_path(caller: &Caller, path: UserString, $($argument: $type),*) -> Result<$result> {
            $act(caller, &resolve(caller, DirFd::CWD, path, AtFlags::empty())?, $($argument),*)
        }

        pub fn $by_link(caller: &Caller, path: UserString, $($argument: $type),*) -> Result<$result> {
            let link = resolve(caller, DirFd::CWD, path, AtFlags::SYMLINK_NOFOLLOW)?;
            $act(caller, &link, $($argument),*)
        }

        pub fn $by_fd(caller: &Caller, fd: Fd, $($argument: $type),*) -> Result<$result> {
            $act(caller, caller.descriptors.get(fd)?.location(), $($argument),*)
        }
    };
}

three_forms!(getxattr, lgetxattr, fgetxattr =
    get(name: UserString, buffer: Output, size: usize) -> usize);
three_forms!(listxattr, llistxattr, flistxattr = list(buffer: Output, size: usize) -> usize);
three_forms!(setxattr, lsetxattr, fsetxattr =
    set(name: UserString, value: Input, size: usize, flags: XattrFlags) -> ());
three_forms!(removexattr, lremovexattr, fremovexattr = remove(name: UserString) -> ());

fn get(
    caller: &Caller,
    file: &Location,
    name: UserString,
    buffer: Output,
    size: usize,
) -> Result<usize> {
    give(&with_name(name, |name| file.xattr(&caller.credentials, name))?, buffer, size)
}

fn list(caller: &Caller, file: &Location, buffer: Output, size: usize) -> Result<usize> {
    give(&file.xattr_names(&caller.credentials)?, buffer, size)
}

fn set(
    caller: &Caller,
    file: &Location,
    name: UserString,
    value: Input,
    size: usize,
    flags: XattrFlags,
) -> Result<()> {
    let flags = flags.only(XattrFlags::all())?;
    with_name(name, |name| {
        if size > XATTR_SIZE_MAX as usize {
            return Err(Errno::E2BIG);
        }
        let mut copy = Vec::new();
        copy.try_reserve_exact(size)?;
        copy.resize(size, 0);
        value.0.slice(size)?.read(&mut copy)?;
        file.set_xattr(&caller.credentials, name, copy, flags)
    })
}

fn remove(caller: &Caller, file: &Location, name: UserString) -> Result<()> {
    with_name(name, |name| file.remove_xattr(&caller.credentials, name))
}

fn with_name<T>(name: UserString, act: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    match name.read(&mut [MaybeUninit::uninit(); XATTR_NAME_MAX as usize + 1]) {
        Ok([]) | Err(Errno::ENAMETOOLONG) => Err(Errno::ERANGE),
        name => act(name?),
    }
}

/// A size of zero asks how much room is needed.
fn give(bytes: &[u8], buffer: Output, size: usize) -> Result<usize> {
    match size {
        0 => Ok(bytes.len()),
        _ if size < bytes.len() => Err(Errno::ERANGE),
        _ => buffer.0.slice(bytes.len())?.write(bytes),
    }
}
