//! Ethernet, and ARP (RFC 826).

use std::net::Ipv4Addr;

use bulkhead_abi::network::LINK_PREFIX;

use super::{field, ip};
pub use crate::Mac;

pub const HEADER: usize = 14;
pub const BROADCAST: Mac = [0xff; 6];

pub const IPV4: u16 = 0x0800;
pub const ARP: u16 = 0x0806;
pub const IPV6: u16 = 0x86dd;

pub struct Frame<'a> {
    pub to: Mac,
    pub from: Mac,
    pub kind: u16,
    pub payload: &'a mut [u8],
}

impl<'a> Frame<'a> {
    pub fn parse(bytes: &'a mut [u8]) -> Option<Self> {
        let (to, from, kind) = (field(bytes, 0)?, field(bytes, 6)?, field(bytes, 12)?);
        Some(Frame { to, from, kind: u16::from_be_bytes(kind), payload: &mut bytes[HEADER..] })
    }

    /// Its IP packet, without padding.
    pub fn packet(self) -> Option<&'a mut [u8]> {
        let length = ip::claimed_length(self.payload)?;
        (self.kind == kind_of(self.payload)).then_some(&mut self.payload[..length])
    }
}

pub fn header(to: Mac, from: Mac, kind: u16) -> [u8; HEADER] {
    let mut header = [0; HEADER];
    header[..6].copy_from_slice(&to);
    header[6..12].copy_from_slice(&from);
    header[12..].copy_from_slice(&kind.to_be_bytes());
    header
}

pub fn kind_of(packet: &[u8]) -> u16 {
    if ip::is_v4(packet) { IPV4 } else { IPV6 }
}

pub fn mac_of(member: Ipv4Addr) -> Mac {
    let ([a, b], [c, d, e, f]) = (LINK_PREFIX, member.octets());
    [a, b, c, d, e, f]
}

pub fn member_of([a, b, address @ ..]: Mac) -> Option<Ipv4Addr> {
    ([a, b] == LINK_PREFIX).then(|| address.into())
}

pub struct Arp {
    pub is_request: bool,
    pub sender: (Mac, Ipv4Addr),
    pub target: (Mac, Ipv4Addr),
}

impl Arp {
    /// Says that the addresses are Ethernet's and IPv4's.
    const START: [u8; 7] = [0, 1, 8, 0, 6, 4, 0];

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let party = |at| Some((field(bytes, at)?, field::<4>(bytes, at + 6)?.into()));
        let (sender, target) = (party(8)?, party(18)?);
        bytes.starts_with(&Self::START).then(|| Arp { is_request: bytes[7] == 1, sender, target })
    }

    /// Says that the target is at `mac`.
    pub fn answer(&self, mac: Mac) -> Arp {
        Arp { is_request: false, sender: (mac, self.target.1), target: self.sender }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let operation = [if self.is_request { 1 } else { 2 }];
        let Arp { sender, target, .. } = self;
        [&Self::START[..], &operation, &sender.0, &sender.1.octets(), &target.0, &target.1.octets()]
            .concat()
    }
}
