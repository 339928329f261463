//! Loom's atomics, with two things that they lack.
//!
//! `new` is `const`. Loom's atomic is then made at its first use, which must come before any spawn.
//!
//! Loom takes `SeqCst` on a load or a store for `AcqRel`, and honours it only on a fence. So here a
//! fence goes between a thread's `SeqCst` store and its next `SeqCst` load. If either is weaker,
//! there is none.

use std::cell::Cell;
use std::sync::OnceLock;

use loom::sync::atomic::{self, Ordering, Ordering::SeqCst};

loom::thread_local! {
    static HAS_STORED: Cell<bool> = Cell::new(false);
}

macro_rules! atomic {
    ($name:ident, $value:ty) => {
        pub struct $name($value, OnceLock<atomic::$name>);

        impl $name {
            pub const fn new(value: $value) -> Self {
                Self(value, OnceLock::new())
            }

            fn model(&self) -> &atomic::$name {
                self.1.get_or_init(|| atomic::$name::new(self.0))
            }

            pub fn load(&self, order: Ordering) -> $value {
                if order == SeqCst && HAS_STORED.with(Cell::take) {
                    atomic::fence(SeqCst);
                }
                self.model().load(order)
            }

            pub fn store(&self, value: $value, order: Ordering) {
                // Loom leaves a plain store unordered with a concurrent swap, as no CPU does.
                self.model().swap(value, order);
                HAS_STORED.with(|has| has.set(has.get() || order == SeqCst));
            }

            pub fn swap(&self, value: $value, order: Ordering) -> $value {
                self.model().swap(value, order)
            }

            pub fn compare_exchange(
                &self,
                old: $value,
                new: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                self.model().compare_exchange(old, new, success, failure)
            }
        }

        impl Default for $name {
            fn default() -> Self {
                let value = <$value>::default();
                Self(value, atomic::$name::new(value).into())
            }
        }
    };
}

atomic!(AtomicBool, bool);
atomic!(AtomicU32, u32);
