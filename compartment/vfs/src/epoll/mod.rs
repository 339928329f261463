//! See epoll(7).
//!
//! Each entry has a [`Watcher`] on its file's queues, which puts it on the [`ReadyList`]. A wait polls
//! only what is on that list, so idle files cost nothing. An entry does not keep its open file alive:
//! the file knows its entries, and removes them when it goes.

mod control;
mod nesting;
mod ready;

use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;

use bulkhead_base::{Deadline, Errno, Mutex, Result, WaitQueue};
use linux_raw_sys::general::{
    EPOLLERR, EPOLLET, EPOLLEXCLUSIVE, EPOLLHUP, EPOLLIN, EPOLLONESHOT, EPOLLOUT, EPOLLWAKEUP,
};

pub(crate) use self::control::Membership;
use self::nesting::Nest;
use self::ready::{ReadyList, Watcher};
use crate::{Caller, Events, FileOperations, OpenFile, OpenFlags, Seeking, flags};

flags! {
    /// Besides these, it may hold any [`Events`].
    Interest {
        IN = EPOLLIN, OUT = EPOLLOUT, ERR = EPOLLERR, HUP = EPOLLHUP, EDGE = EPOLLET,
        ONE_SHOT = EPOLLONESHOT, EXCLUSIVE = EPOLLEXCLUSIVE, WAKE_UP = EPOLLWAKEUP,
    }
}

pub struct Epoll {
    this: Weak<Epoll>,
    table: Mutex<Table>,
    ready: Arc<ReadyList>,
}

#[derive(Default)]
struct Table {
    slots: Vec<Option<Entry>>,
    /// It has room for every slot, so that closing a file allocates nothing.
    free: Vec<usize>,
}

struct Entry {
    operations: Arc<dyn FileOperations>,
    watcher: Arc<Watcher>,
    /// Which of the file's queues the watcher is on.
    watched: [bool; 2],
    interest: Interest,
    /// Empty once a one-shot entry has fired.
    wanted: Events,
    data: u64,
    _nest: Option<Nest>,
}

impl Epoll {
    pub fn open() -> Arc<OpenFile> {
        let epoll = Arc::new_cyclic(|this| Epoll {
            this: this.clone(),
            table: Mutex::default(),
            ready: Arc::default(),
        });
        OpenFile::anonymous("anon_inode:[eventpoll]", epoll, OpenFlags::RDWR)
    }

    /// Gives `report` each event's index, kind and data, and returns how many there were. The timeout
    /// is in nanoseconds. No signal lets the call start again.
    #[inline]
    pub fn wait(
        &self,
        caller: &Caller,
        most: usize,
        timeout: Option<u64>,
        report: impl Fn(usize, Events, u64) -> Result<()>,
    ) -> Result<usize> {
        let first = self.collect(caller, most, &report);
        if first != Ok(0) || timeout == Some(0) {
            return first;
        }
        let deadline = timeout.map_or(Deadline::NEVER, Deadline::after);
        let outcome = self.ready.filled.wait_again(&caller.sleeper, deadline, || {
            let found = Some(self.collect(caller, most, &report)).filter(|found| *found != Ok(0));
            self.ready.set_awaited(found.is_none());
            found
        });
        match outcome.inspect_err(|_| self.ready.set_awaited(false)) {
            Ok(found) => found,
            Err(Errno::ETIMEDOUT) => Ok(0),
            Err(_) => Err(Errno::EINTR),
        }
    }

    /// A level-triggered entry goes to the back of the list, and leaves it when it is found idle.
    fn collect(
        &self,
        caller: &Caller,
        most: usize,
        report: &impl Fn(usize, Events, u64) -> Result<()>,
    ) -> Result<usize> {
        let (mut table, mut found) = (self.table.lock(), 0);
        for _ in 0..self.ready.len() {
            let Some((slot, entry, events)) = self.take_first(&mut table, caller) else { continue };
            if let Err(errno) = report(found, events, entry.data) {
                self.ready.put_back(slot);
                return if found == 0 { Err(errno) } else { Ok(found) };
            }
            if entry.interest.contains(Interest::ONE_SHOT) {
                entry.wanted = Events::empty();
            } else if !entry.interest.contains(Interest::EDGE) {
                self.ready.put_back(slot);
            }
            if entry.interest.contains(Interest::EXCLUSIVE) && events.contains(Events::HUP) {
                entry.spread_hang_up();
            }
            found += 1;
            if found == most {
                break;
            }
        }
        Ok(found)
    }

    /// Takes one slot off the list, and returns it if it has events. Since it is off the list before it
    /// is polled, a change that the poll misses puts it back.
    #[inline]
    fn take_first<'a>(
        &self,
        table: &'a mut Table,
        caller: &Caller,
    ) -> Option<(usize, &'a mut Entry, Events)> {
        let slot = self.ready.take()?;
        let entry = table.slots[slot].as_mut()?;
        let events = entry.operations.poll_by(caller) & entry.wanted;
        (!events.is_empty()).then_some((slot, entry, events))
    }
}

impl FileOperations for Epoll {
    fn seeking(&self) -> Seeking {
        Seeking::Ignored
    }

    fn poll_by(&self, caller: &Caller) -> Events {
        let mut table = self.table.lock();
        for _ in 0..self.ready.len() {
            if let Some((slot, ..)) = self.take_first(&mut table, caller) {
                self.ready.put_back(slot);
                return Events::READABLE;
            }
        }
        Events::empty()
    }

    fn wait_queues(&self) -> [Option<&WaitQueue>; 2] {
        [Some(&self.ready.filled), None]
    }
}

impl Entry {
    fn watch(&mut self, watched: [bool; 2]) {
        let changes = self.watched.into_iter().zip(watched);
        for (queue, change) in self.operations.wait_queues().into_iter().zip(changes) {
            match (queue, change) {
                (Some(queue), (false, true)) => queue.add(self.watcher.clone()),
                (Some(queue), (true, false)) => queue.remove(&*self.watcher),
                _ => {}
            }
        }
        self.watched = watched;
    }

    /// A hang-up is for all to hear, so each exclusive watcher that gets one wakes the next.
    #[cold]
    fn spread_hang_up(&self) {
        if self.watcher.stop_excluding() {
            self.operations.wait_queues().into_iter().flatten().for_each(WaitQueue::wake_all);
        }
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.watch([false; 2]);
    }
}
