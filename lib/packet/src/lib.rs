//! Who a packet is from and for, and whether its sender may send it.
//!
//! The switch decides by this. The host's network process, which trusts nothing that the node says,
//! decides by it again.

#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]

extern crate alloc;

mod callers;
mod headers;
mod policy;

pub use callers::{Caller, Callers};
pub use headers::{Endpoint, HEADERS_SIZE, Headers, ICMP_V4, ICMP_V6, Ip, TCP, UDP};
pub use policy::{Place, Policy};
