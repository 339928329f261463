//! Linux's native asynchronous I/O. See io_setup(2) and io_submit(2).
//!
//! A read, a write or a sync is over before `io_submit` returns, as it is on Linux for any file that
//! has a cache. Only a poll stays in flight. Results go to a ring that the program maps.
//!
//! # Lock order
//! 1. an address space's list of contexts, or else a context's polls;
//! 2. any lock of the file system;
//! 3. a poll's timer, or a ring.

#![cfg_attr(target_os = "none", no_std)]
#![forbid(unsafe_code)]

extern crate alloc;

mod calls;
mod context;
mod poll;
mod request;
mod ring;

pub use calls::*;
pub use context::{MAX_REQUESTS, requests};
