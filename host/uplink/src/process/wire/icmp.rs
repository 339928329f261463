//! Echoes and errors (RFC 792, RFC 4443).

use std::net::Ipv4Addr;

use bulkhead_abi::network::{SERVICE_V4, SERVICE_V6};
use bulkhead_packet::{Headers, ICMP_V4, ICMP_V6, Ip, TCP};
use bulkhead_tcp::Segment;
use rustix::io::Errno;

use crate::process::node::Node;
use crate::process::tcp::Outlet;

/// As much of a packet as an error brings back.
const QUOTED: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    EchoRequest,
    EchoReply,
    Error,
    /// Such as a redirect, which is between a link's own routers and hosts.
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unreachable {
    Network,
    Host,
    Port,
    Prohibited,
}

/// Whose address an error comes from.
#[derive(Clone, Copy)]
pub enum Messenger {
    Service,
    /// As in Linux. In a joined namespace, the service's address may be another machine's.
    Sender,
}

impl Kind {
    /// `None` if it is not ICMP.
    pub fn of(headers: &Headers) -> Option<Self> {
        Some(match (headers.protocol, headers.detail) {
            (ICMP_V4, 8) | (ICMP_V6, 128) => Kind::EchoRequest,
            (ICMP_V4, 0) | (ICMP_V6, 129) => Kind::EchoReply,
            (ICMP_V4, 3 | 11 | 12) | (ICMP_V6, 1..=4) => Kind::Error,
            (ICMP_V4 | ICMP_V6, _) => Kind::Other,
            _ => return None,
        })
    }
}

impl From<Errno> for Unreachable {
    fn from(error: Errno) -> Self {
        match error {
            Errno::CONNREFUSED | Errno::CONNRESET => Unreachable::Port,
            Errno::NETUNREACH | Errno::AFNOSUPPORT | Errno::ADDRNOTAVAIL => Unreachable::Network,
            Errno::ACCESS | Errno::PERM => Unreachable::Prohibited,
            _ => Unreachable::Host,
        }
    }
}

/// `message` is a request, or a reply under another identifier.
pub fn send_echo_reply(
    node: &mut Node,
    member: Ipv4Addr,
    [from, to]: [Ip; 2],
    identifier: u16,
    message: &[u8],
) {
    let (protocol, kind) = if to.is_v4() { (ICMP_V4, 0) } else { (ICMP_V6, 129) };
    if let Some(rest @ [_, _, ..]) = message.get(6..) {
        let body = [&[kind, 0, 0, 0], &identifier.to_be_bytes()[..], rest];
        node.compose(member, [from, to], protocol, &body);
    }
}

/// Tells a member that its packet will not arrive. TCP also gets a reset, since a stack may take an
/// ICMP error for a passing one.
pub fn refuse(node: &mut Node, member: Ipv4Addr, packet: &[u8], why: Unreachable) {
    refuse_as(Messenger::Service, node, member, packet, why);
}

pub fn refuse_as(
    who: Messenger,
    node: &mut Node,
    member: Ipv4Addr,
    packet: &[u8],
    why: Unreachable,
) {
    let Some(headers) = Headers::parse(packet, packet.len()) else { return };
    let wants_error = match Kind::of(&headers) {
        Some(kind) => kind == Kind::EchoRequest,
        None if headers.protocol == TCP => headers.opens_connection() && why != Unreachable::Port,
        None => true,
    };
    if wants_error {
        let (to, quote) = (headers.source.ip, &packet[..packet.len().min(QUOTED)]);
        let (from, protocol, kind, codes) = match to.is_v4() {
            true => (Ip::v4(SERVICE_V4), ICMP_V4, 3, [0, 1, 3, 13]),
            false => (Ip::v6(SERVICE_V6), ICMP_V6, 1, [0, 3, 4, 1]),
        };
        let from = match who {
            _ if why == Unreachable::Port => headers.destination.ip,
            Messenger::Service => from,
            Messenger::Sender => to,
        };
        let header = [kind, codes[why as usize], 0, 0, 0, 0, 0, 0];
        node.compose(member, [from, to], protocol, &[&header, quote]);
    }
    if let Some(segment) = Segment::parse(&headers, packet) {
        segment.refuse(&mut Outlet { node, member });
    }
}
