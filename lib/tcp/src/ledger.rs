//! What has passed each way. smoltcp keeps its sequence numbers to itself, so they are read off the
//! segments, and two of its habits are mended on the way out.

use smoltcp::wire::{IPV4_HEADER_LEN, IPV6_HEADER_LEN, TcpControl, TcpPacket, TcpSeqNumber};

use crate::segment::Bare;
use crate::{Route, Segment, Settings};

pub(crate) struct Ledger {
    pub mtu: usize,
    pub longest_packet: usize,
    transport: usize,
    /// The number after the highest that has been sent. Nothing has been before the SYN.
    sent: Option<TcpSeqNumber>,
    acknowledged: TcpSeqNumber,
    /// The number after the last byte that has been written, and after the last urgent one.
    pub written: TcpSeqNumber,
    pub urgent: Option<TcpSeqNumber>,
    /// How many have been sent in all, again or not.
    pub numbers_sent: usize,
    /// What the last segment to leave said.
    told: (Option<TcpSeqNumber>, u16),
    peer_window: u16,
    peer_scale: u8,
    is_scaled: bool,
    /// The number of the peer's first byte, of the first that has not been read, and after its highest.
    pub first: TcpSeqNumber,
    pub unread: TcpSeqNumber,
    pub received: TcpSeqNumber,
}

impl Ledger {
    pub fn new(route: Route, settings: &Settings) -> Self {
        let (is_v4, mtu, zero) = (route.local.ip.is_v4(), settings.mtu as usize, TcpSeqNumber(0));
        Ledger {
            mtu,
            // smoltcp drops its own IPv6 packets if they are longer than the MTU.
            longest_packet: if settings.offloads && is_v4 { mtu.max(65_520) } else { mtu },
            transport: if is_v4 { IPV4_HEADER_LEN } else { IPV6_HEADER_LEN },
            sent: None,
            acknowledged: zero,
            written: zero,
            urgent: None,
            numbers_sent: 0,
            told: (None, 0),
            peer_window: 0,
            peer_scale: 0,
            is_scaled: false,
            first: zero,
            unread: zero,
            received: zero,
        }
    }

    /// For the SYN that smoltcp has accepted.
    pub fn synchronize(&mut self, syn: &Segment) {
        self.first = syn.tcp.seq_number() + 1;
        (self.unread, self.received) = (self.first, self.first);
        let scale = syn.window_scale();
        (self.peer_scale, self.is_scaled) = (scale.unwrap_or(0), scale.is_some());
    }

    #[inline]
    pub fn note_received(&mut self, segment: &Segment) {
        let (tcp, Some(sent)) = (&segment.tcp, self.sent) else { return };
        // One more for a probe of a closed window, which the peer may have taken.
        if tcp.ack() && (self.acknowledged..=sent + 1).contains(&tcp.ack_number()) {
            self.acknowledged = tcp.ack_number();
            self.sent = Some(sent.max(self.acknowledged));
            self.peer_window = tcp.window_len() >> if tcp.syn() { self.peer_scale } else { 0 };
        }
    }

    #[inline]
    pub fn note_sent(&mut self, packet: &mut [u8]) {
        let mut tcp = TcpPacket::new_unchecked(&mut packet[self.transport..]);
        if tcp.rst() {
            return;
        }
        let (start, length) = (tcp.seq_number(), tcp.segment_len());
        self.numbers_sent += length;
        let sent = self.sent.get_or_insert_with(|| {
            (self.acknowledged, self.written) = (start, start + 1);
            start
        });
        let is_probe = length == 1 && self.peer_window == 0 && !tcp.syn() && !tcp.fin();
        if length == 0 {
            // After a timeout smoltcp numbers even these from where it has gone back to. The peer
            // ignores them as old, and if both sides have gone back, neither ever hears the other.
            tcp.set_seq_number(*sent);
        } else if !is_probe {
            *sent = (*sent).max(start + length);
        }
        if !tcp.syn() {
            // Scaling rounds a window down, so its edge can move back by a few bytes, and smoltcp
            // then drops what it had asked for. Asking for one unit less keeps every promise.
            tcp.set_window_len(tcp.window_len().saturating_sub(1));
        }
        let window = if tcp.syn() { 0 } else { tcp.window_len() };
        self.told = (tcp.ack().then(|| tcp.ack_number()), window);
        if let Some(urgent) = self.urgent {
            self.point_at(urgent, &mut tcp);
        }
    }

    /// Every segment does so that is near enough, until the peer has the byte.
    #[cold]
    fn point_at(&mut self, urgent: TcpSeqNumber, tcp: &mut TcpPacket<&mut [u8]>) {
        if self.acknowledged >= urgent {
            self.urgent = None;
        } else if let Ok(pointer @ 1..) = urgent.0.wrapping_sub(tcp.seq_number().0).try_into() {
            tcp.set_urg(true);
            tcp.set_urgent_at(pointer);
        }
    }

    pub fn is_all_acknowledged_by(&self, segment: &Segment) -> bool {
        segment.tcp.ack() && self.sent == Some(segment.tcp.ack_number())
    }

    /// The bytes that the peer has room for, counted from the first that it has not acknowledged.
    pub fn peer_window(&self) -> usize {
        usize::from(self.peer_window) << self.peer_scale
    }

    #[inline]
    pub fn in_flight(&self) -> usize {
        self.sent.map_or(0, |sent| sent - self.acknowledged)
    }

    /// Whether the peer may have used up half of a buffer of that size, as far as it has been told.
    #[inline]
    pub fn has_filled_half(&self, capacity: usize) -> bool {
        let (Some(acknowledged), window) = self.told else { return true };
        let scale = capacity.ilog2().saturating_sub(15);
        let edge = acknowledged + (usize::from(window) << if self.is_scaled { scale } else { 0 });
        edge <= self.received + capacity / 2
    }

    /// Says again what the last segment said. `None` before the handshake's first answer.
    pub fn repetition(&self) -> Option<Bare> {
        let (acknowledged, window) = self.told;
        Some(Bare {
            number: self.sent?,
            acknowledged: Some(acknowledged?),
            window,
            control: TcpControl::None,
        })
    }

    /// An old number, which the peer must answer (RFC 9293, section 3.8.4).
    pub fn probe(&self) -> Option<Bare> {
        Some(Bare { number: self.acknowledged - 1, ..self.repetition()? })
    }
}
