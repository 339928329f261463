//! Every interleaving of the real rings and locks, and every value that a load may see.
//!
//! A lost wake-up shows as a deadlock, and a missing order as a race on one of loom's cells.

#![cfg(loom)]

// The locks are included as they are, and find loom's atomics under this name.
extern crate bulkhead_loom as core;

mod byte_ring;
mod doorbell;
mod locks;
#[path = "../../../../compartment/base/src/lock.rs"]
#[allow(dead_code)]
mod mutex;
mod packet_ring;
mod platform;
#[path = "../../../../kernel/src/arch/lock.rs"]
#[allow(dead_code)]
mod spin_lock;

use platform::{Viewers, relax};

fn explore(preemptions: Option<usize>, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    (builder.preemption_bound, builder.max_branches) = (preemptions, 100_000);
    builder.check(model);
}
