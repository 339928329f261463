//! All datagram sockets, and finding the one for a packet.

use alloc::vec::Vec;

use bulkhead_abi::network::MAX_PACKET;
use bulkhead_base::{Errno, Result};
use bulkhead_packet::{Endpoint, Headers, Ip, UDP};
use bulkhead_tcp::Link;
use slab::Slab;
use smoltcp::wire::{Ipv4Packet, UdpPacket};

use super::Kind;
use super::mailbox::{Mailbox, Message};
use crate::address::{is_any, is_loopback};
use crate::census::Visitor;
use crate::icmp::{self, Failure, Version};
use crate::ip_options::Marks;
use crate::ports::{Binding, Ports, Role};
use crate::wires::{Way, Wires};

const DNS_PORT: u16 = 53;

#[derive(Default)]
pub struct Mailboxes {
    all: Slab<Mailbox>,
    udp: Ports,
    ping: Ports,
    raw: Vec<usize>,
    held_up: Vec<usize>,
}

fn label(way: Way, headers: &Headers, packet: &[u8]) -> Message {
    let (from, to) = (headers.source, headers.destination.ip);
    Message { from, to, way, marks: Marks::of(packet), arrival: 0, bytes: Vec::new() }
}

/// An echo's identifier stands for a port.
fn echoer(ip: Ip, message: &[u8]) -> Endpoint {
    Endpoint { ip, port: u16::from_be_bytes([message[4], message[5]]) }
}

impl Mailboxes {
    pub(super) fn next_number(&self) -> usize {
        self.all.vacant_key()
    }

    pub(super) fn add(&mut self, mailbox: Mailbox) {
        if mailbox.socket.kind == Kind::Raw {
            self.raw.push(self.next_number());
        }
        self.all.insert(mailbox);
    }

    #[inline]
    pub(super) fn get(&mut self, number: usize) -> &mut Mailbox {
        &mut self.all[number]
    }

    pub(super) fn remove(&mut self, number: usize) {
        let mailbox = self.all.remove(number);
        if let Some(ports) = self.ports(mailbox.socket.kind) {
            ports.unbind(mailbox.local.port, number);
        }
        for list in [&mut self.raw, &mut self.held_up] {
            list.retain(|&other| other != number);
        }
    }

    pub fn list(&self, kind: u32, visit: Visitor) -> Result<()> {
        let all = self.all.iter().map(|(_, mailbox)| mailbox);
        all.filter(|mailbox| mailbox.local.port != 0 || mailbox.socket.kind == Kind::Raw)
            .filter(|mailbox| mailbox.socket.common.identity.kind == kind)
            .try_for_each(|mailbox| visit(mailbox.summary()))
    }

    fn ports(&mut self, kind: Kind) -> Option<&mut Ports> {
        match kind {
            Kind::Udp => Some(&mut self.udp),
            Kind::Ping => Some(&mut self.ping),
            Kind::Raw => None,
        }
    }

    pub(super) fn bind(&mut self, number: usize, local: Endpoint, user: u32) -> Result<()> {
        let mailbox = &self.all[number];
        mailbox.options.check_local(mailbox.socket.family(), local.ip)?;
        if mailbox.local.port != 0 {
            return Err(Errno::EINVAL);
        }
        self.place(number, local, user).map(|()| self.all[number].asked_for = local)
    }

    /// For a socket that has no port.
    pub(super) fn place(
        &mut self,
        number: usize,
        Endpoint { ip, port }: Endpoint,
        user: u32,
    ) -> Result<()> {
        let Mailbox { socket, options, .. } = &self.all[number];
        let binding =
            Binding::new(number, ip, Role::Receiving, &socket.common, options.is_v6_only, user);
        let port = self.ports(socket.kind).map_or(Ok(0), |ports| ports.bind(port, binding))?;
        self.all[number].local = Endpoint { ip, port };
        Ok(())
    }

    pub(super) fn connect(
        &mut self,
        number: usize,
        peer: Option<Endpoint>,
        user: u32,
        wires: &mut Wires,
    ) -> Result<()> {
        let mailbox = &self.all[number];
        let (kind, mut local) = (mailbox.socket.kind, mailbox.asked_for);
        let peer = match peer {
            Some(peer) => {
                let path = mailbox
                    .check_destination(peer.ip)
                    .and_then(|()| wires.path(local.ip, peer.ip))?;
                if mailbox.local.port == 0 {
                    self.place(number, local, user)?;
                }
                local = Endpoint { ip: path.from, port: self.all[number].local.port };
                Some(Endpoint { ip: path.to, ..peer })
            }
            None => None,
        };
        let old_port = self.all[number].local.port;
        match self.ports(kind) {
            Some(ports) if local.port == 0 => ports.unbind(old_port, number),
            Some(ports) => ports.narrow(local, number, peer.filter(|_| kind == Kind::Udp)),
            None => {}
        }
        let mailbox = &mut self.all[number];
        (mailbox.local, mailbox.peer) = (local, peer);
        Ok(())
    }

    #[cold]
    pub(super) fn hold_up(&mut self, number: usize) {
        let mailbox = &mut self.all[number];
        if !core::mem::replace(&mut mailbox.is_held_up, true) {
            mailbox.update_events();
            self.held_up.push(number);
        }
    }

    /// Wakes the senders that found the ring full, if it no longer is.
    #[inline]
    pub fn resume(&mut self, wires: &mut Wires) {
        if !self.held_up.is_empty()
            && wires.get(Way::Ethernet).is_some_and(|wire| wire.has_room(MAX_PACKET))
        {
            self.release_senders();
        }
    }

    fn release_senders(&mut self) {
        for number in self.held_up.drain(..) {
            let mailbox = &mut self.all[number];
            mailbox.is_held_up = false;
            mailbox.update_events();
            mailbox.socket.common.writable.wake_all();
        }
    }

    /// For a clone.
    pub fn renew(&mut self, readdress: &impl Fn(&mut Ip)) {
        self.udp.readdress(readdress);
        self.ping.readdress(readdress);
        for (_, mailbox) in &mut self.all {
            readdress(&mut mailbox.local.ip);
            readdress(&mut mailbox.asked_for.ip);
        }
        self.release_senders();
    }

    #[inline]
    pub fn deliver_udp(&mut self, wires: &mut Wires, way: Way, headers: &Headers, packet: &[u8]) {
        let Ok(udp) = UdpPacket::new_checked(&packet[headers.transport..]) else { return };
        if let Some(number) = self.udp.find(headers.destination, headers.source) {
            return self.all[number].put(label(way, headers, packet), udp.payload());
        }
        // A resolver that is told of no server tries this one.
        if is_loopback(headers.destination.ip) && headers.destination.port == DNS_PORT {
            wires.note_missed_network();
        }
        if let Some(wire) = wires.get(way) {
            icmp::answer_no_port(wire, headers, packet);
        }
    }

    pub fn deliver_icmp(&mut self, way: Way, headers: &Headers, packet: &[u8]) {
        let (message, from, to) =
            (&packet[headers.transport..], headers.source, headers.destination.ip);
        if headers.detail == Version::of(to).echo_reply
            && let Some(number) = self.ping.find(echoer(to, message), from)
        {
            self.all[number].put(label(way, headers, packet), message);
        }
        for &number in &self.raw {
            let mailbox = &mut self.all[number];
            let is_for_it = mailbox.local.ip.is_v4() == to.is_v4()
                && (is_any(mailbox.local.ip) || mailbox.local.ip == to)
                && mailbox.peer.is_none_or(|peer| peer.ip == from.ip);
            match to.is_v4() {
                _ if !is_for_it || !mailbox.wants(headers.detail) => {}
                false => mailbox.put(label(way, headers, packet), message),
                // Only IPv4 hands over the header too.
                true => {
                    let mut whole = Vec::new();
                    if whole.try_reserve_exact(packet.len()).is_ok() {
                        whole.extend_from_slice(packet);
                        Ipv4Packet::new_unchecked(&mut whole).fill_checksum();
                        mailbox.put(label(way, headers, packet), &whole);
                    }
                }
            }
        }
    }

    /// `headers` and `start` are those of the packet that failed, the latter from its own header on.
    pub fn report(&mut self, headers: &Headers, start: &[u8], failure: Failure) {
        let (from, to) = (headers.source, headers.destination);
        let (number, start) = match headers.protocol {
            UDP => (self.udp.find(from, to), &start[icmp::HEADER_SIZE..]),
            _ => (self.ping.find(echoer(from.ip, start), to), start),
        };
        number.inspect(|&number| self.all[number].fail(failure, to, start));
    }
}
