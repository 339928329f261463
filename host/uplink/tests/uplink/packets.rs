//! Packets, written and checked without the code that is being tested.

use std::net::{IpAddr, SocketAddr};

use bulkhead_packet::{Headers, ICMP_V4, ICMP_V6, TCP, UDP};

#[derive(Debug)]
pub struct Frame {
    pub to: [u8; 6],
    pub kind: u16,
    pub packet: Vec<u8>,
}

impl Frame {
    /// Every IP packet for the node must have its checksums.
    pub fn checked(bytes: &[u8]) -> Self {
        let (to, kind) =
            (bytes[..6].try_into().unwrap(), u16::from_be_bytes([bytes[12], bytes[13]]));
        let frame = Frame { to, kind, packet: bytes[14..].to_vec() };
        if let 0x0800 | 0x86dd = kind {
            assert!(kind != 0x0800 || checksum(&frame.packet[..20]) == 0, "{frame:?}");
            assert_eq!(transport_checksum(&frame.packet), 0, "{frame:?}");
        }
        frame
    }

    pub fn headers(&self) -> Headers {
        Headers::parse(&self.packet, self.packet.len()).unwrap()
    }

    pub fn source(&self) -> SocketAddr {
        self.headers().source.into()
    }

    /// What follows the header of UDP or ICMP.
    pub fn payload(&self) -> &[u8] {
        &self.packet[self.headers().transport + 8..]
    }

    /// Its type and code.
    pub fn icmp(&self) -> Option<(u8, u8)> {
        let Headers { protocol, transport, .. } = self.headers();
        matches!(protocol, ICMP_V4 | ICMP_V6)
            .then(|| (self.packet[transport], self.packet[transport + 1]))
    }
}

fn checksum(bytes: &[u8]) -> u16 {
    let (mut sum, mut at) = (0, 0);
    while at < bytes.len() {
        sum += (bytes[at] as u32) << if at % 2 == 0 { 8 } else { 0 };
        sum = (sum & 0xffff) + (sum >> 16);
        at += 1;
    }
    !(sum as u16)
}

fn transport_checksum(packet: &[u8]) -> u16 {
    let Headers { protocol, transport, .. } = Headers::parse(packet, packet.len()).unwrap();
    let addresses = &packet[if transport == 20 { 12 } else { 8 }..transport];
    let length = ((packet.len() - transport) as u16).to_be_bytes();
    let pseudo = [addresses, &[0, protocol], &length].concat();
    checksum(&[if protocol == ICMP_V4 { &[][..] } else { &pseudo }, &packet[transport..]].concat())
}

/// For an IPv4 packet.
pub fn with_checksums(mut packet: Vec<u8>) -> Vec<u8> {
    let at = if packet[9] == UDP { 26 } else { 22 };
    let sums = [(10, checksum(&packet[..20])), (at, transport_checksum(&packet))];
    sums.iter().for_each(|(at, sum)| packet[*at..at + 2].copy_from_slice(&sum.to_be_bytes()));
    packet
}

pub fn frame(to: [u8; 6], from: [u8; 6], packet: &[u8]) -> Vec<u8> {
    let kind: u16 = if packet[0] >> 4 == 4 { 0x0800 } else { 0x86dd };
    [&to[..], &from, &kind.to_be_bytes(), packet].concat()
}

fn ip(from: IpAddr, to: IpAddr, protocol: u8, body: &[u8]) -> Vec<u8> {
    match (from, to) {
        (IpAddr::V4(from), IpAddr::V4(to)) => {
            let [high, low] = (20 + body.len() as u16).to_be_bytes();
            let start = [0x45, 0, high, low, 0, 0, 0, 0, 64, protocol, 0, 0];
            [&start[..], &from.octets(), &to.octets(), body].concat()
        }
        (IpAddr::V6(from), IpAddr::V6(to)) => {
            let [high, low] = (body.len() as u16).to_be_bytes();
            [&[0x60, 0, 0, 0, high, low, protocol, 64][..], &from.octets(), &to.octets(), body]
                .concat()
        }
        _ => panic!("the versions differ"),
    }
}

pub fn udp(from: SocketAddr, to: SocketAddr, payload: &[u8]) -> Vec<u8> {
    let header = [from.port(), to.port(), 8 + payload.len() as u16, 0].map(u16::to_be_bytes);
    ip(from.ip(), to.ip(), UDP, &[header.as_flattened(), payload].concat())
}

pub fn syn(from: SocketAddr, to: SocketAddr) -> Vec<u8> {
    let header = [from.port(), to.port(), 0, 1, 0, 0, 0x5002, 1000, 0, 0].map(u16::to_be_bytes);
    ip(from.ip(), to.ip(), TCP, header.as_flattened())
}

pub fn ping(from: IpAddr, to: IpAddr, identifier: u16, payload: &[u8]) -> Vec<u8> {
    let (protocol, kind) = if to.is_ipv4() { (ICMP_V4, 8) } else { (ICMP_V6, 128) };
    let header = [kind << 8, 0, identifier, 1].map(u16::to_be_bytes);
    ip(from, to, protocol, &[header.as_flattened(), payload].concat())
}

/// Bytes in which no stretch stands for another.
pub fn pattern(length: usize) -> Vec<u8> {
    (0..length as u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 24) as u8).collect()
}
