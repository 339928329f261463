//! Small objects. Each Budget has a heap of its own, made of pages that each hold one size.

use core::mem::ManuallyDrop;
use core::ops::{Deref, DerefMut};
use core::ptr::{NonNull, null_mut};

use super::free::Wear;
use super::{Frame, Ref};
use crate::objects::Budget;
use crate::{Result, arch};

const PAGE: usize = 4096;
const ALIGNMENT: usize = 64;
const SIZES: [usize; 6] = [64, 128, 256, 448, 960, PAGE - ALIGNMENT];

/// The start of each page. A page is in its heap's list while it has room.
#[repr(C, align(64))]
struct Slab {
    /// Freed places, each holding the address of the next.
    freed: *mut u8,
    /// The offset of the first place that was never used.
    untouched: usize,
    live: usize,
    previous: *mut Slab,
    next: *mut Slab,
}

impl Slab {
    fn is_full(&self, size: usize) -> bool {
        self.freed.is_null() && self.untouched + size > PAGE
    }
}

pub struct Heap([*mut Slab; SIZES.len()]);

// SAFETY: the slabs are reached only through the heap.
unsafe impl Send for Heap {}

impl Heap {
    pub const EMPTY: Heap = Heap([null_mut(); SIZES.len()]);

    /// # Safety
    /// The slab must be of this heap and class, and not in the list.
    unsafe fn link(&mut self, class: usize, slab: *mut Slab) {
        let next = core::mem::replace(&mut self.0[class], slab);
        // SAFETY: the caller's promise; the list holds live slabs.
        unsafe {
            ((*slab).previous, (*slab).next) = (null_mut(), next);
            if !next.is_null() {
                (*next).previous = slab;
            }
        }
    }

    /// # Safety
    /// The slab must be in the list.
    unsafe fn unlink(&mut self, class: usize, slab: *mut Slab) {
        // SAFETY: the caller's promise; the list holds live slabs.
        unsafe {
            let (previous, next) = ((*slab).previous, (*slab).next);
            *previous.as_mut().map_or(&mut self.0[class], |previous| &mut previous.next) = next;
            if !next.is_null() {
                (*next).previous = previous;
            }
        }
    }
}

const fn class_of<T>() -> usize {
    assert!(align_of::<T>() <= ALIGNMENT);
    let mut class = 0;
    while SIZES[class] < size_of::<T>() {
        class += 1;
    }
    class
}

#[inline(always)]
pub(super) fn allocate<T>(budget: &Ref<Budget>) -> Result<NonNull<T>> {
    allocate_class(budget, const { class_of::<T>() }).map(NonNull::cast)
}

fn allocate_class(budget: &Ref<Budget>, class: usize) -> Result<NonNull<u8>> {
    #[cfg(test)]
    crate::tests::count_allocation()?;
    let mut heap = budget.heap.lock();
    // SAFETY: the lock guards the slabs, and the first in the list has room.
    unsafe {
        if heap.0[class].is_null() {
            let slab = arch::pointer_to(Frame::allocate(budget, Wear::Used)?.0.into_raw()).cast();
            let (previous, next) = (null_mut(), null_mut());
            core::ptr::write(
                slab,
                Slab { freed: null_mut(), untouched: ALIGNMENT, live: 0, previous, next },
            );
            heap.link(class, slab);
        }
        let slab = heap.0[class];
        let mut place = (*slab).freed;
        if place.is_null() {
            place = slab.cast::<u8>().add((*slab).untouched);
            (*slab).untouched += SIZES[class];
        } else {
            (*slab).freed = *place.cast();
        }
        (*slab).live += 1;
        if (*slab).is_full(SIZES[class]) {
            heap.unlink(class, slab);
        }
        Ok(NonNull::new_unchecked(place))
    }
}

/// # Safety
/// The place must come from `allocate`, and stay allocated while the result is in use.
pub(super) unsafe fn frame_of<T>(place: NonNull<T>) -> ManuallyDrop<Frame> {
    let page = place.as_ptr().cast::<u8>().map_addr(|address| address & !(PAGE - 1));
    // SAFETY: the slab holds a reference.
    ManuallyDrop::new(unsafe { Frame::from_raw(arch::address_of(page)) })
}

/// # Safety
/// The place must come from `allocate`, and never be used again.
#[inline(always)]
pub(super) unsafe fn free<T>(place: NonNull<T>) {
    // SAFETY: the caller's promise.
    unsafe { free_class(place.cast(), const { class_of::<T>() }) }
}

unsafe fn free_class(place: NonNull<u8>, class: usize) {
    // SAFETY: the place lies in a slab of this class, which its owner's lock guards. Until the lock
    // is released, the slab's frame keeps that owner alive.
    unsafe {
        let frame = frame_of(place);
        let (owner, slab) = (frame.owner(), arch::pointer_to(frame.address()).cast::<Slab>());
        let mut heap = owner.heap.lock();
        if (*slab).is_full(SIZES[class]) {
            heap.link(class, slab);
        }
        place.cast().write((*slab).freed);
        (*slab).freed = place.as_ptr();
        (*slab).live -= 1;
        if (*slab).live == 0 {
            heap.unlink(class, slab);
            drop(heap);
            drop(ManuallyDrop::into_inner(frame));
        }
    }
}

/// A `Box` that is charged to a Budget.
pub struct Owned<T>(NonNull<T>);

// SAFETY: it owns its `T`.
unsafe impl<T: Send> Send for Owned<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Owned<T> {}

impl<T> Owned<T> {
    #[inline(always)]
    pub fn new(budget: &Ref<Budget>, value: T) -> Result<Self> {
        let place = allocate::<T>(budget)?;
        // SAFETY: the place is ours, and fits.
        unsafe { place.write(value) };
        Ok(Owned(place))
    }
}

impl<T> Deref for Owned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: it owns its `T`.
        unsafe { self.0.as_ref() }
    }
}

impl<T> DerefMut for Owned<T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: it owns its `T`.
        unsafe { self.0.as_mut() }
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: it owns its `T`, which `allocate` placed.
        unsafe {
            self.0.drop_in_place();
            free(self.0);
        }
    }
}
