//! All of this crate's unsafe code: the ways in and out of the personality, its stacks, and the
//! registers that stay in the CPU meanwhile.

mod entry;
mod registers;
mod stacks;
mod worker;

pub use entry::{Running, kick, start};
pub use registers::{Segment, VectorState};
pub use worker::start_worker;
