//! Where one packet goes. Its first bytes are copied out of the ring, checked, and written on from that
//! copy, so a sender that rewrites them meanwhile gains nothing.

use core::net::Ipv4Addr;

use bulkhead_abi::network::{
    ADMIT, HOST_LINK_PREFIX, LINK_PREFIX, MAX_RULES, Record, Rule, UplinkHeader,
};
use bulkhead_packet::{Caller, HEADERS_SIZE, Headers, Ip, Place};
use bulkhead_packet_ring::Packet;
use zerocopy::{FromBytes, IntoBytes};

use crate::outlet::Admission;
use crate::{Lesson, Switch, UPLINK, Wire};

/// What is copied, and what comes back of a packet that is refused.
const HEAD: usize = 64;
const _: () = assert!(HEAD >= HEADERS_SIZE);
const LINK: usize = size_of::<UplinkHeader>();

const IPV4: u16 = 0x0800;
const IPV6: u16 = 0x86dd;

impl<W: Wire> Switch<W> {
    /// Returns the port that the packet must wait for. Otherwise it is gone, one way or another.
    #[inline]
    pub(crate) fn forward_from_port(&mut self, sender: usize, packet: &Packet) -> Option<usize> {
        let Record { length, segment_size, .. } = packet.record();
        let mut frame = [0; LINK + HEAD];
        let head = packet.read(0, &mut frame[LINK..]);
        let headers = Headers::parse(head, length as usize)?;
        let (port, copied) = (&self.ports[sender], head.len());
        if !port.is_joined && !port.has_address(headers.source.ip) {
            return None;
        }

        let (number, place, serial) = match self.ports.find(headers.destination.ip) {
            _ if port.is_joined => (UPLINK, Place::Ordinary, 0),
            Some(number) if !self.ports[number].is_joined => {
                let other = &self.ports[number];
                (number, Place::of_port(port.network, other.network), other.serial)
            }
            _ => (UPLINK, Place::of(headers.destination.ip), 0),
        };
        let answers = |caller| port.callers.contains(&caller);
        if !port.policy.allows(place, headers.protocol, headers.destination)
            && !Caller::answered_by(&headers, head, serial).is_some_and(answers)
        {
            let refusal = Record { length: copied as u32, segment_size: 0, refused: 1 };
            self.deliver(sender, refusal, head, packet, copied);
            return None;
        }

        let (source, serial) = (port.v4, port.serial);
        let length = length + if number == UPLINK { LINK as u32 } else { 0 };
        match self.ports[number].reach(self.now)?.admit(sender, length as usize, self.now) {
            Admission::Enter => {}
            Admission::Wait => return Some(number),
            Admission::Drop => return None,
        }
        let head = if number == UPLINK {
            let header = link_header(source, segment_size, headers.source.ip.is_v4());
            frame[..LINK].copy_from_slice(header.as_bytes());
            &frame[..LINK + copied]
        } else {
            self.note_caller(number, place, &headers, head, serial);
            head
        };
        self.deliver(number, Record { length, segment_size, refused: 0 }, head, packet, copied);
        None
    }

    /// Returns the port that the frame is for, and whether it must wait for that.
    #[inline]
    pub(crate) fn forward_from_uplink(&mut self, frame: &Packet) -> Option<(usize, bool)> {
        let mut copy = [0; LINK + HEAD];
        let (link, head) = UplinkHeader::read_from_prefix(frame.read(0, &mut copy)).ok()?;
        let [_, _, address @ ..] = link.to;
        let number = self.ports.find(Ip::v4(Ipv4Addr::from(address)))?;
        let length = frame.record().length - LINK as u32;
        if u16::from_be_bytes(link.kind) == ADMIT {
            for index in 0..(length as usize / size_of::<Rule>()).min(MAX_RULES) {
                let mut rule = Rule::default();
                frame.read(LINK + index * size_of::<Rule>(), rule.as_mut_bytes());
                let port = &mut self.ports[number];
                if !port.policy.has_admitted(&rule) {
                    port.wire.note(Lesson::Admitted(rule));
                }
                port.policy.admit(rule).ok()?;
            }
            return Some((number, false));
        }

        let headers = Headers::parse(head, length as usize)?;
        let port = &self.ports[number];
        let place = if port.is_joined { Place::Ordinary } else { Place::of(headers.source.ip) };
        let is_plausible = port.is_joined
            || port.has_address(headers.destination.ip)
                && place != Place::Nowhere
                && self.ports.find(headers.source.ip).is_none();
        if is_plausible && let Some(outlet) = self.ports[number].reach(self.now) {
            if outlet.holds_up_uplink(length as usize, self.grace.is_used_up(), self.now) {
                return Some((number, true));
            }
            self.note_caller(number, place, &headers, head, 0);
            self.deliver(
                number,
                Record { length, ..Record::default() },
                head,
                frame,
                LINK + head.len(),
            );
        }
        Some((number, false))
    }

    /// `place` is the sender's, as the port sees it.
    #[inline]
    fn note_caller(
        &mut self,
        number: usize,
        place: Place,
        headers: &Headers,
        head: &[u8],
        serial: u32,
    ) {
        let port = &mut self.ports[number];
        if !port.policy.allows(place, headers.protocol, headers.source)
            && let Some(caller) = Caller::behind(headers, head, serial)
        {
            if !port.callers.contains(&caller) {
                port.wire.note(Lesson::Caller(caller));
            }
            port.callers.remember(caller);
        }
    }

    #[inline]
    fn deliver(&mut self, number: usize, record: Record, head: &[u8], rest: &Packet, skip: usize) {
        if let Some(outlet) = &mut self.ports[number].outlet {
            outlet.push(record, head, rest, skip);
            if self.touched.last() != Some(&number) {
                self.touched.push(number);
            }
        }
    }
}

fn link_header(port: Ip, segment_size: u16, is_v4: bool) -> UplinkHeader {
    let join = |parts: (&[u8], &[u8])| {
        let mut address = [0; 6];
        address[..parts.0.len()].copy_from_slice(parts.0);
        address[parts.0.len()..].copy_from_slice(parts.1);
        address
    };
    UplinkHeader {
        to: join((&HOST_LINK_PREFIX, &segment_size.to_be_bytes())),
        from: join((&LINK_PREFIX, &port.octets()[12..])),
        kind: if is_v4 { IPV4 } else { IPV6 }.to_be_bytes(),
    }
}
