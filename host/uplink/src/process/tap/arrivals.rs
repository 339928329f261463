//! Frames from a tap, which anyone on its link may have written.

use bulkhead_packet::{Headers, Ip, Place, UDP};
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

/// A neighbour's link address, which a member may want to know.
pub struct News {
    pub member: Id,
    pub ip: Ip,
    pub mac: Mac,
    /// The neighbour is asking for the member, which will soon have something to send back.
    pub is_calling: bool,
}

/// Delivers a packet, or answers for a member.
pub fn receive(cx: &mut Context, network: u32, bytes: &mut [u8]) -> Option<News> {
    let (offload, _) = Offload::read_from_prefix(bytes).ok()?;
    let mut is_checked = offload.flags & (Offload::NEEDS_CHECKSUM | Offload::IS_CHECKED) != 0;
    let frame = Frame::parse(&mut bytes[OFFLOAD_HEADER..])?;
    let from = Some(frame.from).filter(|mac| is_single(*mac))?;
    let addressee = ethernet::member_of(frame.to)
        .and_then(|v4| member(&cx.directory, network, Ip::v4(v4)))
        .map(|it| it.id);
    if frame.kind == ethernet::ARP {
        return take_arp(&cx.directory, network, &Arp::parse(frame.payload)?);
    }

    let mut packet = &*frame.packet().filter(|packet| checksum::is_header_sound(packet))?;
    let whole;
    if let Some(fragment) = fragments::parse(packet) {
        let tap = super::of(&mut cx.directory, addressee.and(Some(network))?)?;
        whole = tap.reassembly.add(cx.reactor.now, fragment)?;
        (packet, is_checked) = (&whole, false);
    }
    let headers = Headers::parse(packet, packet.len())?;
    let is_sound = (is_checked || checksum::is_transport_sound(&headers, packet))
        && (headers.protocol != UDP || ip::udp_payload(&headers, packet).is_some());
    if !is_sound {
        return None;
    }
    if Kind::of(&headers) == Some(Kind::Other) {
        let message = discovery::parse(&headers, packet, from)?;
        return take_discovery(&cx.directory, network, addressee, message);
    }
    let recipient = member(&cx.directory, network, headers.destination.ip)?;
    if addressee == Some(recipient.id) && is_outsider(&cx.directory, headers.source.ip) {
        cx.node.deliver(recipient.v4, packet.len(), |copy| copy.copy_from_slice(packet));
    }
    None
}

fn take_arp(directory: &Directory, network: u32, arp: &Arp) -> Option<News> {
    let target = member(directory, network, Ip::v4(arp.target.1))?;
    let (mac, ip, own) = (arp.sender.0, Ip::v4(arp.sender.1), ethernet::mac_of(target.v4));
    if arp.is_request && is_single(mac) {
        let tap = directory.networks.get(&network)?.tap.as_ref()?;
        tap.send_frame([mac, own], ethernet::ARP, &arp.answer(own).to_bytes());
    }
    let news = News { member: target.id, ip, mac, is_calling: arp.is_request };
    (is_single(mac) && is_outsider(directory, ip)).then_some(news)
}

fn take_discovery(
    directory: &Directory,
    network: u32,
    addressee: Option<Id>,
    message: Message,
) -> Option<News> {
    let news = match message {
        Message::Solicitation { asker, mac, target } => {
            let member = member(directory, network, target).filter(|_| !target.is_v4())?;
            let tap = directory.networks.get(&network)?.tap.as_ref()?;
            discovery::advertise(tap, (ethernet::mac_of(member.v4), target), (mac, asker));
            News { member: member.id, ip: asker, mac, is_calling: true }
        }
        Message::Advertisement { target, mac } => {
            News { member: addressee?, ip: target, mac, is_calling: false }
        }
    };
    (is_single(news.mac) && is_outsider(directory, news.ip)).then_some(news)
}

fn member(directory: &Directory, network: u32, ip: Ip) -> Option<&Resident> {
    directory.resident(ip).filter(|it| it.network == network && !it.has_left)
}

/// Whether it is an address that a machine on the link could honestly have.
fn is_outsider(directory: &Directory, ip: Ip) -> bool {
    !SERVICE.contains(&ip)
        && !HOST.contains(&ip)
        && Place::of(ip) != Place::Nowhere
        && directory.resident(ip).is_none()
}

fn is_single(mac: Mac) -> bool {
    mac[0] & 1 == 0
}
