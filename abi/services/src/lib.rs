//! What both sides of each boundary agree on. Layouts and numbers only, no logic.
//!
//! The host binary carries the node inside it, so these are never mixed across versions and none
//! of them is a stored format.

#![no_std]
#![forbid(unsafe_code)]

#[macro_use]
extern crate bulkhead_kernel_abi;

pub mod channel;
pub mod control;
pub mod features;
pub mod fuse;
pub mod launch;
pub mod network;
pub mod storage;
pub mod tasks;

pub use bulkhead_kernel_abi::{boot, call, layout};
