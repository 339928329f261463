//! Adding, changing and removing entries. See epoll_ctl(2).

use alloc::sync::{Arc, Weak};

use bulkhead_base::{Errno, Result};

use super::{Entry, Epoll, Interest, Nest, Watcher};
use crate::{Caller, Events, Fd, OpenFile};

/// A file's note of one of its entries. It may outlive the epoll.
pub(crate) struct Membership {
    epoll: Weak<Epoll>,
    fd: Fd,
    slot: usize,
}

impl Membership {
    pub fn end(self) {
        if let Some(epoll) = self.epoll.upgrade() {
            let mut table = epoll.table.lock();
            table.free.push(self.slot);
            table.slots[self.slot] = None;
        }
    }
}

impl Epoll {
    pub fn add(
        &self,
        caller: &Caller,
        (fd, file): (Fd, &OpenFile),
        interest: Interest,
        data: u64,
    ) -> Result<()> {
        let operations = file.watchable_operations().ok_or(Errno::EPERM)?;
        let inner = file.operations_as::<Epoll>();
        let is_exclusive = interest.contains(Interest::EXCLUSIVE);
        if is_exclusive && (inner.is_some() || interest.only(!Interest::ONE_SHOT).is_err()) {
            return Err(Errno::EINVAL);
        }
        let memberships = &mut file.observers.lock().memberships;
        memberships.retain(|membership| membership.epoll.strong_count() != 0);
        if self.find(memberships, fd).is_ok() {
            return Err(Errno::EEXIST);
        }
        let nest = inner.map(|inner| Nest::new(self, inner)).transpose()?;
        memberships.try_reserve_exact(1)?;

        let mut table = self.table.lock();
        let slot = match table.free.pop() {
            Some(slot) => slot,
            None => {
                let slot = table.slots.len();
                table.slots.try_reserve(1)?;
                table.free.try_reserve(slot + 1)?;
                self.ready.make_room(slot)?;
                table.slots.push(None);
                slot
            }
        };
        memberships.push(Membership { epoll: self.this.clone(), fd, slot });
        let entry = table.slots[slot].insert(Entry {
            operations: operations.clone(),
            watcher: Arc::new(Watcher::new(self.ready.clone(), slot, is_exclusive)),
            watched: [false; 2],
            interest,
            wanted: Events::empty(),
            data,
            _nest: nest,
        });
        entry.arm(caller);
        Ok(())
    }

    pub fn change(
        &self,
        caller: &Caller,
        (fd, file): (Fd, &OpenFile),
        interest: Interest,
        data: u64,
    ) -> Result<()> {
        if interest.contains(Interest::EXCLUSIVE) {
            return Err(Errno::EINVAL);
        }
        let memberships = &file.observers.lock().memberships;
        let slot = memberships[self.find(memberships, fd)?].slot;
        match &mut self.table.lock().slots[slot] {
            Some(entry) if !entry.interest.contains(Interest::EXCLUSIVE) => {
                (entry.interest, entry.data) = (interest, data);
                entry.arm(caller);
                Ok(())
            }
            _ => Err(Errno::EINVAL),
        }
    }

    pub fn remove(&self, (fd, file): (Fd, &OpenFile)) -> Result<()> {
        let memberships = &mut file.observers.lock().memberships;
        let index = self.find(memberships, fd)?;
        memberships.swap_remove(index).end();
        Ok(())
    }

    fn find(&self, memberships: &[Membership], fd: Fd) -> Result<usize> {
        let is_it = |other: &Membership| other.fd == fd && other.epoll.ptr_eq(&self.this);
        memberships.iter().position(is_it).ok_or(Errno::ENOENT)
    }
}

impl Entry {
    /// Where a file has two queues, it leaves out the one that could only give it a false edge.
    fn arm(&mut self, caller: &Caller) {
        self.wanted = Events::from_bits_truncate(self.interest.bits()) | Events::ERR | Events::HUP;
        let writes = self.wanted.intersects(Events::WRITABLE | Events::WRBAND);
        let reads = self.wanted.intersects(Events::READABLE | Events::RDHUP | Events::PRI);
        self.watch(match self.operations.wait_queues() {
            [Some(_), Some(_)] => [reads || !writes, writes],
            _ => [true; 2],
        });
        if self.operations.poll_by(caller).intersects(self.wanted) {
            self.watcher.announce();
        }
    }
}
