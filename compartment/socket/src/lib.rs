//! What all sockets have in common, and the system calls on them.
//!
//! A family implements [`Protocol`], which never sleeps. The [`Socket`] around it is the open file:
//! it waits, keeps time and holds the options that every socket has.

#![cfg_attr(target_os = "none", no_std)]
#![forbid(unsafe_code)]

extern crate alloc;

mod arguments;
pub mod calls;
mod common;
mod control;
mod file;
mod ioctl;
pub mod links;
mod options;
mod protocol;
mod waiting;

pub use arguments::{Family, SocketType};
use bulkhead_abi::network::Interface;
use bulkhead_base::Once;
pub use common::Common;
pub use file::{Socket, install, install_pair, open_count};
pub use links::{ETHERNET_TRAFFIC, LOOPBACK_TRAFFIC};
pub use protocol::{Address, Control, Envelope, Identity, Letter, Protocol, Shutdown, Status};

/// `eth0`. It is never set in a compartment without a network.
pub static INTERFACE: Once<Interface> = Once::unset();

/// Linux's `somaxconn`.
pub const LONGEST_BACKLOG: u32 = 4096;
/// Linux's `wmem_max` and `rmem_max`.
pub const LARGEST_BUFFER: u32 = 4 << 20;
