//! IPv4 (RFC 791), IPv6 (RFC 8200) and UDP (RFC 768).

use std::net::IpAddr;

use bulkhead_packet::{Headers, Ip};

use super::{field, set_word, word};

pub const V4_HEADER: usize = 20;
pub const V6_HEADER: usize = 40;
pub const UDP_HEADER: usize = 8;

/// Neighbour discovery takes no other.
pub const HOP_LIMIT: u8 = 255;

pub fn is_v4(packet: &[u8]) -> bool {
    packet.first().is_some_and(|first| first >> 4 == 4)
}

/// Whether one machine on a link could have it.
pub fn is_unicast(ip: Ip) -> bool {
    let ip = IpAddr::from(ip);
    let is_broadcast = matches!(ip, IpAddr::V4(v4) if v4.is_broadcast());
    !(ip.is_unspecified() || ip.is_loopback() || ip.is_multicast() || is_broadcast)
}

/// The length that a packet claims. Ethernet may have added to it.
pub fn claimed_length(packet: &[u8]) -> Option<usize> {
    let (at, beyond) = if is_v4(packet) { (2, 0) } else { (4, V6_HEADER) };
    let length = usize::from(u16::from_be_bytes(field(packet, at)?)) + beyond;
    (length <= packet.len()).then_some(length)
}

/// Of a packet with this body, if there can be one.
pub fn length(to: Ip, body: &[&[u8]]) -> Option<usize> {
    let body: usize = body.iter().map(|part| part.len()).sum();
    match to.is_v4() {
        true => (V4_HEADER + body <= 0xffff).then_some(V4_HEADER + body),
        false => (body <= 0xffff).then_some(V6_HEADER + body),
    }
}

/// `packet` has the [`length`] for `body`. The checksums are left out.
pub fn compose(packet: &mut [u8], from: Ip, to: Ip, protocol: u8, body: &[&[u8]]) {
    let length = packet.len();
    let mut at = if to.is_v4() {
        packet[..12].copy_from_slice(&[0x45, 0, 0, 0, 0, 0, 0, 0, HOP_LIMIT, protocol, 0, 0]);
        set_word(packet, 2, length as u16);
        packet[12..16].copy_from_slice(&from.octets()[12..]);
        packet[16..20].copy_from_slice(&to.octets()[12..]);
        V4_HEADER
    } else {
        packet[..8].copy_from_slice(&[0x60, 0, 0, 0, 0, 0, protocol, HOP_LIMIT]);
        set_word(packet, 4, (length - V6_HEADER) as u16);
        packet[8..24].copy_from_slice(&from.octets());
        packet[24..40].copy_from_slice(&to.octets());
        V6_HEADER
    };
    for part in body {
        packet[at..][..part.len()].copy_from_slice(part);
        at += part.len();
    }
}

/// For a short body.
pub fn packet(from: Ip, to: Ip, protocol: u8, body: &[&[u8]]) -> Vec<u8> {
    let mut packet = vec![0; length(to, body).expect("the body is short")];
    compose(&mut packet, from, to, protocol, body);
    packet
}

pub fn udp_header(from: u16, to: u16, payload: usize) -> [u8; UDP_HEADER] {
    let mut header = [0; UDP_HEADER];
    set_word(&mut header, 0, from);
    set_word(&mut header, 2, to);
    set_word(&mut header, 4, (UDP_HEADER + payload) as u16);
    header
}

/// `None` unless UDP and IP agree on its length.
pub fn udp_payload<'a>(headers: &Headers, packet: &'a [u8]) -> Option<&'a [u8]> {
    let datagram = &packet[headers.transport..];
    (usize::from(word(datagram, 4)) == datagram.len()).then(|| &datagram[UDP_HEADER..])
}
