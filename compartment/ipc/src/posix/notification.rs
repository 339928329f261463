//! Telling a process that an empty queue has got a message. See mq_notify(3).

use alloc::sync::{Arc, Weak};

use bulkhead_base::container::localise;
use bulkhead_base::{Errno, Result, UserAddress};
use bulkhead_process::{Process, Signal, Task};
use bulkhead_vfs::{Caller, Fd, OpenFile};
use linux_raw_sys::general::{_NSIG, SI_MESGQ, SIGEV_NONE, SIGEV_SIGNAL, SIGEV_THREAD};
use zerocopy::FromBytes;

/// The last byte of a cookie. From <linux/mqueue.h>.
const NOTIFY_WOKENUP: u8 = 1;
const NOTIFY_REMOVED: u8 = 2;

/// The start of a `struct sigevent`.
#[repr(C)]
#[derive(FromBytes)]
pub struct Event {
    value: u64,
    signal: u32,
    kind: u32,
}

pub enum Means {
    Nothing,
    Signal {
        signal: u32,
        value: u64,
    },
    /// The C library starts a thread when it reads this from its netlink socket.
    Cookie {
        socket: Weak<OpenFile>,
        cookie: [u8; 32],
    },
}

impl Means {
    pub fn new(caller: &Caller, Event { value, signal, kind }: Event) -> Result<Self> {
        match kind {
            SIGEV_NONE => Ok(Means::Nothing),
            SIGEV_SIGNAL if signal <= _NSIG => Ok(Means::Signal { signal, value }),
            SIGEV_THREAD => {
                let cookie = UserAddress(value).cast().read()?;
                let socket = caller.descriptors.get(Fd(signal as i32))?;
                bulkhead_netlink::check_socket(&socket)?;
                Ok(Means::Cookie { socket: Arc::downgrade(&socket), cookie })
            }
            _ => Err(Errno::EINVAL),
        }
    }
}

pub struct Notification {
    pub process_id: u32,
    process: Weak<Process>,
    /// The descriptor that it was asked for through, and its file then.
    through: (Fd, Weak<OpenFile>),
    means: Means,
}

impl Notification {
    pub fn new(task: &Task, fd: Fd, file: &Arc<OpenFile>, means: Means) -> Self {
        let (process, through) = (Arc::downgrade(task.process()), (fd, Arc::downgrade(file)));
        Notification { process_id: task.process().qualified_id(), process, through, means }
    }

    /// It lapses when that descriptor is closed.
    // GAP: on Linux, closing any other of the process's descriptors for the queue ends it too.
    pub fn stands(&self) -> bool {
        let threads = self.process.upgrade().map(|process| process.threads()).unwrap_or_default();
        let resources = threads.iter().find_map(|thread| thread.resources());
        let file = resources.and_then(|resources| resources.descriptors.get(self.through.0).ok());
        file.is_some_and(|file| Arc::as_ptr(&file) == self.through.1.as_ptr())
    }

    /// Its kind, its signal and its process.
    pub fn summary(&self) -> [u32; 3] {
        match self.means {
            Means::Nothing => [SIGEV_NONE, 0, localise(self.process_id)],
            Means::Signal { signal, .. } => [SIGEV_SIGNAL, signal, localise(self.process_id)],
            Means::Cookie { .. } => [SIGEV_THREAD, 0, localise(self.process_id)],
        }
    }

    pub fn deliver(&self, sender: &Caller) {
        match (&self.means, self.process.upgrade().filter(|_| self.stands())) {
            (_, None) => self.cancel(),
            (&Means::Signal { signal: signal @ 1.., value }, Some(process)) => {
                process.signal_with_value(Signal(signal), SI_MESGQ, sender, value);
            }
            _ => self.return_cookie(NOTIFY_WOKENUP),
        }
    }

    pub fn cancel(&self) {
        self.return_cookie(NOTIFY_REMOVED);
    }

    fn return_cookie(&self, reason: u8) {
        if let Means::Cookie { ref socket, mut cookie } = self.means
            && let Some(socket) = socket.upgrade()
        {
            cookie[cookie.len() - 1] = reason;
            bulkhead_netlink::deliver(&socket, &cookie);
        }
    }
}
