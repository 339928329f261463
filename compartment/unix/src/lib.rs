//! Unix sockets. See unix(7).
//!
//! A message lies in its receiver's inbox, and counts against its sender's buffer until it is read.
//! Sockets hold each other freely, since closing one makes it let go of all others.
//!
//! # Lock order
//! 1. the names, which are held to bind, listen or connect;
//! 2. the files in flight;
//! 3. one socket's state;
//! 4. the list of all sockets.
//!
//! Dropping a message may close the files in it, and so may looking up a path in `/proc`. None of these
//! is held meanwhile.

#![cfg_attr(target_os = "none", no_std)]
#![forbid(unsafe_code)]

extern crate alloc;

mod census;
mod connection;
mod flight;
mod message;
mod names;
mod receive;
mod send;
mod socket;
mod urgent;

use alloc::sync::Arc;

use bulkhead_base::{Errno, Result};
use bulkhead_socket::{Common, Identity, Protocol};
use bulkhead_vfs::Caller;
use linux_raw_sys::net::{AF_UNIX, SOCK_DGRAM, SOCK_RAW, SOCK_SEQPACKET, SOCK_STREAM};

pub use crate::census::{Summary, list};
pub use crate::names::Name;
use crate::socket::{Party, State, UnixSocket};

/// Linux's `wmem_default` and `rmem_default`.
pub const BUFFER_SIZE: u32 = 212_992;

pub fn open(kind: u32, protocol: u32) -> Result<Arc<dyn Protocol>> {
    Ok(new(kind, protocol)?)
}

pub fn pair(caller: &Caller, kind: u32, protocol: u32) -> Result<[Arc<dyn Protocol>; 2]> {
    let (one, other) = (new(kind, protocol)?, new(kind, protocol)?);
    for (socket, peer) in [(&one, &other), (&other, &one)] {
        let mut state = socket.state.lock();
        (state.peer, state.party) = (Some(peer.clone()), Some(Party::of(caller)));
    }
    Ok([one, other])
}

fn new(kind: u32, protocol: u32) -> Result<Arc<UnixSocket>> {
    let kind = match kind {
        _ if ![0, AF_UNIX].contains(&protocol) => return Err(Errno::EPROTONOSUPPORT),
        SOCK_RAW => SOCK_DGRAM,
        SOCK_STREAM | SOCK_DGRAM | SOCK_SEQPACKET => kind,
        _ => return Err(Errno::ESOCKTNOSUPPORT),
    };
    let identity = Identity { family: AF_UNIX, kind, protocol: 0 };
    Ok(UnixSocket::new(Common::new(identity, BUFFER_SIZE, BUFFER_SIZE), State::default()))
}
