//! Who holds which ranges of which files, and who waits for them.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Result};

use super::LockKind;
use crate::Device;
use crate::node::Node;

/// A descriptor table by its id, or an open file by its address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Holder {
    Process(u64),
    OpenFile(usize),
    Flock(usize),
}

#[derive(Clone)]
pub(super) struct Lock {
    pub holder: Holder,
    pub kind: LockKind,
    pub range: Range<u64>,
    pub process_id: Option<u32>,
    /// Its file system and number.
    pub file: (Device, u64),
}

impl Lock {
    fn overlaps(&self, range: &Range<u64>) -> bool {
        self.range.start < range.end && range.start < self.range.end
    }

    /// Locks from `flock` and record locks do not see each other.
    fn conflicts_with(&self, other: &Lock) -> bool {
        let is_flock = |lock: &Lock| matches!(lock.holder, Holder::Flock(_));
        self.holder != other.holder
            && is_flock(self) == is_flock(other)
            && self.overlaps(&other.range)
            && (self.kind, other.kind) != (LockKind::Shared, LockKind::Shared)
    }
}

/// A node's address. A lock goes before the open file that it was taken through, so before the node.
pub(super) type NodeKey = usize;

pub(super) fn key(node: &Node) -> NodeKey {
    core::ptr::from_ref(node).addr()
}

struct Waiter {
    thread: u32,
    node: NodeKey,
    wanted: Lock,
}

pub(super) struct Table {
    /// One holder's locks never overlap, and those of one kind never touch.
    held: BTreeMap<NodeKey, Vec<Lock>>,
    /// Only for POSIX locks: Linux looks for no deadlock among the others.
    waiters: Vec<Waiter>,
}

impl Table {
    pub const fn new() -> Self {
        Self { held: BTreeMap::new(), waiters: Vec::new() }
    }

    pub fn locks(&self) -> impl Iterator<Item = &Lock> {
        self.held.values().flatten()
    }

    pub fn kind_held(&self, node: &Node, holder: Holder) -> Option<LockKind> {
        self.held.get(&key(node))?.iter().find(|lock| lock.holder == holder).map(|lock| lock.kind)
    }

    pub fn conflict(&self, node: &Node, wanted: &Lock) -> Option<&Lock> {
        self.first_conflict(key(node), wanted)
    }

    fn first_conflict(&self, node: NodeKey, wanted: &Lock) -> Option<&Lock> {
        let conflicts = self.held.get(&node)?.iter().filter(|lock| lock.conflicts_with(wanted));
        conflicts.min_by_key(|lock| lock.range.start)
    }

    /// Replaces what the holder had in that range. Fails with `EAGAIN` if another is in the way.
    pub fn acquire(&mut self, node: &Node, wanted: &Lock) -> Result<()> {
        if self.conflict(node, wanted).is_some() {
            return Err(Errno::EAGAIN);
        }
        self.edit(node, |locks| {
            locks.try_reserve(2).map_err(|_| Errno::ENOLCK)?;
            cut(locks, wanted.holder, &wanted.range);
            let mut merged = wanted.clone();
            locks.retain(|lock| {
                let is_alike = (lock.holder, lock.kind) == (wanted.holder, wanted.kind);
                if is_alike && lock.range.end == wanted.range.start {
                    merged.range.start = lock.range.start;
                } else if is_alike && lock.range.start == wanted.range.end {
                    merged.range.end = lock.range.end;
                } else {
                    return true;
                }
                false
            });
            locks.push(merged);
            Ok(())
        })
    }

    pub fn release(&mut self, node: &Node, holder: Holder, range: Range<u64>) -> Result<()> {
        self.edit(node, |locks| {
            locks.try_reserve(1).map_err(|_| Errno::ENOLCK)?;
            cut(locks, holder, &range);
            Ok(())
        })
    }

    /// Returns whether the holder had any.
    pub fn release_all(&mut self, node: &Node, holder: Holder) -> bool {
        self.edit(node, |locks| locks.extract_if(.., |lock| lock.holder == holder).count() != 0)
    }

    fn edit<T>(&mut self, node: &Node, edit: impl FnOnce(&mut Vec<Lock>) -> T) -> T {
        let locks = self.held.entry(key(node)).or_default();
        let result = edit(locks);
        node.has_locks.store(!locks.is_empty(), Relaxed);
        if locks.is_empty() {
            self.held.remove(&key(node));
        }
        result
    }

    /// Fails with `EDEADLK` if the holder in the way is itself waiting for this one.
    pub fn start_waiting(&mut self, thread: u32, node: &Node, wanted: &Lock) -> Result<()> {
        /// As far as Linux looks. It also ends the search in a cycle that others have formed.
        const MAX_CHAIN: usize = 10;
        if !matches!(wanted.holder, Holder::Process(_)) {
            return Ok(());
        }
        let chain = core::iter::successors(self.conflict(node, wanted), |blocker| {
            let waiter =
                self.waiters.iter().find(|waiter| waiter.wanted.holder == blocker.holder)?;
            self.first_conflict(waiter.node, &waiter.wanted)
        });
        if chain.take(MAX_CHAIN + 1).any(|blocker| blocker.holder == wanted.holder) {
            return Err(Errno::EDEADLK);
        }
        self.waiters.try_reserve(1).map_err(|_| Errno::ENOLCK)?;
        self.waiters.push(Waiter { thread, node: key(node), wanted: wanted.clone() });
        Ok(())
    }

    pub fn stop_waiting(&mut self, thread: u32) {
        self.waiters.retain(|waiter| waiter.thread != thread);
    }
}

/// Takes a range out of a holder's locks. That may split one, so there must be room for one more.
fn cut(locks: &mut Vec<Lock>, holder: Holder, range: &Range<u64>) {
    let mut beyond = None;
    locks.retain_mut(|lock| {
        if lock.holder != holder || !lock.overlaps(range) {
            return true;
        }
        if lock.range.end > range.end {
            beyond = Some(Lock { range: range.end..lock.range.end, ..lock.clone() });
        }
        lock.range.end = range.start;
        !lock.range.is_empty()
    });
    locks.extend(beyond);
}
