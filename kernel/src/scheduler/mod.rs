//! Which thread runs where, and when. Each CPU has a run queue and timers of its own, and no tick:
//! the timer is set only when something is waiting for it.

mod cpu;
mod queue;
mod timers;

#[cfg(target_os = "none")]
pub use cpu::run;
pub use queue::{Standing, wake};
pub use timers::{add_timer, cancel_timer};
#[cfg(test)]
pub use {
    cpu::{run_thread, take_interrupt},
    queue::{charge, next, requeue, review},
};
