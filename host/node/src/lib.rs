//! The daemon that runs a node under QEMU, and the client through which commands reach it.
//!
//! The daemon is a router that checks what passes through it. It never waits for a client or for
//! the node: credit travels end to end, from the command that writes a stream out to the program
//! that produces it, so the daemon holds at most one window of each lane.

#![deny(unsafe_code)]

pub mod client;
pub mod daemon;
pub mod features;
pub mod handshake;
pub mod hardware;
pub mod home;
pub mod protocol;
pub mod qemu;
pub mod settings;
#[allow(unsafe_code)]
pub mod spawn;
pub mod state;
pub mod text;

pub use bulkhead_embed::BUILD;
