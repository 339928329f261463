//! TCP, UDP and ping over IPv4 and IPv6, on loopback and on the compartment's port of the switch.
//!
//! The stack is made when it is first needed, and has one lock. A call does its own sending, and
//! before it lets go it delivers all that it has put on loopback. Packets from the switch, and
//! timers, are the event thread's.
//!
//! # Lock order
//! The stack; then one of the spare buffers, a socket's error or a wait queue.

#![cfg_attr(target_os = "none", no_std)]
#![deny(unsafe_code)]

extern crate alloc;

mod address;
mod allowance;
mod census;
mod datagram;
mod ending;
mod icmp;
mod ip_options;
mod ports;
mod renewal;
mod stack;
mod tcp;
#[allow(unsafe_code)]
mod wire;
mod wires;

use alloc::sync::Arc;

use bulkhead_base::{Errno, Result};
use bulkhead_packet::{ICMP_V4, ICMP_V6, TCP, UDP};
use bulkhead_socket::{Identity, Protocol};
use bulkhead_vfs::Caller;
pub use census::{Summary, list};
pub use ending::wind_down;
use linux_raw_sys::general::CAP_NET_RAW;
use linux_raw_sys::net::{AF_INET, SOCK_DGRAM, SOCK_RAW, SOCK_STREAM};
pub use ports::EPHEMERAL_PORTS;
pub use renewal::{Held, hold};
pub use stack::{answer_doorbell, attend};
pub use wires::{NO_NETWORK_HOOK, PORT, Port};

use crate::datagram::Kind;

/// `family` is `AF_INET` or `AF_INET6`.
pub fn open(caller: &Caller, family: u32, kind: u32, protocol: u32) -> Result<Arc<dyn Protocol>> {
    let icmp = if family == AF_INET { ICMP_V4 } else { ICMP_V6 };
    let identity = |protocol: u8| Identity { family, kind, protocol: protocol.into() };
    match (kind, u8::try_from(protocol)) {
        (SOCK_STREAM, Ok(0 | TCP)) => tcp::open(identity(TCP)),
        (SOCK_DGRAM, Ok(0 | UDP)) => datagram::open(identity(UDP), Kind::Udp),
        (SOCK_DGRAM, Ok(number)) if number == icmp => datagram::open(identity(icmp), Kind::Ping),
        (SOCK_RAW, Ok(1..)) if !caller.credentials.is_capable(CAP_NET_RAW) => Err(Errno::EPERM),
        (SOCK_RAW, Ok(number)) if number == icmp => datagram::open(identity(icmp), Kind::Raw),
        // GAP: there are no raw sockets for other protocols.
        (SOCK_STREAM | SOCK_DGRAM | SOCK_RAW, _) => Err(Errno::EPROTONOSUPPORT),
        _ => Err(Errno::ESOCKTNOSUPPORT),
    }
}
