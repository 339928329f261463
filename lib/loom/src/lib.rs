//! The parts of `core` that the rings and the locks use, with loom's atomics in place of the real.

#![cfg(loom)]
#![forbid(unsafe_code)]

mod atomic;

pub use std::{cell, marker, ops};

pub mod sync {
    pub mod atomic {
        pub use loom::sync::atomic::{Ordering, fence};

        pub use crate::atomic::{AtomicBool, AtomicU32};
    }
}
