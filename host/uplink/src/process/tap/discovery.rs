//! IPv6's neighbour solicitations and advertisements (RFC 4861, sections 4.3 and 4.4).

use bulkhead_packet::{Headers, ICMP_V6, Ip};

use super::Tap;
use crate::process::wire::ethernet::{self, Mac};
use crate::process::wire::{checksum, field, ip};

const SOLICITATION: u8 = 135;
const ADVERTISEMENT: u8 = 136;
const SOLICITED: u8 = 0x40;
const OVERRIDE: u8 = 0x20;

/// Options.
const SOURCE_MAC: u8 = 1;
const TARGET_MAC: u8 = 2;

const ALL_NODES: Ip = Ip(0xff02 << 112 | 1);
const SOLICITED_NODES: u128 = 0xff02 << 112 | 0x1_ff00_0000;

pub enum Message {
    Solicitation { asker: Ip, mac: Mac, target: Ip },
    Advertisement { target: Ip, mac: Mac },
}

/// `from` stands in for a link address that the message leaves out.
pub fn parse(headers: &Headers, packet: &[u8], from: Mac) -> Option<Message> {
    // Whatever has crossed a router has a lower hop limit.
    if headers.protocol != ICMP_V6 || packet[7] != ip::HOP_LIMIT {
        return None;
    }
    let target = Ip::from(field::<16>(packet, headers.transport + 8)?);
    let mac = match field::<8>(packet, headers.transport + 24) {
        Some([SOURCE_MAC | TARGET_MAC, 1, mac @ ..]) => mac,
        _ => from,
    };
    match headers.detail {
        _ if target.is_v4() => None,
        SOLICITATION => Some(Message::Solicitation { asker: headers.source.ip, mac, target }),
        ADVERTISEMENT => Some(Message::Advertisement { target, mac }),
        _ => None,
    }
}

pub fn solicit(tap: &Tap, own: (Mac, Ip), target: Ip) {
    let group = Ip(SOLICITED_NODES | target.0 & 0xff_ffff);
    send(tap, own, multicast(group), [SOLICITATION, 0, SOURCE_MAC], target);
}

pub fn advertise(tap: &Tap, own: (Mac, Ip), asker: (Mac, Ip)) {
    // An asker without an address is making sure that this one is free.
    let (to, flags) = match asker.1 {
        Ip(0) => (multicast(ALL_NODES), OVERRIDE),
        _ => (asker, SOLICITED | OVERRIDE),
    };
    send(tap, own, to, [ADVERTISEMENT, flags, TARGET_MAC], own.1);
}

fn multicast(group: Ip) -> (Mac, Ip) {
    let [.., a, b, c, d] = group.octets();
    ([0x33, 0x33, a, b, c, d], group)
}

fn send(tap: &Tap, from: (Mac, Ip), to: (Mac, Ip), [kind, flags, option]: [u8; 3], target: Ip) {
    let body = [&[kind, 0, 0, 0, flags, 0, 0, 0][..], &target.octets(), &[option, 1], &from.0];
    let mut packet = ip::packet(from.1, to.1, ICMP_V6, &body);
    checksum::seal(&mut packet);
    tap.send_frame([to.0, from.0], ethernet::IPV6, &packet);
}
