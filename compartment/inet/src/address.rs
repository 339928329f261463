//! `sockaddr_in` and `sockaddr_in6`. See ip(7) and ipv6(7).

use core::net::{Ipv4Addr, Ipv6Addr};

use bulkhead_base::{Errno, Result};
use bulkhead_packet::{Endpoint, Ip};
use bulkhead_socket::Address;
use linux_raw_sys::net::{AF_INET, AF_INET6, AF_UNSPEC};

pub const ANY_V4: Ip = Ip::v4(Ipv4Addr::UNSPECIFIED);
pub const ANY_V6: Ip = Ip::v6(Ipv6Addr::UNSPECIFIED);
pub const LOOPBACK_V4: Ip = Ip::v4(Ipv4Addr::LOCALHOST);
pub const LOOPBACK_V6: Ip = Ip::v6(Ipv6Addr::LOCALHOST);

pub fn is_any(ip: Ip) -> bool {
    ip == ANY_V4 || ip == ANY_V6
}

pub fn is_loopback(ip: Ip) -> bool {
    ip.is_within(LOOPBACK_V4, 96 + 8) || ip == LOOPBACK_V6
}

/// What a socket of that family is bound to at first.
pub fn unbound(family: u32) -> Endpoint {
    Endpoint { ip: if family == AF_INET { ANY_V4 } else { ANY_V6 }, port: 0 }
}

pub fn family_of(address: &[u8]) -> Result<u32> {
    Ok(u16::from_ne_bytes(*address.first_chunk().ok_or(Errno::EINVAL)?).into())
}

/// Whether connecting to it undoes a connection.
pub fn is_nobody(address: &[u8]) -> bool {
    family_of(address) == Ok(AF_UNSPEC)
}

#[inline]
pub fn parse(family: u32, address: &[u8]) -> Result<Endpoint> {
    let ip = match family {
        AF_INET => address
            .first_chunk::<16>()
            .map(|bytes| Ip::v4(Ipv4Addr::new(bytes[4], bytes[5], bytes[6], bytes[7]))),
        // The scope is a later addition, and may be left out.
        _ => address.get(8..).and_then(<[u8]>::first_chunk::<16>).map(|&bytes| Ip::from(bytes)),
    };
    let ip = ip.ok_or(Errno::EINVAL)?;
    if family_of(address)? != family {
        return Err(Errno::EAFNOSUPPORT);
    }
    Ok(Endpoint { ip, port: u16::from_be_bytes([address[2], address[3]]) })
}

#[inline]
pub fn format(family: u32, Endpoint { ip, port }: Endpoint) -> Address {
    let mut bytes = [0; 28];
    bytes[..2].copy_from_slice(&(family as u16).to_ne_bytes());
    bytes[2..4].copy_from_slice(&port.to_be_bytes());
    if family == AF_INET6 {
        bytes[8..24].copy_from_slice(&ip.octets());
        return Address::new(&bytes);
    }
    bytes[4..8].copy_from_slice(&ip.octets()[12..]);
    Address::new(&bytes[..16])
}
