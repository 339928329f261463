//! Counted references to pages of RAM.

use core::mem::ManuallyDrop;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU64, fence};

use super::Ref;
use super::free::{self, Wear};
use crate::objects::Budget;
use crate::{Result, arch};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Physical(pub u64);

/// What the kernel knows about one page of RAM. It is first written when the page is first used,
/// so that a node takes the host's memory only as it needs it.
#[repr(C)]
pub(super) struct Record {
    pub references: AtomicU64,
    /// A `Ref<Budget>`, while there are references.
    owner: AtomicPtr<()>,
    /// Of a page table: which runs of eight entries may be in use. Of a free page: the next one.
    pub note: AtomicU64,
    /// Of a page table: how many pages lie beneath it.
    pub pages: AtomicU64,
}

pub(super) static RECORDS: AtomicPtr<Record> = AtomicPtr::new(null_mut());

impl Physical {
    /// # Safety
    /// The address must lie in a range that was given to the allocator.
    #[inline]
    pub(super) unsafe fn record(self) -> &'static Record {
        // SAFETY: each such page has a record, and any bits are a valid one.
        unsafe { &*RECORDS.load(Relaxed).add((self.0 >> 12) as usize) }
    }
}

/// A page stays charged to its Budget until its last reference has gone.
pub struct Frame(Physical);

impl Frame {
    /// The page holds whatever its last owner left, so all of it that anyone can see must be written.
    #[inline]
    pub(super) fn allocate(budget: &Ref<Budget>, wanted: Wear) -> Result<(Frame, Wear)> {
        Budget::charge(budget, 1)?;
        let (address, wear) = free::take(wanted);
        #[cfg(test)]
        crate::tests::note_taken(address, wear == Wear::Zeroed);
        let frame = Frame(address);
        frame.record().references.store(1, Relaxed);
        frame.record().owner.store(budget.clone().into_raw(), Relaxed);
        Ok((frame, wear))
    }

    pub fn zeroed(budget: &Ref<Budget>) -> Result<Frame> {
        let (frame, wear) = Frame::allocate(budget, Wear::Zeroed)?;
        if wear == Wear::Used {
            // SAFETY: the page is ours alone.
            unsafe { arch::zero_page(arch::pointer_to(frame.0)) };
        }
        Ok(frame)
    }

    pub fn address(&self) -> Physical {
        self.0
    }

    pub(super) fn record(&self) -> &'static Record {
        // SAFETY: a frame came from the allocator.
        unsafe { self.0.record() }
    }

    pub(super) fn owner(&self) -> ManuallyDrop<Ref<Budget>> {
        // SAFETY: `allocate` stored a reference, which lasts as long as the frame.
        ManuallyDrop::new(unsafe { Ref::from_raw(self.record().owner.load(Relaxed)) })
    }

    pub(super) fn is_charged_to(&self, budget: &Ref<Budget>) -> bool {
        self.record().owner.load(Relaxed) as u64 == budget.id()
    }

    /// Has another Budget pay for it. It must not be a page of a heap.
    pub(super) fn recharge(&self, budget: &Ref<Budget>) -> Result<()> {
        Budget::charge(budget, 1)?;
        let old = self.record().owner.swap(budget.clone().into_raw(), AcqRel);
        // SAFETY: the record owned that reference, whoever else has changed it meanwhile.
        Budget::refund(&unsafe { Ref::from_raw(old) }, 1);
        Ok(())
    }

    pub(super) fn into_raw(self) -> Physical {
        ManuallyDrop::new(self).0
    }

    /// # Safety
    /// The caller must own a reference that `into_raw` gave up, or else not drop the result.
    pub(super) unsafe fn from_raw(address: Physical) -> Frame {
        Frame(address)
    }

    /// Gives up this reference. If it was the last, `last_use` says what the page is left holding.
    #[inline]
    pub(super) fn release(self, last_use: impl FnOnce() -> Wear) {
        let frame = ManuallyDrop::new(self);
        if frame.record().references.fetch_sub(1, Release) == 1 {
            fence(Acquire);
            let owner = ManuallyDrop::into_inner(frame.owner());
            // In this order, so that a charge that succeeds always finds a page.
            free::give(frame.0, last_use());
            Budget::refund(&owner, 1);
        }
    }
}

impl Clone for Frame {
    fn clone(&self) -> Self {
        self.record().references.fetch_add(1, Relaxed);
        Frame(self.0)
    }
}

impl Drop for Frame {
    fn drop(&mut self) {
        Frame(self.0).release(|| Wear::Used);
    }
}
