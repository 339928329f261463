//! The signals of an open file: for `O_ASYNC`, a lease, or a directory that is watched.
//!
//! A file's queue is woken under locks that come after the table's, so a timer that is due at once
//! has the event thread send the signal.

use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;

use bulkhead_base::timer::{Alarm, Setting, Timer};
use bulkhead_base::{Container, Errno, Ids, Mutex, Result};
use bulkhead_vfs::{Alert, Courier, Recipient};
use linux_raw_sys::general::SIGIO;

use super::{Info, Signal};
use crate::{Process, Thread, table};

/// Beyond that, as when a real-time signal cannot be queued, the recipient gets a plain `SIGIO`.
const MAX_WAITING: usize = 1024;

pub struct Signaller {
    timer: Arc<Timer>,
    due: Arc<Mutex<Option<Due>>>,
}

#[derive(Default)]
struct Due {
    alerts: Vec<Alert>,
    has_plain: bool,
}

struct Errand {
    recipient: Recipient,
    container: Container,
    /// Another process may come to have the recipient's number.
    process: Weak<Process>,
    /// Of whoever named the recipient.
    user: Ids,
    due: Arc<Mutex<Option<Due>>>,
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
        let (process, due) = (Arc::downgrade(process), Arc::new(Mutex::new(None)));
        let container = Container::current();
        let errand = Errand { recipient, container, process, user, due: due.clone() };
        Ok(Self { timer: Timer::new(errand), due })
    }
}

impl Courier for Signaller {
    fn send(&self, alert: Option<Alert>) {
        let mut slot = self.due.lock();
        let is_first = slot.is_none();
        let Due { alerts, has_plain } = slot.get_or_insert_default();
        match alert {
            Some(alert) if alerts.len() < MAX_WAITING && alerts.try_reserve(1).is_ok() => {
                alerts.push(alert)
            }
            _ => *has_plain = true,
        }
        drop(slot);
        if is_first {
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
        let mut table = table::lock_of(self.container);
        // Not before: a waker that held the table would wait for this timer, which waits for the table.
        let Some(due) = self.due.lock().take() else { return };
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
                let mut send = |info| table.send(&process, thread.map(|_| &*target), info).is_ok();
                let all_went = due.alerts.iter().all(|alert| {
                    let fields = [alert.band.bits().into(), alert.fd.0 as u64, 0, 0];
                    send(Info::new(Signal(alert.signal), alert.code as i32, fields))
                });
                if due.has_plain || !all_went {
                    send(Info::from_kernel(Signal(SIGIO)));
                }
            }
        }
    }
}
