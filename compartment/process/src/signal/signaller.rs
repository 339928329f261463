//! `SIGIO`, for a file that has `O_ASYNC`.
//!
//! A file's queue is woken under locks that come after the table's, so a timer that is due at once
//! has the event thread send the signal.

use alloc::sync::{Arc, Weak};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;

use bulkhead_base::timer::{Alarm, Setting, Timer};
use bulkhead_base::{Errno, Ids, Result, Wake};
use bulkhead_vfs::Recipient;
use linux_raw_sys::general::SIGIO;

use super::{Info, Signal};
use crate::{Process, Thread, table};

pub struct Signaller {
    timer: Arc<Timer>,
    is_due: Arc<AtomicBool>,
}

struct Errand {
    recipient: Recipient,
    /// Another process may come to have the recipient's number.
    process: Weak<Process>,
    /// Of whoever named the recipient.
    user: Ids,
    is_due: Arc<AtomicBool>,
}

impl Signaller {
    pub fn new(recipient: Recipient, user: Ids) -> Result<Self> {
        let table = table::lock();
        let process = match recipient {
            Recipient::Thread(id) | Recipient::Process(id) => &table.thread(id)?.process,
            Recipient::Group(id) => {
                table.members().find(|member| member.group == id).ok_or(Errno::ESRCH)?.process()
            }
        };
        let (process, is_due) = (Arc::downgrade(process), Arc::<AtomicBool>::default());
        Ok(Self {
            timer: Timer::new(Errand { recipient, process, user, is_due: is_due.clone() }),
            is_due,
        })
    }
}

impl Wake for Signaller {
    fn wake(&self) {
        if !self.is_due.swap(true, SeqCst) {
            self.timer.set(Setting { due: Some(0), interval: 0 });
        }
    }
}

impl Errand {
    fn may_signal(&self, target: &Thread) -> bool {
        let (own, theirs) = (self.user, target.credentials().user);
        own.effective == 0
            || [own.real, own.effective].iter().any(|id| [theirs.real, theirs.saved].contains(id))
    }
}

impl Alarm for Errand {
    fn ring(&self, _: u64) {
        let mut table = table::lock();
        // Not before: a waker that held the table would wait for this timer, which waits for the table.
        self.is_due.store(false, SeqCst);
        let (processes, thread) = match self.recipient {
            Recipient::Group(id) => (table.audience(|member| member.group == id), None),
            Recipient::Process(_) => (self.process.upgrade().into_iter().collect(), None),
            Recipient::Thread(id) => (self.process.upgrade().into_iter().collect(), Some(id)),
        };
        for process in processes {
            if let Ok(target) = table.thread(thread.unwrap_or(process.id)).cloned()
                && Arc::ptr_eq(&target.process, &process)
                && self.may_signal(&target)
            {
                // Only a real-time signal can be refused.
                let info = Info::from_kernel(Signal(SIGIO));
                let _ = table.send(&process, thread.map(|_| &*target), info);
            }
        }
    }
}
