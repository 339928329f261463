//! A published UDP port. One that is bound to all of the host's addresses must answer from the one
//! that was called, so each datagram's `IP_PKTINFO` or `IPV6_PKTINFO` goes back with its answers.

use std::io::{IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd};

use rustix::net::sockopt;

use crate::process::quota::Socket;

/// Holds a burst while the link is full.
const RECEIVE_BUFFER: usize = 1 << 20;

pub struct Door {
    pub socket: Socket,
    /// The member's.
    pub port: u16,
}

/// A `sockaddr` and a control message, as `recvmsg` gave them.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Caller {
    address: [u32; 7],
    address_length: u32,
    called: [u64; 5],
    called_length: usize,
}

impl Door {
    pub fn new(socket: Socket, port: u16) -> Self {
        let _ = sockopt::set_socket_recv_buffer_size(&socket, RECEIVE_BUFFER);
        let (number, on) = (socket.as_fd().as_raw_fd(), 1i32);
        let ask = |level, option| {
            // SAFETY: the value is an integer of the stated size.
            unsafe { libc::setsockopt(number, level, option, (&raw const on).cast(), 4) == 0 }
        };
        let _ = ask(libc::IPPROTO_IPV6, libc::IPV6_RECVPKTINFO)
            || ask(libc::IPPROTO_IP, libc::IP_PKTINFO);
        Door { socket, port }
    }

    pub fn receive(&self, buffer: &mut [u8]) -> Option<(usize, Caller)> {
        let mut caller = Caller::default();
        caller.address_length = size_of_val(&caller.address) as u32;
        caller.called_length = size_of_val(&caller.called);
        let mut part = IoSliceMut::new(buffer);
        let mut message = caller.message((&raw mut part).cast());
        // SAFETY: the message points into `caller` and `buffer`, with their lengths.
        let length = unsafe { libc::recvmsg(self.socket.as_fd().as_raw_fd(), &mut message, 0) };
        caller.address_length = message.msg_namelen;
        caller.called_length = message.msg_controllen as _;
        Some((length.try_into().ok()?, caller))
    }

    /// Like any datagram, it may be lost.
    pub fn send(&self, caller: &Caller, payload: &[u8]) {
        let (mut caller, mut part) = (*caller, IoSlice::new(payload));
        caller.leave_the_way_to_routing();
        let message = caller.message((&raw mut part).cast());
        // SAFETY: the message points into `caller` and `payload`, with their lengths.
        unsafe { libc::sendmsg(self.socket.as_fd().as_raw_fd(), &message, 0) };
    }
}

impl Caller {
    fn message(&mut self, part: *mut libc::iovec) -> libc::msghdr {
        // SAFETY: the structure is plain data.
        let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
        (message.msg_iov, message.msg_iovlen) = (part, 1);
        message.msg_name = self.address.as_mut_ptr().cast();
        message.msg_namelen = self.address_length;
        message.msg_control = self.called.as_mut_ptr().cast();
        message.msg_controllen = self.called_length as _;
        message
    }

    /// Clears the interface's index, since the way back may be another than the way in.
    fn leave_the_way_to_routing(&mut self) {
        let is_v4 = self.address_length as usize == size_of::<libc::sockaddr_in>();
        let at = size_of::<libc::cmsghdr>() + if is_v4 { 0 } else { size_of::<libc::in6_addr>() };
        zerocopy::IntoBytes::as_mut_bytes(&mut self.called)[at..at + 4].fill(0);
    }
}
