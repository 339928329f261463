//! Volumes on the host: the [`Store`] that keeps their files, and the [`Device`] that shows files to
//! a node.
//!
//! Every call blocks. Any number of processes may use one home folder at once, with or without a node.

#![forbid(unsafe_code)]

mod device;
mod error;
mod export;
mod file_disk;
mod store;

pub use device::{Device, Durability, Slot};
pub use error::Error;
pub use store::{DEFAULT_BANDWIDTH, DEFAULT_SIZE, MAX_SIZE, Store, Volume};
