//! Counted references to kernel objects.
//!
//! An object's destructor never runs where its last reference is dropped. The object goes to the
//! [`reaper`] instead, which takes it apart a batch at a time.

use core::cell::UnsafeCell;
use core::mem::ManuallyDrop;
use core::ops::Deref;
use core::ptr::{NonNull, null_mut};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, fence};

use super::{free, heap, reaper};
use crate::objects::Budget;
use crate::{Result, arch};

/// The reaper calls each of these until it returns `Ok`, with no lock held. They must not allocate.
pub trait Object: Send + Sync + Sized + 'static {
    /// Does a batch of the work that [`Ref::defer`] asked for. It may run on two CPUs at once.
    fn attend(_this: &Ref<Self>) -> Result<()> {
        Ok(())
    }

    /// Once no reference is left: frees a batch of whatever would make dropping slow.
    fn dismantle(&mut self) -> Result<()> {
        Ok(())
    }
}

pub(super) struct Header {
    strong: AtomicUsize,
    /// The strong references together count as one.
    weak: AtomicUsize,
    /// The reaper's queue holds a strong reference.
    deferred: AtomicBool,
    pub next: AtomicPtr<Header>,
    /// Takes over the queue's claim on the object.
    pub reap: unsafe fn(NonNull<Header>),
}

#[repr(C)]
struct Counted<T> {
    header: Header,
    value: UnsafeCell<ManuallyDrop<T>>,
}

pub struct Ref<T: Object>(NonNull<Counted<T>>);

/// Keeps an object's place, but not the object.
pub struct Weak<T: Object>(NonNull<Counted<T>>);

// SAFETY: an `Object` is `Send` and `Sync`, and the counts are atomic.
unsafe impl<T: Object> Send for Ref<T> {}
// SAFETY: as above.
unsafe impl<T: Object> Sync for Ref<T> {}
// SAFETY: as above.
unsafe impl<T: Object> Send for Weak<T> {}

impl<T: Object> Ref<T> {
    #[inline(always)]
    pub fn new(budget: &Ref<Budget>, value: T) -> Result<Self> {
        // SAFETY: the place is ours, and fits.
        Ok(unsafe { Self::place(heap::allocate(budget)?, value, 1) })
    }

    /// For the root Budget, which has none to be charged to. It must never be deferred.
    pub fn immortal(value: T) -> Self {
        const { assert!(size_of::<Counted<T>>() <= 4096) };
        let page = arch::pointer_to(free::take_forever()).cast();
        // SAFETY: the page is ours, and the extra reference keeps it from the heap.
        unsafe { Self::place(NonNull::new_unchecked(page), value, 2) }
    }

    #[inline(always)]
    unsafe fn place(place: NonNull<Counted<T>>, value: T, strong: usize) -> Self {
        let header = Header {
            strong: AtomicUsize::new(strong),
            weak: AtomicUsize::new(1),
            deferred: AtomicBool::new(false),
            next: AtomicPtr::new(null_mut()),
            reap: reap::<T>,
        };
        // SAFETY: the caller's promise.
        unsafe {
            place.write(Counted { header, value: UnsafeCell::new(ManuallyDrop::new(value)) })
        };
        Ref(place)
    }

    fn header(&self) -> &Header {
        // SAFETY: a reference keeps the place.
        unsafe { &self.0.as_ref().header }
    }

    /// Unique among the objects that exist.
    pub fn id(&self) -> u64 {
        self.0.as_ptr() as u64
    }

    /// The Budget that the object is charged to. The root Budget has none, and must not be asked.
    pub fn payer(&self) -> Ref<Budget> {
        assert!(!self.id().is_multiple_of(4096), "only an immortal object starts a page");
        // SAFETY: the object is in a heap, and this reference keeps it there.
        Ref::clone(&*unsafe { payer(self.0.cast()) })
    }

    pub fn downgrade(&self) -> Weak<T> {
        self.header().weak.fetch_add(1, Relaxed);
        Weak(self.0)
    }

    /// Has the reaper call [`Object::attend`], after everything that the caller has done so far.
    pub fn defer(&self) {
        if !self.header().deferred.swap(true, AcqRel) {
            // SAFETY: the flag and the reference keep the object out of any other queue.
            unsafe { reaper::push(ManuallyDrop::new(self.clone()).0.cast()) };
        }
    }

    pub(super) fn into_raw(self) -> *mut () {
        ManuallyDrop::new(self).0.as_ptr().cast()
    }

    /// # Safety
    /// The caller must own a reference that `into_raw` gave up, or else not drop the result.
    pub(super) unsafe fn from_raw(pointer: *mut ()) -> Self {
        // SAFETY: `into_raw` never returns null.
        Ref(unsafe { NonNull::new_unchecked(pointer.cast()) })
    }
}

/// # Safety
/// The object must be allocated, and stay so while the result is in use.
pub(super) unsafe fn payer(object: NonNull<Header>) -> ManuallyDrop<Ref<Budget>> {
    // SAFETY: the caller's promise.
    unsafe { heap::frame_of(object) }.owner()
}

#[cold]
unsafe fn discard(object: NonNull<Header>) {
    fence(Acquire);
    // SAFETY: the caller dropped the last reference, so the object is in no queue.
    unsafe {
        payer(object).garbage.fetch_add(1, Relaxed);
        reaper::push(object);
    }
}

unsafe fn reap<T: Object>(object: NonNull<Header>) {
    let counted = object.cast::<Counted<T>>();
    // SAFETY: the queue held either a reference, or an object that has none. No weak reference can
    // revive the latter, so it is ours alone.
    unsafe {
        if object.as_ref().strong.load(Relaxed) > 0 {
            let this = Ref(counted);
            this.header().deferred.swap(false, AcqRel);
            if T::attend(&this).is_err() {
                this.defer();
            }
            return;
        }
        let value = &mut *counted.as_ref().value.get();
        if value.dismantle().is_err() {
            return reaper::push(object);
        }
        ManuallyDrop::drop(value);
        payer(object).garbage.fetch_sub(1, Relaxed);
        drop(Weak(counted));
    }
}

impl<T: Object> Clone for Ref<T> {
    fn clone(&self) -> Self {
        self.header().strong.fetch_add(1, Relaxed);
        Ref(self.0)
    }
}

impl<T: Object> Deref for Ref<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the value lives, and is shared, while there is a reference.
        unsafe { &*self.0.as_ref().value.get() }
    }
}

impl<T: Object> PartialEq for Ref<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T: Object> Drop for Ref<T> {
    #[inline]
    fn drop(&mut self) {
        if self.header().strong.fetch_sub(1, Release) == 1 {
            // SAFETY: that was the last.
            unsafe { discard(self.0.cast()) };
        }
    }
}

impl<T: Object> Weak<T> {
    fn header(&self) -> &Header {
        // SAFETY: a weak reference keeps the place, and the header comes first.
        unsafe { self.0.cast().as_ref() }
    }

    pub fn upgrade(&self) -> Option<Ref<T>> {
        let one_more = |count| (count > 0).then(|| count + 1);
        self.header().strong.fetch_update(Acquire, Relaxed, one_more).ok().map(|_| Ref(self.0))
    }
}

impl<T: Object> Drop for Weak<T> {
    fn drop(&mut self) {
        if self.header().weak.fetch_sub(1, AcqRel) == 1 {
            // SAFETY: the value has been dropped, and nothing else points here.
            unsafe { heap::free(self.0) };
        }
    }
}
