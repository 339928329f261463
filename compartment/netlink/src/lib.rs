//! Netlink sockets, which list the interfaces, addresses and routes, or the other sockets. See
//! rtnetlink(7) and sock_diag(7).
//!
//! A request is answered while it is sent. Nothing that is listed ever changes, so a socket that joins
//! a group hears nothing from it.

#![cfg_attr(target_os = "none", no_std)]
#![forbid(unsafe_code)]

extern crate alloc;

mod diagnosis;
mod format;
mod records;
mod requests;
mod socket;

use alloc::sync::Arc;

use bulkhead_base::{Errno, Result};
use bulkhead_socket::{Identity, Protocol, Socket};
use bulkhead_vfs::OpenFile;
use linux_raw_sys::net::{AF_NETLINK, SOCK_DGRAM, SOCK_RAW};
use linux_raw_sys::netlink::{NETLINK_ROUTE, NETLINK_SOCK_DIAG};

pub fn open(kind: u32, protocol: u32) -> Result<Arc<dyn Protocol>> {
    if ![SOCK_RAW, SOCK_DGRAM].contains(&kind) {
        return Err(Errno::ESOCKTNOSUPPORT);
    }
    if ![NETLINK_ROUTE, NETLINK_SOCK_DIAG].contains(&protocol) {
        return Err(Errno::EPROTONOSUPPORT);
    }
    Ok(Arc::new(socket::NetlinkSocket::new(Identity { family: AF_NETLINK, kind, protocol })))
}

fn socket_of(file: &OpenFile) -> Result<&socket::NetlinkSocket> {
    Socket::of(file)?.protocol_as().ok_or(Errno::EINVAL)
}

pub fn check_socket(file: &OpenFile) -> Result<()> {
    socket_of(file).map(drop)
}

/// Leaves a message from the kernel that no request asked for.
pub fn deliver(file: &OpenFile, message: &[u8]) {
    socket_of(file).into_iter().for_each(|socket| socket.deliver(message));
}
