//! One TCP connection, on smoltcp. Nothing outside this crate knows whose state machine it is.
//!
//! smoltcp looks through all of its sockets for each segment, so each [`Connection`] has a smoltcp of
//! its own, with one socket. Its owner finds it for a segment, keeps the backlog and the timers, and
//! calls [`Connection::transmit`] after anything else that it does with it.
//!
//! Times are monotonic nanoseconds. Checksums are neither made nor checked.

#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]

extern crate alloc;

mod connection;
mod device;
mod ledger;
mod segment;
mod storage;
mod strays;
mod watch;

pub use connection::{Connection, End, Mark, Next, Phase, Settings, UrgentByte};
pub use device::Link;
pub use segment::{Route, Segment};
pub use storage::{Buffer, Direction, Heap, Storage};
pub use strays::Strays;
pub use watch::KeepAlive;

#[cfg(test)]
mod tests;
