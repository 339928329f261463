//! Those who hear of an open file's events for as long as it is open: epolls, and the recipient of
//! its `SIGIO`.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Result, Wake};

use super::{FileOperations, OpenFile, Operations};
use crate::epoll::Membership;
use crate::{Caller, FileType, OpenFlags};

/// See `F_SETOWN_EX` in fcntl(2).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recipient {
    Thread(u32),
    Process(u32),
    Group(u32),
}

#[derive(Default)]
pub(crate) struct Observers {
    pub memberships: Vec<Membership>,
    /// It is on the file's queues while the file has `O_ASYNC`.
    signaller: Option<Box<(Recipient, Arc<dyn Wake>)>>,
}

impl Observers {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.memberships.is_empty() && self.signaller.is_none()
    }
}

impl OpenFile {
    /// `None` for a file that is always ready.
    pub(crate) fn watchable_operations(&self) -> Option<&Arc<dyn FileOperations>> {
        let Operations::Stateful(operations) = &self.operations else { return None };
        operations.wait_queues().iter().any(Option::is_some).then_some(operations)
    }

    pub fn is_watchable(&self) -> bool {
        self.watchable_operations().is_some()
    }

    pub fn recipient(&self) -> Option<Recipient> {
        self.observers.lock().signaller.as_ref().map(|signaller| signaller.0)
    }

    pub fn set_recipient(&self, caller: &Caller, recipient: Option<Recipient>) -> Result<()> {
        let make = |whom| caller.owner.signaller(whom).map(|wake| Box::new((whom, wake)));
        let signaller = recipient.map(make).transpose()?;
        let mut observers = self.observers.lock();
        self.attach_signaller(&observers, false);
        observers.signaller = signaller;
        self.attach_signaller(&observers, true);
        Ok(())
    }

    // GAP: terminals send no `SIGIO`.
    pub fn set_asynchronous(&self, is_on: bool) -> Result<()> {
        if is_on == self.flags().contains(OpenFlags::ASYNC) {
            return Ok(());
        }
        if !self.can_signal() {
            return Err(Errno::ENOTTY);
        }
        let observers = self.observers.lock();
        self.attach_signaller(&observers, false);
        match is_on {
            true => self.flags.fetch_or(OpenFlags::ASYNC.bits(), Relaxed),
            false => self.flags.fetch_and(!OpenFlags::ASYNC.bits(), Relaxed),
        };
        self.attach_signaller(&observers, true);
        Ok(())
    }

    fn can_signal(&self) -> bool {
        matches!(self.node().file_type(), Some(FileType::Socket | FileType::Fifo))
    }

    fn attach_signaller(&self, observers: &Observers, attach: bool) {
        let Some((_, signaller)) = observers.signaller.as_deref() else { return };
        if self.flags().contains(OpenFlags::ASYNC) && self.can_signal() {
            for queue in self.operations().wait_queues().into_iter().flatten() {
                if attach { queue.add(signaller.clone()) } else { queue.remove(&**signaller) }
            }
        }
    }

    #[inline(never)]
    pub(super) fn dismiss_observers(&mut self) {
        let observers = core::mem::take(self.observers.get_mut());
        self.attach_signaller(&observers, false);
        observers.memberships.into_iter().for_each(Membership::end);
    }
}
