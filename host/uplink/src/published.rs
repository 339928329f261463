//! Host ports that lead to a member.

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};
use serde::{Deserialize, Serialize};

const BACKLOG: i32 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Protocol {
    Tcp,
    Udp,
}

/// A bound host socket, and the member's port that it leads to.
#[derive(Debug)]
pub struct Published {
    pub(crate) socket: OwnedFd,
    pub(crate) protocol: Protocol,
    pub(crate) port: u16,
}

impl Published {
    /// Takes `host` at once, so that a port in use is an error here. An IPv6 address, even `::`,
    /// takes IPv6 alone.
    pub fn bind(protocol: Protocol, host: SocketAddr, port: u16) -> io::Result<Self> {
        let family = if host.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let kind = if protocol == Protocol::Tcp { SocketType::STREAM } else { SocketType::DGRAM };
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = net::socket_with(family, kind, flags, None)?;
        if host.is_ipv6() {
            sockopt::set_ipv6_v6only(&socket, true)?;
        }
        // For UDP this would let two sockets share the port.
        sockopt::set_socket_reuseaddr(&socket, protocol == Protocol::Tcp)?;
        net::bind(&socket, &host)?;
        if protocol == Protocol::Tcp {
            net::listen(&socket, BACKLOG)?;
        }
        Ok(Published { socket, protocol, port })
    }

    /// Has the port that Linux chose, if [`bind`](Self::bind) was given zero.
    pub fn host_address(&self) -> io::Result<SocketAddr> {
        Ok(net::getsockname(&self.socket)?.try_into()?)
    }
}
