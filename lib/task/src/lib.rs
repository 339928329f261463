//! The runtime of a native program: typed kernel calls, start-up and last words.
//!
//! Each kind of object has a type that owns its handle and closes it when dropped. Calls that can
//! change the caller's own memory are `unsafe`. [`Call`](bulkhead_abi::call::Call) describes them all.

#![no_std]

mod bucket;
mod budget;
mod clock;
mod domain;
mod handle;
mod heap;
mod ipc;
mod memory;
mod node;
mod raw;
mod roster;
mod sessions;
mod space;
mod start;
pub mod system;
pub mod thread;

pub use bucket::Bucket;
pub use budget::Budget;
pub use bulkhead_abi::call::Error;
// Linked for its `memcpy` and `memset`.
use bulkhead_bytes as _;
pub use clock::nanoseconds;
pub use domain::Domain;
pub use handle::Capability;
pub use heap::Heap;
pub use ipc::{Endpoint, Gate, Port, Reply, Signal};
pub use memory::Memory;
pub use node::{Interrupt, Node};
pub use roster::Roster;
pub use sessions::session_entries;
pub use space::Space;
pub use start::{Grants, padded_name, write_backtrace};
pub use thread::Thread;

pub type Result<T> = core::result::Result<T, Error>;
