//! What a member's connection is joined to.

use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{self, SendFlags, Shutdown, sockopt};

use super::dialogue::Dialogue;
use crate::process::quota::Socket;

pub enum Far {
    Host {
        socket: Socket,
        /// Linux reports a reset once. After that the socket merely seems to be at its end.
        was_reset: bool,
    },
    Resolver(Dialogue),
}

impl Far {
    pub fn host(socket: Socket, was_reset: bool) -> Self {
        Far::Host { socket, was_reset }
    }

    pub fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Errno> {
        match self {
            Far::Host { socket, was_reset } => match rustix::io::read(socket, buffer) {
                Ok(0) if *was_reset => Err(Errno::CONNRESET),
                other => other,
            },
            Far::Resolver(dialogue) => dialogue.read(buffer),
        }
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<usize, Errno> {
        match self {
            Far::Host { socket, was_reset } => net::send(socket, bytes, SendFlags::NOSIGNAL)
                .inspect_err(|&error| *was_reset |= error != Errno::AGAIN),
            Far::Resolver(dialogue) => dialogue.write(bytes),
        }
    }

    pub fn finish(&mut self) {
        match self {
            Far::Host { socket, .. } => _ = net::shutdown(socket, Shutdown::Write),
            Far::Resolver(dialogue) => dialogue.finish(),
        }
    }

    /// Whether the peer has acknowledged all that was written, so that a reset would lose nothing.
    pub fn has_delivered(&self) -> bool {
        let Far::Host { socket, .. } = self else { return true };
        let mut waiting: libc::c_int = 0;
        // SAFETY: the request writes one integer.
        unsafe { libc::ioctl(socket.as_fd().as_raw_fd(), libc::TIOCOUTQ, &raw mut waiting) };
        waiting == 0
    }

    pub fn reset_when_dropped(&self) {
        if let Far::Host { socket, .. } = self {
            let _ = sockopt::set_socket_linger(socket, Some(Duration::ZERO));
        }
    }
}
