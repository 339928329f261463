//! The socket pair between QEMU and the network process.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair, sockopt};

/// Linux doubles this, after lowering it to `net.core.wmem_max`.
const BUFFER: usize = 512 << 10;

/// Each datagram is one Ethernet frame, so a process that dies leaves no half of one behind.
pub struct Link {
    /// For QEMU to inherit.
    pub node: OwnedFd,
    /// For [`Uplink::new`](crate::Uplink::new).
    pub host: OwnedFd,
}

impl Link {
    pub fn new() -> io::Result<Self> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let (node, host) = socketpair(AddressFamily::UNIX, SocketType::DGRAM, flags, None)?;
        sockopt::set_socket_send_buffer_size(&node, BUFFER)?;
        sockopt::set_socket_send_buffer_size(&host, BUFFER)?;
        Ok(Link { node, host })
    }

    /// The value of QEMU's `-netdev`, for a device with `netdev=uplink`.
    pub fn netdev(&self) -> String {
        format!("socket,id=uplink,fd={}", self.node.as_raw_fd())
    }
}
