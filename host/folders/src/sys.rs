//! The two things that rustix lacks.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::{io, mem, ptr};

use bulkhead_abi::fuse::{LOCK_END, Lock};
use rustix::io::Result;

use crate::host;

/// Linux sends it to the thread that passes `RLIMIT_FSIZE`. Blocked, it leaves only the `EFBIG`.
pub fn block_file_size_signal() {
    thread_local! {
        // SAFETY: The set is plain data, and is initialised before it is read.
        static BLOCKED: () = unsafe {
            let mut signals = mem::zeroed();
            libc::sigemptyset(&mut signals);
            libc::sigaddset(&mut signals, libc::SIGXFSZ);
            libc::pthread_sigmask(libc::SIG_BLOCK, &signals, ptr::null_mut());
        };
    }
    BLOCKED.with(|()| ());
}

/// Sets or clears a lock of the open file description, without waiting.
pub fn set_lock(file: &File, lock: &Lock) -> Result<()> {
    control(file, libc::F_OFD_SETLK, lock).map(drop)
}

/// A lock that is in the way of `lock`, or one of the kind `F_UNLCK`.
pub fn get_lock(file: &File, lock: &Lock) -> Result<Lock> {
    let found = control(file, libc::F_OFD_GETLK, lock)?;
    let start = found.l_start as u64;
    let end = if found.l_len == 0 { LOCK_END } else { start + (found.l_len as u64 - 1) };
    Ok(Lock { start, end, kind: found.l_type as u32, pid: 0 })
}

/// The caller has checked that `start <= end <= LOCK_END`.
fn control(file: &File, command: i32, lock: &Lock) -> Result<libc::flock> {
    let mut range = libc::flock {
        l_type: lock.kind as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: lock.start as i64,
        l_len: if lock.end == LOCK_END { 0 } else { (lock.end - lock.start + 1) as i64 },
        l_pid: 0,
    };
    // SAFETY: Both commands take a `flock`, and keep no pointer to it.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut range) } {
        -1 => Err(host::errno(io::Error::last_os_error())),
        _ => Ok(range),
    }
}
