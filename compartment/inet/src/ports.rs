//! Which sockets of one protocol are bound to which ports.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ops::RangeInclusive;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Result, random};
use bulkhead_packet::{Endpoint, Ip};
use bulkhead_socket::Common;

use crate::address::{ANY_V4, ANY_V6, is_any};

/// Linux's `ip_local_port_range`.
pub const EPHEMERAL_PORTS: RangeInclusive<u16> = 32_768..=60_999;

#[derive(Clone, Copy)]
pub struct Binding {
    pub socket: usize,
    pub ip: Ip,
    /// The only sender that it hears.
    pub peer: Option<Endpoint>,
    /// A TCP socket hears nobody until it listens, and then shares its address less readily.
    pub role: Role,
    is_v6_only: bool,
    reuses_address: bool,
    /// The user whose other sockets may share the port.
    shares_with: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Reserving,
    Listening,
    Receiving,
}

impl Binding {
    pub fn new(
        socket: usize,
        ip: Ip,
        role: Role,
        common: &Common,
        is_v6_only: bool,
        user: u32,
    ) -> Self {
        let reuses_address = common.reuse_address.load(Relaxed);
        let shares_with = common.reuse_port.load(Relaxed).then_some(user);
        Binding { socket, ip, peer: None, role, is_v6_only, reuses_address, shares_with }
    }

    fn covers(&self, ip: Ip) -> bool {
        match self.ip {
            ANY_V4 => ip.is_v4(),
            ANY_V6 => !(ip.is_v4() && self.is_v6_only),
            own => own == ip,
        }
    }

    fn excludes(&self, other: &Binding) -> bool {
        let may_share = self.reuses_address && other.reuses_address && self.role != Role::Listening
            || self.shares_with.is_some() && self.shares_with == other.shares_with;
        self.socket != other.socket
            && (self.covers(other.ip) || other.covers(self.ip))
            && !may_share
    }
}

#[derive(Default)]
pub struct Ports(BTreeMap<u16, Vec<Binding>>);

impl Ports {
    /// A port that nothing is bound to, and that `suits`. Its number is hard to guess.
    pub fn pick(&self, suits: impl Fn(u16) -> bool) -> Option<u16> {
        let start =
            EPHEMERAL_PORTS.start() + (random::number() % EPHEMERAL_PORTS.len() as u64) as u16;
        let mut candidates =
            (start..=*EPHEMERAL_PORTS.end()).chain(*EPHEMERAL_PORTS.start()..start);
        candidates.find(|&port| !self.0.contains_key(&port) && suits(port))
    }

    /// Replaces what the socket had on that port. For port zero it picks one.
    pub fn bind(&mut self, port: u16, binding: Binding) -> Result<u16> {
        let port = if port == 0 { self.pick(|_| true).ok_or(Errno::EADDRINUSE)? } else { port };
        let bindings = self.0.entry(port).or_default();
        if bindings.iter().any(|other| other.excludes(&binding)) {
            return Err(Errno::EADDRINUSE);
        }
        bindings.retain(|other| other.socket != binding.socket);
        bindings.push(binding);
        Ok(port)
    }

    pub fn binding(&mut self, port: u16, socket: usize) -> Option<&mut Binding> {
        self.0.get_mut(&port)?.iter_mut().find(|binding| binding.socket == socket)
    }

    /// For a datagram socket that has been connected, or no longer is.
    pub fn narrow(&mut self, local: Endpoint, socket: usize, peer: Option<Endpoint>) {
        if let Some(binding) = self.binding(local.port, socket) {
            (binding.ip, binding.peer) = (local.ip, peer);
        }
    }

    pub fn readdress(&mut self, readdress: &impl Fn(&mut Ip)) {
        self.0.values_mut().flatten().for_each(|binding| readdress(&mut binding.ip));
    }

    pub fn unbind(&mut self, port: u16, socket: usize) {
        if let Some(bindings) = self.0.get_mut(&port) {
            bindings.retain(|binding| binding.socket != socket);
            if bindings.is_empty() {
                self.0.remove(&port);
            }
        }
    }

    /// The socket that names the packet most closely. Among equals that share the port, each sender
    /// keeps to one, and otherwise the last to be bound wins.
    #[inline]
    pub fn find(&self, to: Endpoint, from: Endpoint) -> Option<usize> {
        let hears = |binding: &&Binding| {
            binding.role != Role::Reserving
                && binding.covers(to.ip)
                && binding.peer.is_none_or(|peer| peer == from)
        };
        let rank = |binding: &&Binding| {
            let sender = from.ip.0 as u64 ^ u64::from(from.port) << 32;
            let lot =
                binding.shares_with.map(|_| crate::stack::mix(sender, !(binding.socket as u64)));
            (binding.peer.is_some(), !is_any(binding.ip), binding.ip.is_v4(), lot)
        };
        Some(self.0.get(&to.port)?.iter().filter(hears).max_by_key(rank)?.socket)
    }
}
