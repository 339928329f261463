//! Those who hear of an open file's events for as long as it is open: epolls, and the recipient of
//! its signals.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Result, WaitQueue};

use super::alerts::Trigger;
use super::{Alerts, FileOperations, OpenFile, Operations, Reason};
use crate::epoll::Membership;
use crate::{Caller, Fd, FileType, OpenFlags};

#[derive(Default)]
pub(crate) struct Observers {
    pub memberships: Vec<Membership>,
    signalling: Option<Box<Signalling>>,
}

#[derive(Default)]
struct Signalling {
    alerts: Arc<Alerts>,
    /// On the file's signal queues, while it has `O_ASYNC`.
    triggers: Option<[Arc<Trigger>; 2]>,
}

impl Observers {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.memberships.is_empty() && self.signalling.is_none()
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

    /// For `close`, which may wait if nothing else holds the file.
    #[inline]
    pub fn linger(self: Arc<Self>, caller: &Caller) -> Result<()> {
        match &self.operations {
            Operations::Stateful(it) if Arc::strong_count(&self) == 1 => it.linger(caller),
            _ => Ok(()),
        }
    }

    pub(crate) fn alerts(&self) -> Arc<Alerts> {
        self.signalling(&mut self.observers.lock()).alerts.clone()
    }

    fn signalling<'a>(&self, observers: &'a mut Observers) -> &'a mut Signalling {
        observers.signalling.get_or_insert_with(|| {
            let signalling = Box::<Signalling>::default();
            self.operations().urgent_queue().inspect(|queue| queue.add(signalling.alerts.clone()));
            signalling
        })
    }

    /// The signals will name `fd`.
    pub fn set_asynchronous(&self, caller: &Caller, fd: Fd, is_on: bool) -> Result<()> {
        if is_on == self.flags().contains(OpenFlags::ASYNC) {
            return Ok(());
        }
        let queues = self.signal_queues();
        if queues.iter().all(Option::is_none) {
            return Err(Errno::ENOTTY);
        }
        if is_on && self.recipient().is_none() {
            // The foreground group may be empty.
            let _ = self.set_recipient(caller, self.operations().usual_recipient(caller));
        }
        let mut observers = self.observers.lock();
        let signalling = self.signalling(&mut observers);
        self.remove_triggers(signalling);
        if !is_on {
            self.flags.fetch_and(!OpenFlags::ASYNC.bits(), Relaxed);
            return Ok(());
        }
        let trigger = |reason| Arc::new(Trigger { alerts: signalling.alerts.clone(), reason, fd });
        let triggers = [Reason::Input, Reason::Output].map(trigger);
        for (queue, trigger) in queues.into_iter().zip(&triggers) {
            queue.inspect(|queue| queue.add(trigger.clone()));
        }
        signalling.triggers = Some(triggers);
        self.flags.fetch_or(OpenFlags::ASYNC.bits(), Relaxed);
        Ok(())
    }

    fn signal_queues(&self) -> [Option<&WaitQueue>; 2] {
        match self.node().file_type() {
            Some(FileType::Socket | FileType::Fifo) => self.operations().wait_queues(),
            _ => self.operations().signal_queues(),
        }
    }

    fn remove_triggers(&self, signalling: &mut Signalling) {
        let Some(triggers) = signalling.triggers.take() else { return };
        for (queue, trigger) in self.signal_queues().into_iter().zip(triggers) {
            queue.inspect(|queue| queue.remove(&*trigger));
        }
    }

    #[inline(never)]
    pub(super) fn dismiss_observers(&mut self) {
        self.unwatch_directory();
        let Observers { memberships, signalling } = core::mem::take(self.observers.get_mut());
        if let Some(mut signalling) = signalling {
            self.remove_triggers(&mut signalling);
            self.operations().urgent_queue().inspect(|queue| queue.remove(&*signalling.alerts));
        }
        memberships.into_iter().for_each(Membership::end);
    }
}
