//! The allocators' hooks: an account of frames that is kept apart from the Budgets', and failures
//! on demand. Counts are for one CPU, so tests that run side by side do not disturb each other.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use bulkhead_kernel_abi::call::Error;

use crate::arch::{self, RAM_SIZE};
use crate::pages::Physical;

static IN_USE: [AtomicBool; RAM_SIZE as usize / 4096] = [const { AtomicBool::new(false) }; _];

thread_local! {
    /// Frames taken on this CPU, less those given back on it.
    pub static FRAMES: Cell<i64> = const { Cell::new(0) };
    pub static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
    static FAILING: RefCell<Range<u64>> = const { RefCell::new(0..0) };
}

/// Fails the allocations with these numbers, counting from zero now. Also says whether `work`
/// reached the first of them.
pub fn failing<T>(numbers: Range<u64>, work: impl FnOnce() -> T) -> (T, bool) {
    ALLOCATIONS.set(0);
    FAILING.set(numbers);
    let result = work();
    (result, ALLOCATIONS.get() > FAILING.take().start)
}

pub fn count_allocation() -> crate::Result<()> {
    let number = ALLOCATIONS.replace(ALLOCATIONS.get() + 1);
    crate::require(!FAILING.with_borrow(|failing| failing.contains(&number)), Error::NoMemory)
}

#[allow(unsafe_code)]
pub fn note_taken(page: Physical, zeroed: bool) {
    assert!(!IN_USE[page.0 as usize / 4096].swap(true, SeqCst), "{page:x?} has two owners");
    // SAFETY: the page has just left the free lists, so nothing else reaches it.
    let bytes = unsafe { &*arch::pointer_to(page).cast::<[u8; 4096]>() };
    assert!(!zeroed || *bytes == [0; 4096], "{page:x?} was freed as zeroed, and is not");
    FRAMES.set(FRAMES.get() + 1);
}

pub fn note_given(page: Physical) {
    assert!(IN_USE[page.0 as usize / 4096].swap(false, SeqCst), "{page:x?} was freed twice");
    FRAMES.set(FRAMES.get() - 1);
}
