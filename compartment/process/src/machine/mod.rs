//! All of this crate's unsafe code: the ways in and out of the personality, its stacks, and the
//! registers that stay in the CPU meanwhile.

mod affiliation;
mod entry;
mod registers;
mod stacks;
mod worker;

pub use affiliation::{become_pod, working_for};
pub use entry::{Running, TRAP_FLAG, current_asker, kick, start};
pub use registers::{SavedVectors, Segment, VectorState};
pub use worker::start_worker;
