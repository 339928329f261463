//! The Internet checksum (RFC 1071).

use bulkhead_packet::{Headers, ICMP_V4, TCP, UDP};

use super::{ip, set_word, word};

/// Fills in the checksums of a packet that has [`Headers`].
pub fn seal(packet: &mut [u8]) {
    let Some(headers) = Headers::parse(packet, packet.len()) else { return };
    seal_header(packet);
    let at = headers.transport + offset(headers.protocol);
    set_word(packet, at, 0);
    let checksum = match !transport_sum(&headers, packet) {
        // To UDP, zero means none.
        0 if headers.protocol == UDP => 0xffff,
        checksum => checksum,
    };
    set_word(packet, at, checksum);
}

/// Leaves the sum over the payload to a device, and says where in its header that goes.
pub fn seal_for_offload(headers: &Headers, packet: &mut [u8]) -> usize {
    seal_header(packet);
    let (offset, sum) = (offset(headers.protocol), fold(pseudo_header(headers, packet)));
    set_word(packet, headers.transport + offset, sum);
    offset
}

pub fn seal_header(packet: &mut [u8]) {
    if ip::is_v4(packet) {
        set_word(packet, 10, 0);
        set_word(packet, 10, !fold(sum(&packet[..ip::V4_HEADER])));
    }
}

pub fn is_header_sound(packet: &[u8]) -> bool {
    let is_sound = |header| fold(sum(header)) == 0xffff;
    !ip::is_v4(packet) || packet.get(..ip::V4_HEADER).is_some_and(is_sound)
}

pub fn is_transport_sound(headers: &Headers, packet: &[u8]) -> bool {
    let has_none = headers.protocol == UDP && word(packet, headers.transport + 6) == 0;
    if has_none { ip::is_v4(packet) } else { transport_sum(headers, packet) == 0xffff }
}

fn offset(protocol: u8) -> usize {
    match protocol {
        TCP => 16,
        UDP => 6,
        _ => 2,
    }
}

fn transport_sum(headers: &Headers, packet: &[u8]) -> u16 {
    let pseudo = if headers.protocol == ICMP_V4 { 0 } else { pseudo_header(headers, packet) };
    fold(pseudo + sum(&packet[headers.transport..]))
}

fn pseudo_header(headers: &Headers, packet: &[u8]) -> u64 {
    let addresses = &packet[if ip::is_v4(packet) { 12 } else { 8 }..headers.transport];
    let length = (packet.len() - headers.transport) as u16;
    sum(addresses) + sum(&[0, headers.protocol]) + sum(&length.to_be_bytes())
}

/// In little-endian words, which the compiler adds several at a time. The order comes out in `fold`.
fn sum(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let mut last = [0; 4];
    last[..rest.len()].copy_from_slice(rest);
    let value = |word: &[u8; 4]| u64::from(u32::from_le_bytes(*word));
    words.iter().map(value).sum::<u64>() + value(&last)
}

fn fold(mut sum: u64) -> u16 {
    while sum > 0xffff {
        sum = (sum >> 16) + (sum & 0xffff);
    }
    (sum as u16).swap_bytes()
}
