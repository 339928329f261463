//! Datagrams that are longer than a frame (RFC 791, section 3.2, and RFC 8200, section 4.5). Inside
//! the node they are whole.

use std::collections::VecDeque;
use std::net::Ipv4Addr;
use std::ops::Range;

use bulkhead_packet::Ip;

use crate::process::reactor::{SECOND, Time};
use crate::process::wire::ip::{self, V4_HEADER, V6_HEADER};
use crate::process::wire::{checksum, field, set_word, word};

const V4_MORE: u16 = 0x2000;
const V6_FRAGMENT: u8 = 44;
const V6_EXTENSION: usize = 8;

/// On one tap, which so holds 4 MiB at most. The oldest makes way.
const MAX_DATAGRAMS: usize = 64;
const MAX_PIECES: usize = 128;
const PATIENCE: Time = 10 * SECOND;

/// Gives `send` the headers and the payload of each fragment.
pub fn cut(packet: &[u8], mtu: usize, identification: u32, mut send: impl FnMut(&[u8], &[u8])) {
    let is_v4 = ip::is_v4(packet);
    let (header, body) = packet.split_at(if is_v4 { V4_HEADER } else { V6_HEADER });
    let mut header = header.to_vec();
    if !is_v4 {
        header.extend([header[6], 0, 0, 0]);
        header.extend(identification.to_be_bytes());
        header[6] = V6_FRAGMENT;
    }
    let size = (mtu - header.len()) & !7;
    for (index, piece) in body.chunks(size).enumerate() {
        let (offset, has_more) = (index * size, (index + 1) * size < body.len());
        if is_v4 {
            set_word(&mut header, 2, (V4_HEADER + piece.len()) as u16);
            set_word(&mut header, 6, (offset / 8) as u16 | if has_more { V4_MORE } else { 0 });
            checksum::seal_header(&mut header);
        } else {
            set_word(&mut header, 4, (V6_EXTENSION + piece.len()) as u16);
            set_word(&mut header, V6_HEADER + 2, offset as u16 | u16::from(has_more));
        }
        send(&header, piece);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Key {
    from: Ip,
    to: Ip,
    protocol: u8,
    identification: u32,
}

pub struct Fragment<'a> {
    key: Key,
    offset: usize,
    has_more: bool,
    piece: &'a [u8],
}

/// `None` if the packet is no fragment.
pub fn parse(packet: &[u8]) -> Option<Fragment<'_>> {
    if *packet.first()? == 0x45 {
        let (piece, place) = (packet.get(V4_HEADER..)?, word(packet, 6));
        let address = |at| field(packet, at).map(|octets: [u8; 4]| Ip::v4(Ipv4Addr::from(octets)));
        let (protocol, identification) = (packet[9], word(packet, 4).into());
        let key = Key { from: address(12)?, to: address(16)?, protocol, identification };
        let (offset, has_more) = (usize::from(place & 0x1fff) * 8, place & V4_MORE != 0);
        return (offset > 0 || has_more).then_some(Fragment { key, offset, has_more, piece });
    }
    let piece = packet.get(V6_HEADER + V6_EXTENSION..)?;
    let address = |at| field::<16>(packet, at).map(Ip::from).filter(|ip| !ip.is_v4());
    let (protocol, place) = (packet[V6_HEADER], word(packet, V6_HEADER + 2));
    let identification = u32::from_be_bytes(field(packet, V6_HEADER + 4)?);
    let key = Key { from: address(8)?, to: address(24)?, protocol, identification };
    let fragment =
        Fragment { key, offset: usize::from(place & !7), has_more: place & 1 != 0, piece };
    (packet[0] >> 4 == 6 && packet[6] == V6_FRAGMENT).then_some(fragment)
}

struct Partial {
    key: Key,
    deadline: Time,
    body: Vec<u8>,
    pieces: Vec<Range<usize>>,
    /// Known from the last fragment.
    length: Option<usize>,
}

#[derive(Default)]
pub struct Reassembly(VecDeque<Partial>);

impl Reassembly {
    /// Returns the packet that it completes. Fragments that overlap spoil their datagram (RFC 5722).
    pub fn add(&mut self, now: Time, fragment: Fragment) -> Option<Vec<u8>> {
        let Fragment { key, offset, has_more, piece } = fragment;
        while self.0.pop_front_if(|partial| partial.deadline <= now).is_some() {}
        let index = self.0.iter().rposition(|partial| partial.key == key).unwrap_or_else(|| {
            if self.0.len() == MAX_DATAGRAMS {
                self.0.pop_front();
            }
            let (body, pieces, length) = Default::default();
            self.0.push_back(Partial { key, deadline: now + PATIENCE, body, pieces, length });
            self.0.len() - 1
        });
        let (partial, range) = (&mut self.0[index], offset..offset + piece.len());
        if partial.pieces.contains(&range) {
            return None;
        }
        let overlaps = partial.pieces.iter().any(|old| old.start < range.end && offset < old.end);
        if overlaps || range.end > 0xffff || partial.pieces.len() == MAX_PIECES {
            self.0.remove(index);
            return None;
        }
        partial.body.resize(partial.body.len().max(range.end), 0);
        partial.body[range.clone()].copy_from_slice(piece);
        partial.length = partial.length.or((!has_more).then_some(range.end));
        partial.pieces.push(range);

        let received: usize = partial.pieces.iter().map(Range::len).sum();
        if partial.length != Some(received) || partial.body.len() != received {
            return None;
        }
        let body = [&self.0.remove(index)?.body[..]];
        let mut packet = vec![0; ip::length(key.to, &body)?];
        ip::compose(&mut packet, key.from, key.to, key.protocol, &body);
        Some(packet)
    }
}
