//! The contents of `/proc` and `/sys`. See proc(5) and sysfs(5).
//!
//! A compartment sees only itself here: its own processes, its own memory, and nothing of the node.

#![cfg_attr(target_os = "none", no_std)]
#![forbid(unsafe_code)]

extern crate alloc;

mod contents;
mod cpus;
mod descriptors;
mod directory;
mod ipc;
mod limits;
mod mappings;
mod memory;
mod namespaces;
mod network;
mod pager;
mod process;
mod program;
mod snapshot;
mod stat;
mod status;
mod sys;
mod sysctl;
mod system;
mod text;

pub use sys::system_files;
pub use system::Root;
