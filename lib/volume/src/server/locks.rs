//! Record locks and flocks. The two never conflict with each other.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use bulkhead_abi::fuse::{FLOCK, LOCK_END, Lock, Locking};
use bulkhead_disk::Disk;
use linux_raw_sys::errno::{EAGAIN, EBADF, EINVAL, ENOLCK};
use linux_raw_sys::general::{F_RDLCK, F_UNLCK, F_WRLCK};

use super::Server;
use super::message::Call;
use crate::error::{Fault, require};

/// For one client, and for all together.
const MAX_LOCKS: (usize, usize) = (1 << 14, 1 << 17);
const UNLOCKED: Lock = Lock { start: 0, end: LOCK_END, kind: F_UNLCK, pid: 0 };

#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Records(u64),
    Handle(u64),
}

#[derive(Clone, Copy)]
struct Held {
    client: u32,
    owner: Owner,
    lock: Lock,
}

impl Held {
    fn has_owner_of(&self, other: &Held) -> bool {
        (self.client, self.owner) == (other.client, other.owner)
    }

    fn is_flock(&self) -> bool {
        matches!(self.owner, Owner::Handle(_))
    }

    fn blocks(&self, wanted: &Held) -> bool {
        let (held, lock) = (self.lock, wanted.lock);
        !self.has_owner_of(wanted)
            && self.is_flock() == wanted.is_flock()
            && (held.start <= lock.end && lock.start <= held.end)
            && lock.kind != F_UNLCK
            && (held.kind == F_WRLCK || lock.kind == F_WRLCK)
    }
}

#[derive(Default)]
pub struct Locks {
    nodes: BTreeMap<u64, Vec<Held>>,
    counts: BTreeMap<u32, usize>,
    total: usize,
}

impl Locks {
    fn of(&self, node: u64) -> &[Held] {
        self.nodes.get(&node).map_or(&[], Vec::as_slice)
    }

    fn conflict(&self, node: u64, wanted: &Held) -> Option<&Held> {
        self.of(node).iter().find(|held| held.blocks(wanted))
    }

    fn set(&mut self, node: u64, mut new: Held) -> Result<(), Fault> {
        require(self.conflict(node, &new).is_none(), EAGAIN)?;
        let Lock { start, end, kind, .. } = new.lock;
        let (before, mut after) = (self.of(node), Vec::new());
        for &held in before {
            let lock = held.lock;
            if !held.has_owner_of(&new) || lock.end + 1 < start || end + 1 < lock.start {
                after.push(held);
            } else if lock.kind == kind {
                new.lock.start = new.lock.start.min(lock.start);
                new.lock.end = new.lock.end.max(lock.end);
            } else {
                let lower = (lock.start < start).then(|| Lock { end: start - 1, ..lock });
                let upper = (lock.end > end).then(|| Lock { start: end + 1, ..lock });
                after.extend(lower.into_iter().chain(upper).map(|lock| Held { lock, ..held }));
            }
        }
        after.extend((kind != F_UNLCK).then_some(new));

        let count = self.counts.get(&new.client).unwrap_or(&0) + after.len() - before.len();
        let total = self.total + after.len() - before.len();
        require(count <= MAX_LOCKS.0 && total <= MAX_LOCKS.1, ENOLCK)?;
        self.counts.insert(new.client, count);
        self.total = total;
        if after.is_empty() {
            self.nodes.remove(&node);
        } else {
            self.nodes.insert(node, after);
        }
        Ok(())
    }

    pub fn drop_flock(&mut self, client: u32, node: u64, handle: u64) -> Result<(), Fault> {
        self.set(node, Held { client, owner: Owner::Handle(handle), lock: UNLOCKED })
    }

    pub fn drop_client(&mut self, client: u32) {
        self.total -= self.counts.remove(&client).unwrap_or(0);
        self.nodes.retain(|_, locks| {
            locks.retain(|held| held.client != client);
            locks.shrink_to_fit();
            !locks.is_empty()
        });
    }
}

impl<D: Disk> Server<D> {
    /// The node, and the lock that is asked about.
    fn wanted_lock(&mut self, call: &mut Call) -> Result<(u64, Held), Fault> {
        let Locking { handle, owner, lock, flags, .. } = call.take()?;
        let node = self.clients.handle(call.client, handle)?.node;
        let (owner, lock) = match flags & FLOCK {
            0 => (Owner::Records(owner), Lock { end: lock.end.min(LOCK_END), ..lock }),
            _ => (Owner::Handle(handle), Lock { start: 0, end: LOCK_END, ..lock }),
        };
        require(
            matches!(lock.kind, F_RDLCK | F_WRLCK | F_UNLCK) && lock.start <= lock.end,
            EINVAL,
        )?;
        Ok((node, Held { client: call.client, owner, lock }))
    }

    pub(super) fn get_lock(&mut self, call: &mut Call) -> Result<(), Fault> {
        let (node, wanted) = self.wanted_lock(call)?;
        call.answer(&match self.locks.conflict(node, &wanted) {
            Some(held) if held.client == wanted.client => held.lock,
            Some(held) => Lock { pid: 0, ..held.lock },
            None => Lock { kind: F_UNLCK, ..wanted.lock },
        });
        Ok(())
    }

    pub(super) fn set_lock(&mut self, call: &mut Call) -> Result<(), Fault> {
        let (node, wanted) = self.wanted_lock(call)?;
        match wanted.owner {
            Owner::Handle(handle) => self.locks.drop_flock(call.client, node, handle)?,
            Owner::Records(_) => require(wanted.lock.kind != F_WRLCK || !call.is_read_only, EBADF)?,
        }
        self.locks.set(node, wanted)
    }
}
