//! Each CPU's queue of objects that wait to be ended or freed. The scheduler decides when it runs.

use core::ptr::{NonNull, null_mut};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::counted::{Header, payer};
use crate::arch::{self, Lock, PerCpu};

/// First in, first out, so that a large object does not hold up the rest.
struct Queue {
    first: *mut Header,
    last: *mut Header,
}

// SAFETY: every `Object` is `Send`.
unsafe impl Send for Queue {}

static QUEUES: PerCpu<(Lock<Queue>, AtomicUsize)> =
    arch::per_cpu!((Lock::new(Queue { first: null_mut(), last: null_mut() }), AtomicUsize::new(0)));

/// # Safety
/// The object must be in no queue, and stay allocated until its `reap` is called.
pub(super) unsafe fn push(object: NonNull<Header>) {
    let (queue, length) = QUEUES.mine();
    let mut queue = queue.lock();
    // SAFETY: the caller's promise, for this object and for those already queued.
    unsafe {
        object.as_ref().next.store(null_mut(), Relaxed);
        match queue.last.as_ref() {
            Some(last) => last.next.store(object.as_ptr(), Relaxed),
            None => queue.first = object.as_ptr(),
        }
    }
    queue.last = object.as_ptr();
    length.fetch_add(1, Relaxed);
}

fn pop() -> Option<NonNull<Header>> {
    let (queue, length) = QUEUES.mine();
    let mut queue = queue.lock();
    let object = NonNull::new(queue.first)?;
    // SAFETY: `push`'s caller promised that it is allocated.
    queue.first = unsafe { object.as_ref() }.next.load(Relaxed);
    if queue.first.is_null() {
        queue.last = null_mut();
    }
    length.fetch_sub(1, Relaxed);
    Some(object)
}

/// How many objects wait on this CPU.
#[inline]
pub fn backlog() -> usize {
    QUEUES.mine().1.load(Relaxed)
}

/// Does one batch of work, and charges its time to the object's Budget. False if there was none.
pub fn step() -> bool {
    let Some(object) = pop() else { return false };
    let start = arch::now();
    // SAFETY: the object was queued, and no longer is.
    let payer = unsafe {
        let payer = super::Ref::clone(&payer(object));
        (object.as_ref().reap)(object);
        payer
    };
    payer.bill(arch::now().saturating_sub(start));
    true
}
