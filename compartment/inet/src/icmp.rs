//! Echoes, and news of packets that did not arrive. See RFC 792 and RFC 4443.

use bulkhead_base::Errno;
use bulkhead_packet::{HEADERS_SIZE, Headers, ICMP_V4, ICMP_V6, Ip, TCP};
use smoltcp::wire::{Icmpv4Packet, Icmpv6Packet};

use crate::ip_options::{Marks, header_size, write_header};
use crate::stack::Stack;
use crate::wire::Wire;
use crate::wires::Way;

pub const HEADER_SIZE: usize = 8;
/// How much of a packet an error quotes.
const QUOTED: usize = 512;

/// The numbers that differ between the versions.
pub struct Version {
    pub protocol: u8,
    pub echo_request: u8,
    pub echo_reply: u8,
    unreachable: u8,
    time_exceeded: u8,
    no_port: u8,
}

impl Version {
    pub fn of(ip: Ip) -> Version {
        match ip.is_v4() {
            true => Version {
                protocol: ICMP_V4,
                echo_request: 8,
                echo_reply: 0,
                unreachable: 3,
                time_exceeded: 11,
                no_port: 3,
            },
            false => Version {
                protocol: ICMP_V6,
                echo_request: 128,
                echo_reply: 129,
                unreachable: 1,
                time_exceeded: 3,
                no_port: 4,
            },
        }
    }
}

/// Why a packet did not arrive.
#[derive(Clone, Copy)]
pub struct Failure {
    pub errno: Errno,
    /// Who said so, with the message's type and code.
    pub messenger: Option<(Ip, [u8; 2])>,
}

impl Failure {
    /// By the switch. It is what a local firewall's rule gives.
    pub const REFUSED: Failure = Failure { errno: Errno::EACCES, messenger: None };
}

pub fn fill_checksum(message: &mut [u8], [from, to]: [Ip; 2]) {
    match to.is_v4() {
        true => Icmpv4Packet::new_unchecked(message).fill_checksum(),
        false => Icmpv6Packet::new_unchecked(message).fill_checksum(&from.0.into(), &to.0.into()),
    }
}

/// Sends a message back to where a packet came from, if there is room.
fn answer(wire: &mut Wire, headers: &Headers, header: [u8; HEADER_SIZE], body: &[u8]) {
    let ends = [headers.destination.ip, headers.source.ip];
    wire.try_send(headers.transport + HEADER_SIZE + body.len(), |packet| {
        let message = write_header(packet, ends, Version::of(ends[0]).protocol, Marks::USUAL);
        message[..HEADER_SIZE].copy_from_slice(&header);
        message[HEADER_SIZE..].copy_from_slice(body);
        fill_checksum(message, ends);
        Ok(())
    });
}

pub fn answer_no_port(wire: &mut Wire, headers: &Headers, packet: &[u8]) {
    let version = Version::of(headers.source.ip);
    let header = [version.unreachable, version.no_port, 0, 0, 0, 0, 0, 0];
    answer(wire, headers, header, &packet[..packet.len().min(QUOTED)]);
}

// GAP: a message that a packet was too long is ignored, so there is no discovery of a path's MTU.
pub fn deliver(stack: &mut Stack, way: Way, headers: &Headers, packet: &[u8]) {
    let (from, version) = (headers.source.ip, Version::of(headers.source.ip));
    let Some((&header, body)) = packet[headers.transport..].split_first_chunk() else { return };
    let [kind, code, _, _, rest @ ..]: [u8; HEADER_SIZE] = header;
    stack.mailboxes.deliver_icmp(way, headers, packet);
    let errno = match (kind == version.unreachable, from.is_v4(), code) {
        _ if kind == version.echo_request => {
            let header = [version.echo_reply, 0, 0, 0, rest[0], rest[1], rest[2], rest[3]];
            return stack.wires.get(way).map_or((), |wire| answer(wire, headers, header, body));
        }
        _ if kind == version.time_exceeded => Errno::EHOSTUNREACH,
        (false, ..) | (true, true, 4) => return,
        _ if code == version.no_port => Errno::ECONNREFUSED,
        (_, _, 0) | (_, true, 6 | 9 | 11) => Errno::ENETUNREACH,
        (_, false, 1 | 5 | 6) => Errno::EACCES,
        _ => Errno::EHOSTUNREACH,
    };
    report(stack, body, Failure { errno, messenger: Some((from, [kind, code])) });
}

/// Tells the socket that sent the packet of which `quoted` is the start.
pub fn report(stack: &mut Stack, quoted: &[u8], failure: Failure) {
    let (mut start, count) = ([0; HEADERS_SIZE], quoted.len().min(HEADERS_SIZE));
    start[..count].copy_from_slice(&quoted[..count]);
    let length = match start[0] >> 4 {
        4 => usize::from(u16::from_be_bytes([start[2], start[3]])),
        _ => usize::from(u16::from_be_bytes([start[4], start[5]])) + header_size(Ip(0)),
    };
    match Headers::parse(&start, length) {
        Some(headers) if quoted.len() < headers.transport + HEADER_SIZE => {}
        Some(headers) if headers.protocol == TCP => stack.streams.report(&headers, failure.errno),
        Some(headers) => stack.mailboxes.report(&headers, &quoted[headers.transport..], failure),
        None => {}
    }
}
