//! Bulkhead's kernel. It knows nothing of Linux, files or networks.
//!
//! # One stack for each CPU
//! Each CPU runs [`scheduler::run`]: pick a thread, enter ring 3, handle the trap that comes back.
//! Interrupts are off meanwhile. A thread has no kernel stack, so a call that must wait, or that has
//! done enough for now, returns a [`Stop`] and is simply made again later. Hence every call checks
//! and allocates first, and acts last.
//!
//! # Memory
//! There is no global allocator: [`pages`] gives out nothing without a Budget. Dropping the last
//! reference to an object only queues it for the reaper, so it is cheap, and safe under any lock.
//!
//! # Lock order
//! 1. a Domain's `life`, then its `handles` (a template's before its clone's)
//! 2. a Budget's `members`; a Space's `family`
//! 3. a Space's `state` (an original's before its copy's)
//! 4. a Memory's `contents`
//! 5. a queue of waiters: a Domain's `sleepers`, a Port, an Inbox, a CPU's timers
//! 6. a Signal's `ticket`; a Thread's `envelope`, then its `state`
//! 7. a Budget's seats, or a run queue
//! 8. a Budget's heap, or the host's loan; then the reaper's queue or the free lists

#![cfg_attr(target_os = "none", no_std, no_main)]
// On the host the kernel is built for its tests, which never boot it.
#![cfg_attr(not(target_os = "none"), allow(dead_code))]
#![deny(unsafe_code)]

#[allow(unsafe_code)]
mod arch;
mod boot;
mod calls;
mod objects;
#[allow(unsafe_code)]
mod pages;
mod scheduler;
#[cfg(test)]
mod tests;
mod tree;

use bulkhead_kernel_abi::call::Error;

/// Why an operation has no value to return yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stop {
    Failed(Error),
    /// It has done a bounded amount of work, and goes on after a preemption point.
    Again,
    /// It goes on once another thread has got further, so let that one run.
    Busy,
    /// The thread has queued itself, and goes on when it is woken.
    Block,
    /// The thread is to end.
    Exit,
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Stop::Failed(error)
    }
}

type Result<T> = core::result::Result<T, Stop>;

fn require(condition: bool, otherwise: Error) -> Result<()> {
    if condition { Ok(()) } else { Err(otherwise.into()) }
}

/// How many items a long operation handles between preemption points.
const BATCH: usize = 64;

/// Calls `step` until it returns false, but stops after a [`BATCH`].
fn in_batches(mut step: impl FnMut() -> Result<bool>) -> Result<()> {
    for _ in 0..BATCH {
        if !step()? {
            return Ok(());
        }
    }
    Err(Stop::Again)
}

#[cfg(not(target_os = "none"))]
fn main() {
    panic!("the kernel runs only as a node");
}
