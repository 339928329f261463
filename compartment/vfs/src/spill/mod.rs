//! When the writable layer's files crowd its programs, the oldest pages go to a disk of the
//! compartment's own. They are read from there, and come back only to be changed in part, or mapped.
//!
//! The disk is asked for when it is first needed, and holds nothing but contents.

mod extents;
mod scratch;

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::sync::{Arc, Weak};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_abi::features;
use bulkhead_base::platform::memory_usage;
use bulkhead_base::{Errno, Mutex, Once, Result, clock};
use bulkhead_disk::Disk;

pub(crate) use self::extents::{Extents, Stretch};
use self::scratch::SCRATCH;
pub(crate) use self::scratch::{Scratch, with_scratch};
use crate::Capacity;
use crate::node::Node;

/// Asking the kernel costs a call, so this much is written between two.
const UNASKED: u64 = 256 << 10;
/// So much goes at a time, unless memory is smaller still.
const BATCH: u64 = 4 << 20;
/// How long a write, and a fault, wait for the disk to be granted.
const PATIENCE: (u64, u64) = (20 * clock::SECOND, clock::SECOND);

pub struct Overflow {
    /// In bytes.
    pub size: u64,
    /// Waits for at most that many nanoseconds.
    pub request: fn(u64) -> Option<Box<dyn Disk + Send>>,
}

pub static OVERFLOW: Once<Overflow> = Once::unset();

#[inline]
pub(crate) fn overflow() -> Option<&'static Overflow> {
    OVERFLOW.get().filter(|_| features::VOLUMES || cfg!(not(target_os = "none")))
}

/// The files that may have pages in memory, in the order of their first writes.
static WRITTEN: Mutex<VecDeque<Weak<Node>>> = Mutex::new(VecDeque::new());
static ALLOWANCE: AtomicU64 = AtomicU64::new(UNASKED);

pub(crate) fn capacity() -> Capacity {
    let total = overflow().map_or(0, |overflow| overflow.size);
    Capacity { total, free: total - SCRATCH.lock().as_ref().map_or(0, Scratch::used).min(total) }
}

/// Follows a write to a file that may spill. It keeps a quarter of the memory free, unless the files
/// have too little of it to be worth a disk.
#[inline]
pub(crate) fn note_write(node: &Arc<Node>, count: u64) {
    if node.contents().is_some_and(|contents| contents.enlist()) {
        enlist(node);
    }
    if ALLOWANCE.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(count)).is_err() {
        keep_room();
    }
}

fn enlist(node: &Arc<Node>) {
    let mut written = WRITTEN.lock();
    if written.len() == written.capacity() {
        written.retain(|node| node.strong_count() != 0);
        let half = written.len() / 2;
        if written.try_reserve(half + 1).is_err() {
            return node.contents().into_iter().for_each(|contents| contents.delist());
        }
    }
    written.push_back(Arc::downgrade(node));
}

#[cold]
fn keep_room() {
    ALLOWANCE.store(UNASKED, Relaxed);
    loop {
        let usage = memory_usage();
        let is_crowded = usage.free_memory() < usage.limit / 4 && usage.stored > usage.limit / 16;
        if !is_crowded || !spill(BATCH.min(usage.limit / 16), PATIENCE.0) {
            return;
        }
    }
}

/// Repeats what fails for want of room, for as long as some can be made.
pub(crate) fn with_room<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    loop {
        match attempt() {
            Err(Errno::ENOSPC) if make_room() => {}
            result => return result,
        }
    }
}

pub(crate) fn make_room() -> bool {
    memory_usage().stored > 2 * UNASKED && spill(BATCH, PATIENCE.0)
}

/// For a program that has run out of memory. Returns whether there is more now.
pub fn spill_for_program() -> bool {
    memory_usage().stored > 2 * UNASKED && spill(BATCH, PATIENCE.1)
}

/// As that, for a call that has failed with `ENOMEM`, which may have had other reasons.
#[cold]
pub fn spill_if_short() -> bool {
    let usage = memory_usage();
    usage.free_memory() < usage.limit / 16 && spill_for_program()
}

/// Returns whether any page has gone. Threads take turns, since a file is off the list while it spills.
fn spill(wanted: u64, patience: u64) -> bool {
    static TURN: Mutex<()> = Mutex::new(());
    static ROUNDS: AtomicU64 = AtomicU64::new(0);
    let (before, _turn) = (ROUNDS.load(Relaxed), TURN.lock());
    if ROUNDS.load(Relaxed) == before && spill_oldest(wanted, patience) {
        ROUNDS.fetch_add(1, Relaxed);
    }
    ROUNDS.load(Relaxed) != before
}

fn spill_oldest(wanted: u64, patience: u64) -> bool {
    let (mut turns, mut freed) = (WRITTEN.lock().len(), 0);
    if turns == 0 || capacity().free == 0 {
        return false;
    }
    while freed < wanted && turns > 0 {
        turns -= 1;
        let Some(next) = WRITTEN.lock().pop_front() else { break };
        let Some(node) = next.upgrade() else { continue };
        let Some(contents) = node.contents() else { continue };
        let result = contents.spill(wanted - freed, || Scratch::request(patience));
        freed += result.unwrap_or(0);
        if contents.is_enlisted() {
            // One that is mapped must wait, and any other goes on where it has stopped.
            let mut written = WRITTEN.lock();
            if result == Err(Errno::EBUSY) {
                written.push_back(next)
            } else {
                written.push_front(next)
            }
        }
        if result.is_err_and(|errno| errno != Errno::EBUSY) {
            break;
        }
    }
    freed != 0
}
