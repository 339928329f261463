//! Pseudoterminals. See pty(7) and termios(3).
//!
//! What is written to the [`Master`] is typed at the terminal, and programs use the *slave*. Between
//! the two lies the *line discipline*, which knows nothing of files or processes. The process table
//! knows which session each terminal controls.
//!
//! # Lock order
//! 1. the list of terminals, or else one terminal;
//! 2. any lock of the file system, the processes or the host's rings.

#![cfg_attr(target_os = "none", no_std)]
#![forbid(unsafe_code)]

extern crate alloc;

mod discipline;
mod ioctl;
mod master;
mod pty;
mod slave;

pub use master::Master;
pub use pty::{WindowSize, open};
