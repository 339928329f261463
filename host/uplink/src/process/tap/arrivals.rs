//! Frames from a tap, which anyone on its link may have written.

use bulkhead_packet::{Caller, Headers, Ip, Place, UDP};
use zerocopy::FromBytes;

use super::discovery::{self, Message};
use super::{Offload, fragments};
use crate::process::Context;
use crate::process::directory::{Directory, HOST, Resident, SERVICE};
use crate::process::reactor::Id;
use crate::process::wire::ethernet::{self, Arp, Frame, Mac};
use crate::process::wire::icmp::Kind;
use crate::process::wire::{checksum, ip};
use crate::tap::OFFLOAD_HEADER;

/// What a frame has to tell about one member.
pub enum News {
    Sighting(Sighting),
    /// A packet has been delivered that the member may want to answer.
    Call(Headers, Caller),
}

/// A neighbour's link address.
pub struct Sighting {
    pub ip: Ip,
    pub mac: Mac,
    /// The neighbour is asking for the member, which will soon have something to send back.
    pub is_calling: bool,
}

/// Delivers a packet, or answers for a member.
pub fn receive(cx: &mut Context, network: u32, bytes: &mut [u8]) -> Option<(Id, News)> {
    let (offload, _) = Offload::read_from_prefix(bytes).ok()?;
    let mut is_checked = offload.flags & (Offload::NEEDS_CHECKSUM | Offload::IS_CHECKED) != 0;
    let frame = Frame::parse(&mut bytes[OFFLOAD_HEADER..])?;
    let from = Some(frame.from).filter(|mac| is_single(*mac))?;
    let to = frame.to;
    if frame.kind == ethernet::ARP {
        return take_arp(&cx.directory, network, &Arp::parse(frame.payload)?);
    }

    let mut packet = &*frame.packet().filter(|packet| checksum::is_header_sound(packet))?;
    let whole;
    if let Some(fragment) = fragments::parse(packet) {
        addressee(&cx.directory, network, to)?;
        let tap = super::of(&mut cx.directory, network)?;
        whole = tap.reassembly.add(cx.reactor.now, fragment)?;
        (packet, is_checked) = (&whole, false);
    }
    let headers = Headers::parse(packet, packet.len())?;
    let is_sound = (is_checked || checksum::is_transport_sound(&headers, packet))
        && (headers.protocol != UDP || ip::udp_payload(&headers, packet).is_some());
    if !is_sound {
        return None;
    }
    let addressee = addressee(&cx.directory, network, to);
    if Kind::of(&headers) == Some(Kind::Other) {
        let message = discovery::parse(&headers, packet, from)?;
        return take_discovery(&cx.directory, network, addressee, message);
    }
    let recipient = addressee.filter(|it| it.station.has(headers.destination.ip))?;
    if !is_outsider(&cx.directory, recipient, headers.source.ip) {
        return None;
    }
    cx.node.deliver(recipient.v4, packet.len(), |copy| copy.copy_from_slice(packet));
    Some((recipient.id, News::Call(headers, Caller::behind(&headers, packet, 0)?)))
}

fn take_arp(directory: &Directory, network: u32, arp: &Arp) -> Option<(Id, News)> {
    let target = member(directory, network, Ip::v4(arp.target.1))?;
    let (mac, ip, own) = (arp.sender.0, Ip::v4(arp.sender.1), target.station.mac);
    if arp.is_request && is_single(mac) {
        let tap = directory.networks.get(&network)?.tap.as_ref()?;
        tap.send_frame([mac, own], ethernet::ARP, &arp.answer(own).to_bytes());
    }
    let news = News::Sighting(Sighting { ip, mac, is_calling: arp.is_request });
    (is_single(mac) && is_outsider(directory, target, ip)).then_some((target.id, news))
}

fn take_discovery(
    directory: &Directory,
    network: u32,
    addressee: Option<&Resident>,
    message: Message,
) -> Option<(Id, News)> {
    let (member, seen) = match message {
        Message::Solicitation { asker, mac, target } => {
            let member = member(directory, network, target).filter(|_| !target.is_v4())?;
            let tap = directory.networks.get(&network)?.tap.as_ref()?;
            discovery::advertise(tap, (member.station.mac, target), (mac, asker));
            (member, Sighting { ip: asker, mac, is_calling: true })
        }
        Message::Advertisement { target, mac } => {
            (addressee?, Sighting { ip: target, mac, is_calling: false })
        }
    };
    (is_single(seen.mac) && is_outsider(directory, member, seen.ip))
        .then_some((member.id, News::Sighting(seen)))
}

fn member(directory: &Directory, network: u32, ip: Ip) -> Option<&Resident> {
    candidate(directory, network, Some(ip)).filter(|it| it.station.has(ip))
}

fn addressee(directory: &Directory, network: u32, mac: Mac) -> Option<&Resident> {
    let ip = ethernet::member_of(mac).map(Ip::v4);
    candidate(directory, network, ip).filter(|it| it.station.mac == mac)
}

/// The only member that a frame for `ip` could concern.
fn candidate(directory: &Directory, network: u32, ip: Option<Ip>) -> Option<&Resident> {
    let joiner = directory.networks.get(&network)?.tap.as_ref()?.joiner;
    let resident = directory.resident(joiner.map(Ip::v4).or(ip)?);
    resident.filter(|it| it.network == network && !it.has_left)
}

/// Whether it is an address that a machine on the member's link could honestly have.
fn is_outsider(directory: &Directory, member: &Resident, ip: Ip) -> bool {
    if member.is_joined {
        // The node's own addresses mean nothing there.
        return ip::is_unicast(ip) && !member.station.has(ip);
    }
    !SERVICE.contains(&ip)
        && !HOST.contains(&ip)
        && Place::of(ip) != Place::Nowhere
        && directory.resident(ip).is_none()
}

fn is_single(mac: Mac) -> bool {
    mac[0] & 1 == 0
}
