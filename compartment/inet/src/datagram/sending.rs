//! From a program's message to a packet, which is written straight into the ring.

use core::net::Ipv4Addr;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Result};
use bulkhead_packet::{Endpoint, Ip};
use bulkhead_socket::Letter;
use bulkhead_vfs::{Caller, Source};
use linux_raw_sys::net::{AF_INET, MSG_MORE};
use smoltcp::wire::{UDP_HEADER_LEN, UdpPacket};

use super::mailbox::Mailbox;
use super::{Datagrams, Kind, control};
use crate::address;
use crate::icmp::{self, Version};
use crate::ip_options::{Marks, header_size, write_header};
use crate::stack::Stack;
use crate::wires::Path;

/// IPv4 counts its header in this, and IPv6 does not.
const LONGEST: usize = u16::MAX as usize;

/// All of a message but its bytes.
#[derive(Clone, Copy)]
pub(super) struct Label {
    path: Path,
    ports: [u16; 2],
    marks: Marks,
    /// The most bytes that it may have.
    pub longest: usize,
}

impl Mailbox {
    #[inline]
    pub(super) fn check_destination(&self, ip: Ip) -> Result<()> {
        if ip == Ip::v4(Ipv4Addr::BROADCAST) && !self.socket.common.broadcast.load(Relaxed) {
            return Err(Errno::EACCES);
        }
        // Each version has an ICMP of its own.
        if self.socket.kind != Kind::Udp && ip.is_v4() != (self.socket.family() == AF_INET) {
            return Err(Errno::EINVAL);
        }
        self.options.check_remote(ip)
    }
}

impl Datagrams {
    /// A socket of IPv6's family takes IPv4's kind of address too.
    #[inline]
    pub(super) fn destination(&self, address: &[u8]) -> Result<Endpoint> {
        let is_v4 = address::family_of(address)? == AF_INET;
        address::parse(if is_v4 { AF_INET } else { self.family() }, address)
    }

    #[inline]
    pub(super) fn post(
        &self,
        stack: &mut Stack,
        caller: &Caller,
        source: &mut Source,
        letter: &Letter,
    ) -> Result<()> {
        let mailbox = stack.mailboxes.get(self.number);
        let has_more =
            self.kind == Kind::Udp && (letter.flags & MSG_MORE != 0 || mailbox.is_corked);
        let draft = mailbox.draft.take();
        let label = match &draft {
            Some(draft) => draft.label,
            None => self.label(stack, caller, letter, source.remaining())?,
        };
        if has_more || draft.is_some() {
            return self.extend_draft(stack, label, draft, source, has_more);
        }
        self.emit(stack, &label, &[], source)
    }

    fn own_header(&self) -> usize {
        if self.kind == Kind::Udp { UDP_HEADER_LEN } else { 0 }
    }

    /// Checks a message of that length, and gives the socket a port if it needs one.
    #[inline]
    fn label(
        &self,
        stack: &mut Stack,
        caller: &Caller,
        letter: &Letter,
        length: usize,
    ) -> Result<Label> {
        let mailbox = stack.mailboxes.get(self.number);
        let to = match letter.to {
            Some(address) => self.destination(address)?,
            None => mailbox.peer.ok_or(Errno::EDESTADDRREQ)?,
        };
        let headers = header_size(to.ip) + self.own_header();
        let mut longest = LONGEST - if to.ip.is_v4() { headers } else { self.own_header() };
        if length > longest {
            return Err(Errno::EMSGSIZE);
        }
        if if self.kind == Kind::Udp { to.port == 0 } else { length < icmp::HEADER_SIZE } {
            return Err(Errno::EINVAL);
        }
        mailbox.check_destination(to.ip)?;
        self.common.check()?;
        if mailbox.shut.write {
            return Err(Errno::EPIPE);
        }
        let (mut local, options) = (mailbox.local, mailbox.options.towards(to.ip));
        let (mut marks, forbids_fragments) = (options.marks, options.forbids_fragments());
        if local.port == 0 && self.kind != Kind::Raw {
            stack.mailboxes.place(self.number, local, caller.credentials.user.effective)?;
            local = stack.mailboxes.get(self.number).local;
        }
        if !letter.control.is_empty() {
            control::obey(letter.control, &mut local.ip, &mut marks)?;
        }
        let path = stack.wires.path(local.ip, to.ip)?;
        if forbids_fragments {
            longest = longest.min(path.way.mtu() as usize - headers);
        }
        let label = Label { path, ports: [local.port, to.port], marks, longest };
        if length > longest { Err(Errno::EMSGSIZE) } else { Ok(label) }
    }

    /// Sends `start` and the source as one message. After `EAGAIN` it has taken nothing.
    pub(super) fn emit(
        &self,
        stack: &mut Stack,
        &Label { path, ports, marks, .. }: &Label,
        start: &[u8],
        source: &mut Source,
    ) -> Result<()> {
        let before_source = self.own_header() + start.len();
        let size = header_size(path.to) + before_source + source.remaining();
        let sent = stack.wires.open(path.way)?.try_send(size, |packet| {
            let (ends, protocol) = ([path.from, path.to], self.common.identity.protocol as u8);
            let message = write_header(packet, ends, protocol, marks);
            if !start.is_empty() {
                message[self.own_header()..before_source].copy_from_slice(start);
            }
            source.take(&mut message[before_source..])?;
            if source.remaining() > 0 {
                return Err(Errno::EFAULT);
            }
            self.seal(message, ends, ports)
        });
        sent.unwrap_or_else(|| {
            stack.mailboxes.hold_up(self.number);
            Err(Errno::EAGAIN)
        })
    }

    /// Fills in what the program leaves to the protocol.
    #[inline]
    fn seal(&self, message: &mut [u8], ends: [Ip; 2], [from, to]: [u16; 2]) -> Result<()> {
        match self.kind {
            Kind::Udp => {
                let (length, mut udp) = (message.len() as u16, UdpPacket::new_unchecked(message));
                udp.set_src_port(from);
                udp.set_dst_port(to);
                udp.set_len(length);
                udp.set_checksum(0);
            }
            Kind::Ping if message[..2] != [Version::of(ends[1]).echo_request, 0] => {
                return Err(Errno::EINVAL);
            }
            Kind::Ping => {
                message[4..6].copy_from_slice(&from.to_be_bytes());
                icmp::fill_checksum(message, ends);
            }
            Kind::Raw if ends[1].is_v4() => {}
            Kind::Raw => icmp::fill_checksum(message, ends),
        }
        Ok(())
    }
}
