//! How a link, an address and a route are described.

use core::net::IpAddr;

use bulkhead_socket::links::{LOOPBACK, Link, Route, Subnet};
use linux_raw_sys::net::net_device_flags::IFF_LOWER_UP;
use linux_raw_sys::net::{AF_INET, AF_INET6};
use linux_raw_sys::netlink::rt_class_t::RT_TABLE_MAIN;
use linux_raw_sys::netlink::rt_scope_t::{RT_SCOPE_HOST, RT_SCOPE_LINK, RT_SCOPE_UNIVERSE};
use linux_raw_sys::netlink::rtattr_type_t::{
    RTA_DST, RTA_GATEWAY, RTA_OIF, RTA_PREFSRC, RTA_TABLE,
};
use linux_raw_sys::netlink::*;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::format::Record;

// From <linux/if.h>.
const IF_OPER_UNKNOWN: u8 = 0;
const IF_OPER_UP: u8 = 6;
/// In a `struct rtnl_link_stats`.
const COUNTERS: usize = 24;

/// A `struct ifinfomsg`.
#[repr(C)]
#[derive(Default, FromBytes, IntoBytes, Immutable)]
pub struct LinkHeader {
    family: u16,
    hardware_type: u16,
    pub index: u32,
    flags: u32,
    changed: u32,
}

/// A `struct ifaddrmsg`.
#[repr(C)]
#[derive(IntoBytes, Immutable)]
struct AddressHeader {
    family: u8,
    prefix: u8,
    flags: u8,
    scope: u8,
    index: u32,
}

/// A `struct rtmsg`.
#[repr(C)]
#[derive(Default, FromBytes, IntoBytes, Immutable)]
pub struct RouteHeader {
    pub family: u8,
    prefix: u8,
    source_prefix: u8,
    service: u8,
    table: u8,
    origin: u8,
    scope: u8,
    kind: u8,
    flags: u32,
}

pub fn family(address: IpAddr) -> u8 {
    (if address.is_ipv4() { AF_INET } else { AF_INET6 }) as u8
}

fn is_loopback(link: Link) -> bool {
    link.index == LOOPBACK.index
}

// GAP: errors and drops are not counted, and the format has no way to leave them out.
pub fn link(link: Link) -> Record {
    let Link { hardware_type, index, traffic, .. } = link;
    let flags = link.flags | IFF_LOWER_UP as u32;
    let (received, sent, mut counters) = (&traffic.received, &traffic.sent, [0; COUNTERS]);
    counters[..4].copy_from_slice(&[
        received.packets(),
        sent.packets(),
        received.bytes(),
        sent.bytes(),
    ]);
    let (state, broadcast) =
        if is_loopback(link) { (IF_OPER_UNKNOWN, 0) } else { (IF_OPER_UP, u8::MAX) };
    Record::new(
        RTM_NEWLINK as u16,
        &LinkHeader { hardware_type, index, flags, ..LinkHeader::default() },
    )
    .with(IFLA_IFNAME as u16, &[link.name.as_bytes(), b"\0"].concat()[..])
    .with(IFLA_TXQLEN as u16, &0_u32)
    .with(IFLA_OPERSTATE as u16, &state)
    .with(IFLA_LINKMODE as u16, &0_u8)
    .with(IFLA_MTU as u16, &link.mtu)
    .with(IFLA_GROUP as u16, &0_u32)
    .with(IFLA_QDISC as u16, b"noqueue\0")
    .with(IFLA_ADDRESS as u16, &link.hardware_address)
    .with(IFLA_BROADCAST as u16, &[broadcast; 6])
    .with(IFLA_STATS64 as u16, &counters)
    .with(IFLA_STATS as u16, &counters.map(|count| count as u32))
}

pub fn address(link: Link, Subnet { address, prefix, .. }: Subnet) -> Record {
    let scope = if is_loopback(link) { RT_SCOPE_HOST } else { RT_SCOPE_UNIVERSE } as u8;
    let (family, flags) = (family(address), IFA_F_PERMANENT as u8);
    let header = AddressHeader { family, prefix, flags, scope, index: link.index };
    let mut record =
        Record::new(RTM_NEWADDR as u16, &header).with_address(IFA_ADDRESS as u16, address);
    if address.is_ipv4() {
        let label = [link.name.as_bytes(), b"\0"].concat();
        record = record.with_address(IFA_LOCAL as u16, address).with(IFA_LABEL as u16, &label[..]);
    }
    // It is preferred and valid for ever.
    record.with(IFA_CACHEINFO as u16, &[u32::MAX, u32::MAX, 0, 0])
}

/// As it stands in the table.
pub fn route(route: Route) -> Record {
    let has_source = route.gateway.is_none() && route.destination.is_ipv4();
    let scope = if has_source { RT_SCOPE_LINK } else { RT_SCOPE_UNIVERSE } as u8;
    describe(route, RouteHeader { scope, ..RouteHeader::default() })
        .with_address(RTA_PREFSRC as u16, has_source.then_some(route.source))
}

/// The way to one address.
pub fn path(route: Route) -> Record {
    let flags = if route.destination.is_ipv4() { RTM_F_CLONED } else { 0 };
    describe(route, RouteHeader { flags, ..RouteHeader::default() })
        .with_address(RTA_PREFSRC as u16, route.source)
}

fn describe(Route { link, destination, prefix, gateway, .. }: Route, rest: RouteHeader) -> Record {
    let kind = if is_loopback(link) { RTN_LOCAL } else { RTN_UNICAST } as u8;
    let origin = if gateway.is_none() { RTPROT_KERNEL } else { RTPROT_BOOT } as u8;
    let (family, table) = (family(destination), RT_TABLE_MAIN as u8);
    Record::new(RTM_NEWROUTE as u16, &RouteHeader { family, prefix, table, origin, kind, ..rest })
        .with(RTA_TABLE as u16, &u32::from(table))
        .with_address(RTA_DST as u16, (prefix != 0).then_some(destination))
        .with_address(RTA_GATEWAY as u16, gateway)
        .with(RTA_OIF as u16, &link.index)
}
