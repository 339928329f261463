//! A static that is set while the compartment starts. A clone may set it again.

use alloc::boxed::Box;
use core::marker::PhantomData;
use core::ops::Deref;
use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};

pub struct Once<T: 'static>(AtomicPtr<T>, PhantomData<&'static T>);

impl<T> Once<T> {
    pub const fn unset() -> Self {
        Self(AtomicPtr::new(null_mut()), PhantomData)
    }

    pub fn set(&self, value: T) {
        self.0.store(Box::leak(Box::new(value)), Release);
    }

    #[inline]
    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: the pointer is null, or to a value that is never freed or changed.
        unsafe { self.0.load(Acquire).as_ref() }
    }
}

impl<T> Deref for Once<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.get().expect("set at start-up")
    }
}
