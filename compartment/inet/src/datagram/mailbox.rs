//! One socket's state: the messages and errors that wait for it.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Result};
use bulkhead_packet::{Endpoint, Ip};
use bulkhead_socket::{Envelope, Shutdown, Status};
use bulkhead_vfs::{Events, Sink};
use linux_raw_sys::net::*;

use super::corking::{Draft, UDP_CORK};
use super::{Datagrams, Kind, control};
use crate::census::Summary;
use crate::icmp::Failure;
use crate::ip_options::{IpOptions, Marks, answer};
use crate::wires::{Way, is_ours};
use crate::{address, allowance};

/// From <linux/icmp.h> and <linux/icmpv6.h>.
const FILTER: u32 = 1;
const MAX_FAILURES: usize = 16;

pub struct Message {
    pub from: Endpoint,
    pub to: Ip,
    pub way: Way,
    pub marks: Marks,
    pub arrival: u64,
    pub bytes: Vec<u8>,
}

pub struct Mailbox {
    pub(super) socket: Arc<Datagrams>,
    /// Its port is zero until it is bound.
    pub local: Endpoint,
    /// What the program named, and what `local` goes back to when a connection is undone.
    pub asked_for: Endpoint,
    pub peer: Option<Endpoint>,
    pub options: IpOptions,
    pub shut: Shutdown,
    /// Its last message found the ring full.
    pub is_held_up: bool,
    pub is_corked: bool,
    pub(super) draft: Option<Box<Draft>>,
    /// One bit for each type of ICMP message that a raw socket does not want.
    filter: [u8; 32],
    messages: VecDeque<Message>,
    size: usize,
    /// Each with where the message was going, and its start.
    failures: VecDeque<(Failure, Endpoint, Vec<u8>)>,
}

impl Mailbox {
    pub const AT_FIRST: Events = Events::WRITABLE.union(Events::WRBAND);

    pub(super) fn new(socket: Arc<Datagrams>) -> Self {
        let local = address::unbound(socket.family());
        Mailbox {
            socket,
            local,
            asked_for: local,
            peer: None,
            options: IpOptions::default(),
            shut: Shutdown { read: false, write: false },
            is_held_up: false,
            is_corked: false,
            draft: None,
            filter: [0; _],
            messages: VecDeque::new(),
            size: 0,
            failures: VecDeque::new(),
        }
    }

    #[inline]
    pub fn update_events(&self) {
        let mut events = if self.is_held_up { Events::empty() } else { Self::AT_FIRST };
        events.set(Events::READABLE, !self.messages.is_empty() || self.shut.read);
        events.set(Events::RDHUP, self.shut.read);
        events.set(Events::HUP, self.shut.read && self.shut.write);
        events.set(Events::ERR, !self.failures.is_empty());
        self.socket.events.store(events.bits(), Relaxed);
    }

    /// Linux shuts even a socket that has no peer, and then fails.
    pub fn shut(&mut self, how: Shutdown) -> Result<()> {
        self.shut =
            Shutdown { read: self.shut.read || how.read, write: self.shut.write || how.write };
        self.update_events();
        self.socket.common.readable.wake_all();
        self.socket.common.writable.wake_all();
        self.peer.map(drop).ok_or(Errno::ENOTCONN)
    }

    pub fn wants(&self, icmp_type: u8) -> bool {
        self.filter[usize::from(icmp_type / 8)] >> (icmp_type % 8) & 1 == 0
    }

    /// `label` is the message but for its bytes. It is dropped if there is no room.
    #[inline]
    pub fn put(&mut self, mut label: Message, bytes: &[u8]) {
        let (common, size) = (&self.socket.common, size_of::<Message>() + bytes.len());
        if self.size >= common.receive_buffer.load(Relaxed) as usize
            || allowance::claim(size).is_err()
            || self.messages.try_reserve(1).and(label.bytes.try_reserve_exact(bytes.len())).is_err()
        {
            return;
        }
        label.bytes.extend_from_slice(bytes);
        label.arrival = common.arrival();
        self.messages.push_back(label);
        self.size += size;
        self.update_events();
        common.readable.wake_all();
    }

    pub fn summary(&self) -> Summary {
        let status = if self.peer.is_some() { Status::Established } else { Status::Close };
        let unsent = self.draft.as_ref().map_or(0, |draft| draft.bytes.len());
        Summary::new(&self.socket.common, status, (self.local, self.peer), [self.size, unsent])
    }

    pub fn next_length(&self) -> usize {
        self.messages.front().map_or(0, |message| message.bytes.len())
    }

    #[inline]
    pub fn take(&mut self, sink: &mut Sink, envelope: &mut Envelope) -> Result<()> {
        let Some(message) = self.messages.front() else {
            return if self.shut.read { Ok(()) } else { Err(Errno::EAGAIN) };
        };
        let family = self.socket.family();
        let copied = sink.put(&message.bytes);
        (envelope.length, envelope.arrival) = (message.bytes.len(), message.arrival);
        if envelope.wants_sender {
            envelope.from = Some(address::format(family, message.from));
        }
        control::describe(message, self, &mut envelope.control);
        if envelope.flags & MSG_PEEK == 0 {
            self.size -= size_of::<Message>() + message.bytes.len();
            self.messages.pop_front();
            self.update_events();
        }
        copied.map(drop)
    }

    /// Without `IP_RECVERR`, only a connected socket hears, and only of what will not get better.
    pub fn fail(&mut self, failure: Failure, to: Endpoint, start: &[u8]) {
        if self.options.towards(to.ip).reports_errors {
            if self.failures.len() < MAX_FAILURES {
                self.failures.push_back((failure, to, start.into()));
            }
        } else if self.peer.is_none()
            || !matches!(failure.errno, Errno::ECONNREFUSED | Errno::EACCES)
        {
            return;
        }
        self.update_events();
        self.socket.common.fail(failure.errno);
    }

    pub fn take_failure(&mut self, sink: &mut Sink, envelope: &mut Envelope) -> Result<()> {
        let (failure, to, start) = self.failures.pop_front().ok_or(Errno::EAGAIN)?;
        let (common, family) = (&self.socket.common, self.socket.family());
        let _ = common.check();
        self.update_events();
        self.failures.front().inspect(|next| common.fail(next.0.errno));
        (envelope.from, envelope.length) = (Some(address::format(family, to)), start.len());
        envelope.control.push(control::describe_failure(failure, family));
        sink.put(&start).map(drop)
    }

    /// How many of its bytes the option holds, if it is the filter.
    fn filter_size(&self, level: u32, name: u32) -> Option<usize> {
        match (self.socket.kind, self.socket.family(), level, name) {
            (Kind::Raw, AF_INET, SOL_RAW, FILTER) => Some(4),
            (Kind::Raw, AF_INET6, SOL_ICMPV6, FILTER) => Some(32),
            _ => None,
        }
    }

    pub fn set_option(&mut self, level: u32, name: u32, value: &[u8]) -> Result<()> {
        if let Some(size) = self.filter_size(level, name) {
            let size = size.min(value.len());
            self.filter[..size].copy_from_slice(&value[..size]);
            return Ok(());
        }
        match (self.socket.kind, level, name) {
            // Where ICMPv6 has its checksum anyway.
            (Kind::Raw, SOL_RAW, IPV6_CHECKSUM) if value == 2u32.to_ne_bytes() => Ok(()),
            _ => self.options.set(self.socket.family(), self.local.port != 0, (level, name), value),
        }
    }

    pub fn option(&mut self, level: u32, name: u32) -> Result<Vec<u8>> {
        match (self.filter_size(level, name), level, name) {
            (Some(size), ..) => Ok(self.filter[..size].into()),
            (_, SOL_UDP, UDP_CORK) if self.socket.kind == Kind::Udp => {
                answer(self.is_corked.into())
            }
            (_, SOL_IP, IP_MTU) | (_, SOL_IPV6, IPV6_MTU) => {
                let is_local = is_ours(self.peer.ok_or(Errno::ENOTCONN)?.ip);
                answer(if is_local { Way::Loopback } else { Way::Ethernet }.mtu())
            }
            _ => self.options.get(self.socket.family(), level, name),
        }
    }
}
