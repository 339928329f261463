//! The link to the node. A frame for which it has no room waits here.

use std::collections::VecDeque;
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use bulkhead_abi::network::{ADMIT, HOST_LINK_PREFIX, MAX_FRAME, MAX_PACKET, Rule};
use bulkhead_packet::{Endpoint, Ip, UDP};
use rustix::io::Errno;
use zerocopy::IntoBytes;

use super::wire::ethernet::{self, Mac};
use super::wire::{checksum, ip};

pub const OUR_MAC: Mac = {
    let [a, b, c, d] = HOST_LINK_PREFIX;
    [a, b, c, d, 0, 0]
};

/// Once this much has had to wait, not even the node is listened to until all of it has gone.
/// Otherwise the answers to one member's frames could keep the link full for ever.
const CHOKED: usize = 4 << 20;
/// What a frame counts for beyond its bytes, since a short one takes the node nearly as long.
const FRAME_COST: usize = 1 << 10;

pub struct Node {
    link: OwnedFd,
    frame: Box<[u8]>,
    waiting: VecDeque<Vec<u8>>,
    /// The cost of all that has waited since nothing did.
    backlog: usize,
}

impl Node {
    pub fn new(link: OwnedFd) -> Self {
        let frame = vec![0; MAX_FRAME].into();
        Node { link, frame, waiting: VecDeque::new(), backlog: 0 }
    }

    /// The length of the next frame, if there is one.
    pub fn receive(&self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        match rustix::io::read(&self.link, buffer) {
            Ok(length) => Ok(Some(length)),
            Err(Errno::AGAIN) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// While it is, what is bound for the node should stay in the host's sockets.
    pub fn is_full(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn is_choked(&self) -> bool {
        self.backlog >= CHOKED
    }

    /// A socket's first datagram of a turn may wait, or those that are woken early would starve it.
    pub fn takes_datagram(&self, is_first: bool) -> bool {
        if is_first { !self.is_choked() } else { !self.is_full() }
    }

    pub fn flush(&mut self) {
        while let Some(frame) = self.waiting.front()
            && rustix::io::write(&self.link, frame) != Err(Errno::AGAIN)
        {
            self.waiting.pop_front();
        }
        if self.waiting.is_empty() {
            self.backlog = 0;
        }
    }

    /// `fill` writes an IP packet, all but its checksums.
    pub fn deliver(&mut self, member: Ipv4Addr, length: usize, fill: impl FnOnce(&mut [u8])) {
        let packet = &mut self.frame[ethernet::HEADER..][..length];
        fill(packet);
        checksum::seal(packet);
        let kind = ethernet::kind_of(packet);
        self.transmit(ethernet::mac_of(member), kind, length);
    }

    /// Drops what is too long for an IP packet.
    pub fn compose(&mut self, member: Ipv4Addr, [from, to]: [Ip; 2], protocol: u8, body: &[&[u8]]) {
        if let Some(length) = ip::length(to, body) {
            self.deliver(member, length, |packet| ip::compose(packet, from, to, protocol, body));
        }
    }

    pub fn send_udp(&mut self, member: Ipv4Addr, from: Endpoint, to: Endpoint, payload: &[u8]) {
        let header = ip::udp_header(from.port, to.port, payload.len());
        self.compose(member, [from.ip, to.ip], UDP, &[&header, payload]);
    }

    pub fn admit(&mut self, member: Ipv4Addr, rules: &[Rule]) {
        self.send(ethernet::mac_of(member), ADMIT, rules.as_bytes());
    }

    pub fn send(&mut self, to: Mac, kind: u16, payload: &[u8]) {
        debug_assert!(payload.len() <= MAX_PACKET);
        self.frame[ethernet::HEADER..][..payload.len()].copy_from_slice(payload);
        self.transmit(to, kind, payload.len());
    }

    fn transmit(&mut self, to: Mac, kind: u16, length: usize) {
        let frame = &mut self.frame[..ethernet::HEADER + length];
        frame[..ethernet::HEADER].copy_from_slice(&ethernet::header(to, OUR_MAC, kind));
        if !self.waiting.is_empty() || rustix::io::write(&self.link, frame) == Err(Errno::AGAIN) {
            self.backlog += FRAME_COST + frame.len();
            self.waiting.push_back(frame.to_vec());
        }
    }
}

impl AsFd for Node {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.link.as_fd()
    }
}
