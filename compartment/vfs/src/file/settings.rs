//! What `fcntl` changes in an open file.

use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Result};

use crate::{Caller, Fd, FileType, OpenFile, OpenFlags};

impl OpenFile {
    /// As `F_SETFL`, which ignores the flags that cannot change.
    pub fn set_flags(&self, caller: &Caller, fd: Fd, flags: OpenFlags) -> Result<()> {
        let added = flags - self.flags();
        if added.contains(OpenFlags::NOATIME) {
            self.node().check_owner(&caller.credentials)?;
        }
        let can_be_direct =
            self.node().is_regular() || self.node().file_type() == Some(FileType::Fifo);
        if added.contains(OpenFlags::DIRECT) && !can_be_direct {
            return Err(Errno::EINVAL);
        }
        let changing =
            OpenFlags::APPEND | OpenFlags::NONBLOCK | OpenFlags::NOATIME | OpenFlags::DIRECT;
        self.flags
            .update(Relaxed, Relaxed, |old| old & !changing.bits() | (flags & changing).bits());
        // Here it is no error that a file cannot signal.
        let _ = self.set_asynchronous(caller, fd, flags.contains(OpenFlags::ASYNC));
        Ok(())
    }

    pub fn set_nonblocking(&self, nonblocking: bool) {
        match nonblocking {
            true => self.flags.fetch_or(OpenFlags::NONBLOCK.bits(), Relaxed),
            false => self.flags.fetch_and(!OpenFlags::NONBLOCK.bits(), Relaxed),
        };
    }

    /// How long what is written is expected to last. Memory has no use for that, and only keeps it.
    pub fn write_hint(&self) -> u8 {
        self.node().write_hint.load(Relaxed)
    }

    pub fn set_write_hint(&self, hint: u8) {
        self.node().write_hint.store(hint, Relaxed);
    }
}
