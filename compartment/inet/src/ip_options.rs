//! The options of `SOL_IP` and `SOL_IPV6`, and the IP headers that they shape. See ip(7) and ipv6(7).

use alloc::vec::Vec;
use core::net::IpAddr;

use bulkhead_base::{Errno, Result};
use bulkhead_packet::Ip;
use linux_raw_sys::net::*;
use smoltcp::phy::ChecksumCapabilities;
use smoltcp::wire::{IPV4_HEADER_LEN, IPV6_HEADER_LEN, IpRepr, Ipv4Packet, Ipv6Packet};

const DEFAULT_HOP_LIMIT: u8 = 64;

/// What a sender chooses of its packets' headers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Marks {
    pub hop_limit: u8,
    pub class: u8,
}

impl Marks {
    pub const USUAL: Marks = Marks { hop_limit: DEFAULT_HOP_LIMIT, class: 0 };

    pub fn of(packet: &[u8]) -> Self {
        let (v4, v6) = (Ipv4Packet::new_unchecked(packet), Ipv6Packet::new_unchecked(packet));
        match v4.version() {
            4 => Marks { hop_limit: v4.hop_limit(), class: v4.dscp() << 2 | v4.ecn() },
            _ => Marks { hop_limit: v6.hop_limit(), class: v6.traffic_class() },
        }
    }

    #[inline]
    pub fn apply(self, packet: &mut [u8]) {
        if self == Self::USUAL {
            return;
        }
        if packet[0] >> 4 == 4 {
            (packet[1], packet[8]) = (self.class, self.hop_limit);
        } else {
            let mut header = Ipv6Packet::new_unchecked(packet);
            header.set_traffic_class(self.class);
            header.set_hop_limit(self.hop_limit);
        }
    }
}

pub fn header_size(ip: Ip) -> usize {
    if ip.is_v4() { IPV4_HEADER_LEN } else { IPV6_HEADER_LEN }
}

/// Returns the rest of the packet.
#[inline]
pub fn write_header(
    packet: &mut [u8],
    [from, to]: [Ip; 2],
    protocol: u8,
    marks: Marks,
) -> &mut [u8] {
    let size = header_size(to);
    let [from, to] = [from, to].map(|ip| IpAddr::from(ip).into());
    IpRepr::new(from, to, protocol.into(), packet.len() - size, DEFAULT_HOP_LIMIT)
        .emit(&mut *packet, &ChecksumCapabilities::ignored());
    marks.apply(packet);
    &mut packet[size..]
}

/// A socket of IPv6's family has one for each version.
#[derive(Clone, Copy)]
pub struct VersionOptions {
    pub marks: Marks,
    pub reports_errors: bool,
    pub reports_destination: bool,
    pub reports_hop_limit: bool,
    pub reports_class: bool,
    pub reports_destination_name: bool,
    /// GAP: these two go by the interface's MTU alone. The host cuts up what is too long beyond that.
    path_discovery: u8,
    never_fragments: bool,
    /// No group can be joined or reached, but Java sets these on every socket.
    multicast_hop_limit: u8,
    loops_multicast: bool,
}

impl VersionOptions {
    #[inline]
    pub fn forbids_fragments(&self) -> bool {
        self.never_fragments
            || matches!(
                self.path_discovery.into(),
                IP_PMTUDISC_DO | IP_PMTUDISC_PROBE | IP_PMTUDISC_INTERFACE
            )
    }
}

#[derive(Clone, Copy)]
pub struct IpOptions {
    versions: [VersionOptions; 2],
    pub is_v6_only: bool,
    pub binds_freely: bool,
    /// `IP_BIND_ADDRESS_NO_PORT`.
    pub defers_port: bool,
    /// For IP's options and IPv6's extension headers. No packet that has any gets this far.
    reports_options: [bool; 5],
}

impl Default for IpOptions {
    fn default() -> Self {
        let version = VersionOptions {
            marks: Marks::USUAL,
            reports_errors: false,
            reports_destination: false,
            reports_hop_limit: false,
            reports_class: false,
            reports_destination_name: false,
            never_fragments: false,
            path_discovery: IP_PMTUDISC_WANT as u8,
            multicast_hop_limit: 1,
            loops_multicast: true,
        };
        IpOptions {
            versions: [version; 2],
            is_v6_only: false,
            binds_freely: false,
            defers_port: false,
            reports_options: [false; _],
        }
    }
}

enum Field<'a> {
    Switch(&'a mut bool),
    /// With the values that it takes, and what -1 stands for.
    Number(&'a mut u8, core::ops::RangeInclusive<i32>, u8),
}

pub fn integer(value: &[u8]) -> Result<i32> {
    value.first_chunk().map(|&bytes| i32::from_ne_bytes(bytes)).ok_or(Errno::EINVAL)
}

pub fn answer(number: u32) -> Result<Vec<u8>> {
    Ok(number.to_ne_bytes().into())
}

impl IpOptions {
    #[inline]
    pub fn towards(&self, ip: Ip) -> &VersionOptions {
        &self.versions[usize::from(!ip.is_v4())]
    }

    // GAP: there is no multicast, and there are no IP options or extension headers.
    fn field(&mut self, family: u32, level: u32, name: u32) -> Result<Field<'_>> {
        use Field::{Number, Switch};
        if level == SOL_IPV6 && family != AF_INET6 {
            return Err(Errno::ENOPROTOOPT);
        }
        let version = &mut self.versions[usize::from(level == SOL_IPV6)];
        Ok(match (level, name) {
            (SOL_IP, IP_TTL) => Number(&mut version.marks.hop_limit, 1..=255, DEFAULT_HOP_LIMIT),
            (SOL_IPV6, IPV6_UNICAST_HOPS) => {
                Number(&mut version.marks.hop_limit, 0..=255, DEFAULT_HOP_LIMIT)
            }
            (SOL_IP, IP_TOS) | (SOL_IPV6, IPV6_TCLASS) => {
                Number(&mut version.marks.class, 0..=255, 0)
            }
            (SOL_IP, IP_MTU_DISCOVER) | (SOL_IPV6, IPV6_MTU_DISCOVER) => {
                Number(&mut version.path_discovery, 0..=5, 1)
            }
            (SOL_IP, IP_RECVERR) | (SOL_IPV6, IPV6_RECVERR) => Switch(&mut version.reports_errors),
            (SOL_IP, IP_PKTINFO) | (SOL_IPV6, IPV6_RECVPKTINFO) => {
                Switch(&mut version.reports_destination)
            }
            (SOL_IP, IP_RECVTTL) | (SOL_IPV6, IPV6_RECVHOPLIMIT) => {
                Switch(&mut version.reports_hop_limit)
            }
            (SOL_IP, IP_RECVTOS) | (SOL_IPV6, IPV6_RECVTCLASS) => {
                Switch(&mut version.reports_class)
            }
            (SOL_IP, IP_FREEBIND) | (SOL_IPV6, IPV6_FREEBIND) => Switch(&mut self.binds_freely),
            (SOL_IP, IP_RECVORIGDSTADDR) | (SOL_IPV6, IPV6_RECVORIGDSTADDR) => {
                Switch(&mut version.reports_destination_name)
            }
            (SOL_IPV6, IPV6_DONTFRAG) => Switch(&mut version.never_fragments),
            (SOL_IP, IP_BIND_ADDRESS_NO_PORT) => Switch(&mut self.defers_port),
            (SOL_IP, IP_RETOPTS) => Switch(&mut self.reports_options[0]),
            (SOL_IP, IP_RECVOPTS) => Switch(&mut self.reports_options[1]),
            (SOL_IPV6, IPV6_RECVHOPOPTS) => Switch(&mut self.reports_options[2]),
            (SOL_IPV6, IPV6_RECVDSTOPTS) => Switch(&mut self.reports_options[3]),
            (SOL_IPV6, IPV6_RECVRTHDR) => Switch(&mut self.reports_options[4]),
            (SOL_IP, IP_MULTICAST_TTL) | (SOL_IPV6, IPV6_MULTICAST_HOPS) => {
                Number(&mut version.multicast_hop_limit, 0..=255, 1)
            }
            (SOL_IP, IP_MULTICAST_LOOP) | (SOL_IPV6, IPV6_MULTICAST_LOOP) => {
                Switch(&mut version.loops_multicast)
            }
            (SOL_IPV6, IPV6_V6ONLY) => Switch(&mut self.is_v6_only),
            _ => return Err(Errno::ENOPROTOOPT),
        })
    }

    pub fn set(
        &mut self,
        family: u32,
        is_bound: bool,
        (level, name): (u32, u32),
        value: &[u8],
    ) -> Result<()> {
        let field = self.field(family, level, name)?;
        let number = match value {
            [byte] | [byte, _] | [byte, _, _] if level == SOL_IP => i32::from(*byte),
            _ => integer(value)?,
        };
        match field {
            _ if is_bound && (level, name) == (SOL_IPV6, IPV6_V6ONLY) => return Err(Errno::EINVAL),
            Field::Switch(switch) => *switch = number != 0,
            Field::Number(field, _, usual) if number == -1 => *field = usual,
            Field::Number(field, range, _) if range.contains(&number) => *field = number as u8,
            Field::Number(..) => return Err(Errno::EINVAL),
        }
        Ok(())
    }

    pub fn get(&mut self, family: u32, level: u32, name: u32) -> Result<Vec<u8>> {
        if (level, name) == (SOL_IP, IP_OPTIONS) {
            return Ok(Vec::new());
        }
        answer(match self.field(family, level, name)? {
            Field::Switch(switch) => (*switch).into(),
            Field::Number(number, ..) => (*number).into(),
        })
    }

    /// Whether a socket with these options may be bound to that address.
    pub fn check_local(&self, family: u32, ip: Ip) -> Result<()> {
        if family == AF_INET6 && ip.is_v4() && self.is_v6_only {
            return Err(Errno::EINVAL);
        }
        let is_available =
            crate::address::is_any(ip) || crate::wires::is_ours(ip) || self.binds_freely;
        is_available.then_some(()).ok_or(Errno::EADDRNOTAVAIL)
    }

    #[inline]
    pub fn check_remote(&self, ip: Ip) -> Result<()> {
        if ip.is_v4() && self.is_v6_only { Err(Errno::ENETUNREACH) } else { Ok(()) }
    }
}
