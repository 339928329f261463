//! Segments that arrive, and bare ones that are sent without smoltcp's help. See RFC 9293.

use core::net::{IpAddr, SocketAddr};

use bulkhead_packet::{Endpoint, Headers, TCP};
use smoltcp::phy::ChecksumCapabilities;
use smoltcp::wire::{
    IpEndpoint, IpProtocol, IpRepr, TCP_HEADER_LEN, TcpControl, TcpPacket, TcpRepr, TcpSeqNumber,
};

use crate::Link;

/// What a connection is known by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Route {
    pub local: Endpoint,
    pub remote: Endpoint,
}

pub(crate) fn wire_endpoint(endpoint: Endpoint) -> IpEndpoint {
    SocketAddr::from(endpoint).into()
}

pub struct Segment<'a> {
    pub route: Route,
    pub(crate) packet: &'a [u8],
    pub(crate) tcp: TcpPacket<&'a [u8]>,
}

impl<'a> Segment<'a> {
    /// `headers` are those of `packet`.
    #[inline]
    pub fn parse(headers: &Headers, packet: &'a [u8]) -> Option<Self> {
        let tcp = TcpPacket::new_checked(packet.get(headers.transport..)?).ok()?;
        let route = Route { local: headers.destination, remote: headers.source };
        (headers.protocol == TCP).then_some(Segment { route, packet, tcp })
    }

    pub fn opens_connection(&self) -> bool {
        self.tcp.syn() && !self.tcp.ack() && !self.tcp.rst()
    }

    pub(crate) fn payload_length(&self) -> usize {
        self.tcp.payload().len()
    }

    /// The number after its last.
    pub(crate) fn end(&self) -> TcpSeqNumber {
        self.tcp.seq_number() + self.tcp.segment_len()
    }

    pub(crate) fn window_scale(&self) -> Option<u8> {
        let [from, to] = [self.route.remote, self.route.local].map(|end| wire_endpoint(end).addr);
        let parsed = TcpRepr::parse(&self.tcp, &from, &to, &ChecksumCapabilities::ignored());
        parsed.ok()?.window_scale
    }

    /// Answers that there is no such connection, if the link has room.
    pub fn refuse(&self, link: &mut impl Link) {
        let (number, acknowledged) = match self.tcp.ack() {
            true => (self.tcp.ack_number(), None),
            false => (TcpSeqNumber(0), Some(self.end())),
        };
        if !self.tcp.rst() {
            Bare { number, acknowledged, window: 0, control: TcpControl::Rst }
                .send(self.route, link);
        }
    }
}

/// A segment with neither options nor payload.
#[derive(Clone, Copy)]
pub(crate) struct Bare {
    pub number: TcpSeqNumber,
    pub acknowledged: Option<TcpSeqNumber>,
    pub window: u16,
    /// `Rst`, `Fin` or `None`.
    pub control: TcpControl,
}

impl Bare {
    /// `false` if the link has no room.
    pub fn send(self, Route { local, remote }: Route, link: &mut impl Link) -> bool {
        let [from, to] = [local, remote].map(|end| IpAddr::from(end.ip).into());
        let ip = IpRepr::new(from, to, IpProtocol::Tcp, TCP_HEADER_LEN, 64);
        if !link.has_room(ip.buffer_len()) {
            return false;
        }
        link.send(ip.buffer_len(), 0, |packet| {
            packet.fill(0);
            ip.emit(&mut *packet, &ChecksumCapabilities::ignored());
            let mut tcp = TcpPacket::new_unchecked(&mut packet[ip.header_len()..]);
            tcp.set_src_port(local.port);
            tcp.set_dst_port(remote.port);
            tcp.set_seq_number(self.number);
            tcp.set_ack_number(self.acknowledged.unwrap_or_default());
            tcp.set_header_len(TCP_HEADER_LEN as u8);
            tcp.set_ack(self.acknowledged.is_some());
            tcp.set_rst(self.control == TcpControl::Rst);
            tcp.set_fin(self.control == TcpControl::Fin);
            tcp.set_window_len(self.window);
        });
        true
    }
}
