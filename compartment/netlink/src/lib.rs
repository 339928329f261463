//! Netlink route sockets, which list the interfaces, addresses and routes. See rtnetlink(7).
//!
//! A request is answered while it is sent. Nothing that is listed ever changes, so a socket that joins
//! a group hears nothing from it.

#![cfg_attr(target_os = "none", no_std)]
#![forbid(unsafe_code)]

extern crate alloc;

mod format;
mod records;
mod requests;
mod socket;

use alloc::sync::Arc;

use bulkhead_base::{Errno, Result};
use bulkhead_socket::{Identity, Protocol};
use linux_raw_sys::net::{AF_NETLINK, SOCK_DGRAM, SOCK_RAW};
use linux_raw_sys::netlink::NETLINK_ROUTE;

pub fn open(kind: u32, protocol: u32) -> Result<Arc<dyn Protocol>> {
    if ![SOCK_RAW, SOCK_DGRAM].contains(&kind) {
        return Err(Errno::ESOCKTNOSUPPORT);
    }
    if protocol != NETLINK_ROUTE {
        return Err(Errno::EPROTONOSUPPORT);
    }
    Ok(Arc::new(socket::RouteSocket::new(Identity { family: AF_NETLINK, kind, protocol })))
}
