//! What all sockets have in common, and the system calls on them.

#![cfg_attr(target_os = "none", no_std)]
#![forbid(unsafe_code)]

extern crate alloc;

mod protocol;

use bulkhead_abi::network::Interface;
use bulkhead_base::Once;
pub use protocol::{Address, Common, Control, Envelope, Identity, Letter, Protocol, Shutdown};

/// `eth0`. It is never set in a compartment without a network.
pub static INTERFACE: Once<Interface> = Once::unset();
