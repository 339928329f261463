//! The entries that may have events. Waking one allocates nothing.

use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem::{replace, take};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Mutex, Result, WaitQueue, Wake};

/// A slot on it is only a hint: it may have been emptied, or used again.
#[derive(Default)]
pub struct ReadyList {
    list: Mutex<List>,
    pub filled: WaitQueue,
}

#[derive(Default)]
struct List {
    slots: VecDeque<usize>,
    is_listed: Vec<bool>,
    /// A thread waits, and has not been woken yet.
    is_awaited: bool,
}

impl List {
    #[inline]
    fn push(&mut self, slot: usize) {
        if !replace(&mut self.is_listed[slot], true) {
            self.slots.push_back(slot);
        }
    }
}

impl ReadyList {
    /// For the slot after the last.
    pub fn make_room(&self, slot: usize) -> Result<()> {
        let List { slots, is_listed, .. } = &mut *self.list.lock();
        slots.try_reserve(slot + 1 - slots.len())?;
        is_listed.try_reserve(1)?;
        is_listed.push(false);
        Ok(())
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.list.lock().slots.len()
    }

    #[inline]
    pub fn take(&self) -> Option<usize> {
        let mut list = self.list.lock();
        let slot = list.slots.pop_front()?;
        list.is_listed[slot] = false;
        Some(slot)
    }

    /// Wakes nobody.
    #[inline]
    pub fn put_back(&self, slot: usize) {
        self.list.lock().push(slot);
    }

    #[inline]
    pub fn set_awaited(&self, is_awaited: bool) {
        let mut list = self.list.lock();
        list.is_awaited = is_awaited && list.slots.is_empty();
    }
}

pub struct Watcher {
    ready: Arc<ReadyList>,
    slot: usize,
    is_exclusive: AtomicBool,
}

impl Watcher {
    pub fn new(ready: Arc<ReadyList>, slot: usize, is_exclusive: bool) -> Self {
        Self { ready, slot, is_exclusive: is_exclusive.into() }
    }

    /// Says whether it was exclusive.
    pub fn stop_excluding(&self) -> bool {
        self.is_exclusive.swap(false, Relaxed)
    }

    /// Says whether that woke a thread. One that is awake already may never come back for more.
    #[inline]
    pub fn announce(&self) -> bool {
        let mut list = self.ready.list.lock();
        list.push(self.slot);
        let was_awaited = take(&mut list.is_awaited);
        drop(list);
        self.ready.filled.wake_all();
        was_awaited
    }
}

impl Wake for Watcher {
    fn wake(&self) {
        self.announce();
    }

    fn wake_in_turn(&self, is_claimed: &mut bool) {
        if !self.is_exclusive.load(Relaxed) {
            self.announce();
        } else if !*is_claimed {
            *is_claimed = self.announce();
        }
    }
}
