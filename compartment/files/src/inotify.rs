//! The calls on an inotify instance.

use bulkhead_base::{Errno, Result, UserString};
use bulkhead_vfs::{AtFlags, Caller, Changes, DirFd, Fd, Inotify, flags};
use linux_raw_sys::general::{IN_CLOEXEC, IN_NONBLOCK};

use crate::path::resolve;

flags! { InotifyFlags { NONBLOCK = IN_NONBLOCK, CLOEXEC = IN_CLOEXEC } }

pub fn inotify_init(caller: &Caller) -> Result<Fd> {
    inotify_init1(caller, InotifyFlags::empty())
}

pub fn inotify_init1(caller: &Caller, flags: InotifyFlags) -> Result<Fd> {
    let flags = flags.only(InotifyFlags::all())?;
    let file = Inotify::open(&caller.credentials)?;
    file.set_nonblocking(flags.contains(InotifyFlags::NONBLOCK));
    caller.install(file, flags.contains(InotifyFlags::CLOEXEC))
}

pub fn inotify_add_watch(caller: &Caller, fd: Fd, path: UserString, mask: Changes) -> Result<u32> {
    if mask.only(Changes::all())?.is_empty() {
        return Err(Errno::EINVAL);
    }
    let file = caller.descriptors.get(fd)?;
    let inotify = file.operations_as::<Inotify>().ok_or(Errno::EINVAL)?;
    if mask.contains(Changes::MASK_ADD | Changes::MASK_CREATE) {
        return Err(Errno::EINVAL);
    }
    let mut flags = AtFlags::empty();
    flags.set(AtFlags::SYMLINK_NOFOLLOW, mask.contains(Changes::DONT_FOLLOW));
    let watched = resolve(caller, DirFd::CWD, path, flags)?;
    Ok(inotify.watch(&caller.credentials, &watched, mask)? as u32)
}

pub fn inotify_rm_watch(caller: &Caller, fd: Fd, watch: i32) -> Result<()> {
    caller.descriptors.get(fd)?.operations_as::<Inotify>().ok_or(Errno::EINVAL)?.unwatch(watch)
}
