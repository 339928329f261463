//! The contents of `/proc`. See proc(5).
//!
//! A compartment sees only itself here: its own processes, its own memory, and nothing of the node.

#![cfg_attr(target_os = "none", no_std)]
#![forbid(unsafe_code)]

extern crate alloc;

mod cpus;
mod descriptors;
mod directory;
mod mappings;
mod network;
mod process;
mod status;
mod system;
mod text;

pub use system::Root;
