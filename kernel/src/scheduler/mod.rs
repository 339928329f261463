//! Which thread runs where, and when. Each CPU has a run queue and timers of its own, and no tick:
//! the timer is set only when something is waiting for it.

mod cpu;
mod queue;
mod timers;

pub use cpu::run;
#[cfg(test)]
pub use queue::next;
pub use queue::{Standing, wake};
pub use timers::{add_timer, cancel_timer};
