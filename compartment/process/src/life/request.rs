//! What a caller of `clone` asks for.

use bulkhead_base::{Errno, Result, UserAddress};
use bulkhead_vfs::flags;
use linux_raw_sys::general::*;
use linux_raw_sys::ptrace::{PTRACE_EVENT_CLONE, PTRACE_EVENT_FORK, PTRACE_EVENT_VFORK};

use crate::machine::Segment;
use crate::{Process, Signal};

flags! {
    CloneFlags [CSIGNAL: SIGCHLD] {
        VM = CLONE_VM, FS = CLONE_FS, FILES = CLONE_FILES, SIGHAND = CLONE_SIGHAND, PTRACE = CLONE_PTRACE,
        VFORK = CLONE_VFORK, PARENT = CLONE_PARENT, THREAD = CLONE_THREAD, SYSVSEM = CLONE_SYSVSEM,
        SETTLS = CLONE_SETTLS, PARENT_SETTID = CLONE_PARENT_SETTID, CHILD_CLEARTID = CLONE_CHILD_CLEARTID,
        DETACHED = CLONE_DETACHED, UNTRACED = CLONE_UNTRACED, CHILD_SETTID = CLONE_CHILD_SETTID, IO = CLONE_IO,
        PIDFD = CLONE_PIDFD,
    }
}

pub struct CloneRequest {
    pub flags: CloneFlags,
    pub exit_signal: Signal,
    pub clears_handlers: bool,
    /// Null for the caller's own stack pointer.
    pub stack: UserAddress,
    pub parent_id: UserAddress,
    pub child_id: UserAddress,
    pub pidfd: UserAddress,
    pub fs_base: u64,
}

impl CloneRequest {
    pub fn new(flags: CloneFlags, exit_signal: Signal) -> Self {
        let null = UserAddress(0);
        CloneRequest {
            flags,
            exit_signal,
            clears_handlers: false,
            stack: null,
            parent_id: null,
            child_id: null,
            pidfd: null,
            fs_base: 0,
        }
    }

    pub(super) fn has(&self, flag: CloneFlags) -> bool {
        self.flags.contains(flag)
    }

    pub(super) fn check(&self, caller: &Process) -> Result<()> {
        // This also refuses namespaces, as a Linux that was built without them does.
        self.flags.only(CloneFlags::all())?;
        if (self.has(CloneFlags::THREAD) && !self.has(CloneFlags::SIGHAND))
            || (self.has(CloneFlags::SIGHAND)
                && (!self.has(CloneFlags::VM) || self.clears_handlers))
            || (self.has(CloneFlags::PARENT) && caller.id == Process::FIRST)
            || (self.has(CloneFlags::PIDFD)
                && self.flags.intersects(CloneFlags::THREAD | CloneFlags::DETACHED))
        {
            return Err(Errno::EINVAL);
        }
        if self.has(CloneFlags::SETTLS) && self.fs_base >= Segment::BASE_LIMIT {
            Err(Errno::EPERM)
        } else {
            Ok(())
        }
    }

    /// What a tracer calls it.
    pub(super) fn event(&self) -> Option<u32> {
        match self.exit_signal {
            _ if self.has(CloneFlags::UNTRACED) => None,
            _ if self.has(CloneFlags::VFORK) => Some(PTRACE_EVENT_VFORK),
            Signal::CHILD => Some(PTRACE_EVENT_FORK),
            _ => Some(PTRACE_EVENT_CLONE),
        }
    }

    pub(super) fn address_if(&self, flag: CloneFlags, address: UserAddress) -> UserAddress {
        if self.has(flag) { address } else { UserAddress(0) }
    }
}
