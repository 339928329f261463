//! The thread on whose behalf the file system acts.

use alloc::sync::Arc;

use bulkhead_base::{Credentials, Errno, Result, Sleeper};
use linux_raw_sys::general::SIGXFSZ;

use crate::{Courier, Descriptors, Recipient, View};

/// One for each thread, and only that thread touches it.
#[derive(Clone)]
pub struct Caller {
    pub descriptors: Arc<Descriptors>,
    pub view: Arc<View>,
    pub credentials: Arc<Credentials>,
    pub sleeper: Arc<Sleeper>,
    pub owner: Arc<dyn Owner>,
}

/// What the file system needs to know of a thread's process and signals.
pub trait Owner: Send + Sync {
    fn process_id(&self) -> u32;
    fn thread_id(&self) -> u32;
    /// One more than the highest descriptor that may be opened.
    fn descriptor_limit(&self) -> u32;
    fn file_size_limit(&self) -> u64;
    fn raise(&self, signal: u32);
    /// Replaces the signal mask until the current system call returns.
    fn mask_signals_for_call(&self, mask: u64);

    fn count_read(&self, _bytes: usize) {}
    fn count_write(&self, _bytes: usize) {}

    /// It will send signals with this thread's rights.
    fn courier(&self, _recipient: Recipient) -> Result<Arc<dyn Courier>> {
        Err(Errno::ESRCH)
    }

    /// Whether the pending signal ends the thread. Linux cuts a regular file's read or write short
    /// for no other.
    fn is_signal_fatal(&self) -> bool {
        true
    }
}

impl Caller {
    /// For work that is long but never sleeps.
    pub fn check_not_killed(&self) -> Result<()> {
        if self.sleeper.is_interrupted() && self.owner.is_signal_fatal() {
            return Err(Errno::ERESTARTSYS);
        }
        Ok(())
    }

    pub(crate) fn check_file_size(&self, size: u64) -> Result<()> {
        if size > self.owner.file_size_limit() {
            self.owner.raise(SIGXFSZ);
            return Err(Errno::EFBIG);
        }
        Ok(())
    }
}
