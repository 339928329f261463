//! Which thread runs where, and when. Each CPU has a run queue and timers of its own, and an idle one
//! has no tick.

mod cpu;
mod queue;
mod share;
mod timers;

#[cfg(target_os = "none")]
pub use cpu::run;
pub use queue::{Standing, charge, wake};
pub use share::Share;
pub use timers::{add_timer, cancel_timer};
#[cfg(test)]
pub use {
    cpu::{run_thread, take_interrupt},
    queue::{next, requeue, review, start_slice, suspend},
};

/// How often a CPU that has a choice of threads looks at them.
const SLICE: u64 = 2_000_000;
/// How far ahead of another a thread gets before it is preempted.
const LEAD: u64 = 500_000;
/// How often a CPU with one thread looks at the other CPUs.
const TICK: u64 = 4 * SLICE;
/// A thread that seems to have run for longer than this at once has had its CPU stopped by the host.
const LONGEST_RUN: u64 = 2 * TICK;
