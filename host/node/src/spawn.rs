//! The steps between `fork` and `exec` that `std` has no safe form of.

use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{self, Signal};

/// The child leaves our terminal, and keeps none of the descriptors that our own caller leaked to
/// us. Otherwise a reader of such a pipe would wait for its end for as long as the child lives.
pub fn detach(command: &mut Command) {
    let prepare = || {
        process::setsid()?;
        // SAFETY: the call takes no pointer and closes nothing before `exec`. Kernels older than
        // 5.11 refuse it, which is harmless.
        unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
        Ok(())
    };
    // SAFETY: `prepare` makes system calls only, and neither allocates nor locks.
    unsafe { command.pre_exec(prepare) };
}

/// The child gets a new, empty network namespace.
pub fn leave_network(command: &mut Command) {
    // SAFETY: that makes a system call only, and neither allocates nor locks.
    unsafe { command.pre_exec(enter_empty_network) };
}

/// For the calling thread.
pub fn enter_empty_network() -> io::Result<()> {
    new_namespace(libc::CLONE_NEWNET)
}

/// The calling thread gets its own copy of the mounts.
pub fn leave_mounts() -> io::Result<()> {
    new_namespace(libc::CLONE_NEWNS)
}

fn new_namespace(kind: libc::c_int) -> io::Result<()> {
    // SAFETY: the call takes no pointer, and for a namespace leaves descriptors and memory as they are.
    match unsafe { libc::unshare(kind) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// The child inherits `descriptors`, and is killed when the *thread* that spawns it ends.
pub fn tether(command: &mut Command, descriptors: Vec<RawFd>) {
    let parent = process::getpid();
    let prepare = move || {
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if process::getppid() != Some(parent) {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        for &descriptor in &descriptors {
            // SAFETY: the child has one thread, so nothing closes it during the borrow.
            fcntl_setfd(unsafe { BorrowedFd::borrow_raw(descriptor) }, FdFlags::empty())?;
        }
        Ok(())
    };
    // SAFETY: `prepare` makes system calls only, and neither allocates nor locks.
    unsafe { command.pre_exec(prepare) };
}

/// From now on, the other threads of a core stay idle while that thread runs there.
pub(crate) fn keep_core_to_itself(thread: libc::c_ulong) -> io::Result<()> {
    let [create, scope] = [libc::PR_SCHED_CORE_CREATE, libc::PR_SCHED_CORE_SCOPE_THREAD];
    let [create, scope, null] = [create, scope, 0].map(|it| it as libc::c_ulong);
    // SAFETY: this request takes no pointer.
    match unsafe { libc::prctl(libc::PR_SCHED_CORE, create, thread, scope, null) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
