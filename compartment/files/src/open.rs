//! Opening files by path.

use alloc::sync::Arc;

use bulkhead_base::{Errno, Result, UserAddress, UserString};
use bulkhead_vfs::{Caller, DirFd, Mode, OpenFile, OpenFlags, ResolveFlags};

use crate::path::with_path;

pub fn open(caller: &Caller, path: UserString, flags: OpenFlags, mode: Mode) -> Result<usize> {
    openat(caller, DirFd::CWD, path, flags, mode)
}

pub fn creat(caller: &Caller, path: UserString, mode: Mode) -> Result<usize> {
    open(caller, path, OpenFlags::CREAT | OpenFlags::WRONLY | OpenFlags::TRUNC, mode)
}

pub fn openat(
    caller: &Caller,
    from: DirFd,
    path: UserString,
    flags: OpenFlags,
    mode: Mode,
) -> Result<usize> {
    with_path(path, |path| open_with(caller, flags, || caller.open(from, path, flags, mode)))
}

pub fn openat2(
    caller: &Caller,
    from: DirFd,
    path: UserString,
    how: UserAddress,
    size: usize,
) -> Result<usize> {
    let (flags, mode, rules) = read_how(how, size)?;
    let creates = flags.intersects(OpenFlags::CREAT | OpenFlags::UNNAMED);
    let known = match flags.contains(OpenFlags::PATH) {
        true => OpenFlags::FOR_PATH,
        false => OpenFlags::all() | OpenFlags::ACCMODE,
    };
    let known_mode = if creates { mode.permissions() } else { 0 };
    if !known.contains(flags) || mode.0 != known_mode || rules.contains(ResolveFlags::SCOPES) {
        return Err(Errno::EINVAL);
    }
    // Every name is at hand, so only a change counts as more than a cache could do.
    if rules.contains(ResolveFlags::CACHED) && (creates || flags.contains(OpenFlags::TRUNC)) {
        return Err(Errno::EAGAIN);
    }
    with_path(path, |path| {
        open_with(caller, flags, || caller.open_confined((from, path), flags, mode, rules))
    })
}

/// A `struct open_how`. It may be of a later and longer kind, if what that adds is zero.
fn read_how(how: UserAddress, size: usize) -> Result<(OpenFlags, Mode, ResolveFlags)> {
    const LONGEST: usize = 4096;
    let mut later = size_of::<[u64; 3]>()..size;
    if size < later.start {
        return Err(Errno::EINVAL);
    }
    if size > LONGEST {
        return Err(Errno::E2BIG);
    }
    later.try_for_each(|index| match how.cast::<u8>().element(index).read()? {
        0 => Ok(()),
        _ => Err(Errno::E2BIG),
    })?;
    let [flags, mode, rules] =
        how.cast::<[u64; 3]>().read()?.map(|field| u32::try_from(field).or(Err(Errno::EINVAL)));
    let rules = ResolveFlags::from_bits(rules?).ok_or(Errno::EINVAL)?;
    Ok((OpenFlags::from_bits_retain(flags?), Mode(mode?), rules))
}

#[inline(always)]
fn open_with(
    caller: &Caller,
    flags: OpenFlags,
    open: impl FnOnce() -> Result<Arc<OpenFile>>,
) -> Result<usize> {
    // A call that fails for want of a descriptor must leave the file alone.
    if flags.intersects(OpenFlags::CREAT | OpenFlags::TRUNC) {
        caller.descriptors.check_room(caller.owner.descriptor_limit())?;
    }
    Ok(caller.install(open()?, flags.contains(OpenFlags::CLOEXEC))?.0 as usize)
}
