//! Whom a port may answer, although its own rules would not let it call them.

use alloc::vec::Vec;

use bulkhead_abi::network::Address;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{Endpoint, Headers, ICMP_V4, ICMP_V6, TCP, UDP};

/// The table grows to `MOST_SETS * WAYS` callers. Beyond that, a new one replaces an old one.
const WAYS: usize = 8;
const MOST_SETS: usize = 128;

/// The default is an empty place.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
pub struct Caller {
    address: Address,
    /// Tells a port from a later one with the same address.
    serial: u32,
    /// For TCP, zero: all connections from one address to one port count as one. For a ping, its
    /// identifier.
    port: u16,
    local_port: u16,
    protocol: u32,
}

impl Caller {
    /// The sender of a packet that can be answered. `head` is the packet's first bytes.
    pub fn behind(headers: &Headers, head: &[u8], serial: u32) -> Option<Self> {
        let Headers { source, destination, protocol, detail, .. } = *headers;
        let is_call = matches!((protocol, detail), (TCP | UDP, _) | (ICMP_V4, 8) | (ICMP_V6, 128));
        Self::new(headers, head, source, destination.port, serial).filter(|_| is_call)
    }

    /// The caller that a packet could be an answer to.
    pub fn answered_by(headers: &Headers, head: &[u8], serial: u32) -> Option<Self> {
        let Headers { source, destination, protocol, detail, .. } = *headers;
        let is_answer =
            matches!((protocol, detail), (TCP | UDP, _) | (ICMP_V4, 0) | (ICMP_V6, 129))
                && !headers.opens_connection();
        Self::new(headers, head, destination, source.port, serial).filter(|_| is_answer)
    }

    fn new(
        headers: &Headers,
        head: &[u8],
        peer: Endpoint,
        local_port: u16,
        serial: u32,
    ) -> Option<Self> {
        let port = match headers.protocol {
            TCP => 0,
            UDP => peer.port,
            _ => u16::from_be_bytes(*head.get(headers.transport + 4..)?.first_chunk()?),
        };
        let (address, protocol) = (peer.ip.octets(), headers.protocol.into());
        Some(Caller { address, serial, port, local_port, protocol })
    }

    fn hash(&self) -> usize {
        let address = u128::from_be_bytes(self.address);
        let ports = u64::from(self.port) << 32 | u64::from(self.local_port) << 16;
        let mixed = address as u64 ^ (address >> 64) as u64 ^ ports;
        (mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize
    }
}

/// In each set, the latest caller is first.
#[derive(Default)]
pub struct Callers(Vec<[Caller; WAYS]>);

impl Callers {
    fn set_of(&self, caller: &Caller) -> Option<usize> {
        caller.hash().checked_rem(self.0.len())
    }

    pub fn contains(&self, caller: &Caller) -> bool {
        self.set_of(caller).is_some_and(|set| self.0[set].contains(caller))
    }

    pub fn remember(&mut self, caller: Caller) {
        let fits = |old: &Caller| *old == caller || old.protocol == 0;
        while !self.set_of(&caller).is_some_and(|set| self.0[set].iter().any(fits)) && self.grow() {
        }
        let Some(set) = self.set_of(&caller).map(|set| &mut self.0[set]) else { return };
        // A peer that fills the table pushes out its own entries, and not those of others.
        let own = || set.iter().rposition(|old| old.address == caller.address);
        let way = set.iter().position(fits).or_else(own).unwrap_or(WAYS - 1);
        set.copy_within(..way, 1);
        set[0] = caller;
    }

    fn grow(&mut self) -> bool {
        let (count, mut sets) = ((2 * self.0.len()).max(1), Vec::new());
        if count > MOST_SETS || sets.try_reserve_exact(count).is_err() {
            return false;
        }
        sets.resize(count, Default::default());
        let old = core::mem::replace(&mut self.0, sets);
        for caller in old.iter().flatten().rev().filter(|old| old.protocol != 0) {
            self.remember(*caller);
        }
        true
    }
}
