//! The signals that an open file sends. See "Managing signals" in fcntl(2).

use alloc::sync::Arc;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Mutex, Result, Wake};
use linux_raw_sys::general::{_NSIG, POLL_IN, POLL_MSG, POLL_OUT, POLLMSG, SI_KERNEL, SIGURG};

use super::{Events, OpenFile};
use crate::{Caller, Fd};

/// See `F_SETOWN_EX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recipient {
    Thread(u32),
    Process(u32),
    Group(u32),
}

/// Sends signals to one recipient. It is called under any of this crate's locks.
pub trait Courier: Send + Sync {
    /// `None` is a plain `SIGIO`.
    fn send(&self, alert: Option<Alert>);
}

/// A signal that was chosen with `F_SETSIG`, and the fields of its `siginfo_t`.
#[derive(Clone, Copy)]
pub struct Alert {
    pub signal: u32,
    pub code: u32,
    pub band: Events,
    pub fd: Fd,
}

#[derive(Clone, Copy)]
pub(crate) enum Reason {
    Input,
    Output,
    /// A lease is being broken, or a directory has changed.
    Message,
}

#[derive(Default)]
pub(crate) struct Alerts {
    recipient: Mutex<Option<(Recipient, Arc<dyn Courier>)>>,
    signal: AtomicU32,
}

impl Alerts {
    pub fn send(&self, reason: Reason, fd: Fd) {
        let (code, band) = match reason {
            Reason::Input => (POLL_IN, Events::READABLE),
            Reason::Output => (POLL_OUT, Events::WRITABLE | Events::WRBAND),
            Reason::Message => (POLL_MSG, Events::READABLE | Events::from_bits_retain(POLLMSG)),
        };
        let signal = self.signal.load(Relaxed);
        self.dispatch((signal != 0).then_some(Alert { signal, code, band, fd }));
    }

    fn dispatch(&self, alert: Option<Alert>) {
        let courier = self.recipient.lock().as_ref().map(|(_, courier)| courier.clone());
        courier.inspect(|courier| courier.send(alert));
    }
}

/// It watches a socket's urgent queue.
impl Wake for Alerts {
    fn wake(&self) {
        self.dispatch(Some(Alert {
            signal: SIGURG,
            code: SI_KERNEL,
            band: Events::empty(),
            fd: Fd(0),
        }));
    }
}

/// Watches one of the queues of a file that has `O_ASYNC`.
pub(super) struct Trigger {
    pub alerts: Arc<Alerts>,
    pub reason: Reason,
    pub fd: Fd,
}

impl Wake for Trigger {
    fn wake(&self) {
        self.alerts.send(self.reason, self.fd);
    }
}

impl OpenFile {
    pub fn recipient(&self) -> Option<Recipient> {
        self.alerts().recipient.lock().as_ref().map(|(recipient, _)| *recipient)
    }

    pub fn set_recipient(&self, caller: &Caller, recipient: Option<Recipient>) -> Result<()> {
        let hire = |whom| caller.owner.courier(whom).map(|courier| (whom, courier));
        let new = recipient.map(hire).transpose()?;
        let _old = core::mem::replace(&mut *self.alerts().recipient.lock(), new);
        Ok(())
    }

    /// Makes the caller's process the recipient, unless there is one.
    pub(crate) fn alerts_for(&self, caller: &Caller) -> Result<Arc<Alerts>> {
        if self.recipient().is_none() {
            self.set_recipient(caller, Some(Recipient::Process(caller.owner.process_id())))?;
        }
        Ok(self.alerts())
    }

    /// Zero stands for a plain `SIGIO`.
    pub fn signal(&self) -> u32 {
        self.alerts().signal.load(Relaxed)
    }

    pub fn set_signal(&self, signal: u32) -> Result<()> {
        if signal > _NSIG {
            return Err(Errno::EINVAL);
        }
        self.alerts().signal.store(signal, Relaxed);
        Ok(())
    }
}
