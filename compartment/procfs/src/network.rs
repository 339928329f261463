//! `/proc/PID/net` and `/proc/sys/net`.

mod sockets;

use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::net::{IpAddr, Ipv4Addr};

use bulkhead_base::Result;
use bulkhead_inet::EPHEMERAL_PORTS;
use bulkhead_socket::links::{self, Link, Route};
use bulkhead_socket::{LARGEST_BUFFER, LONGEST_BACKLOG};
use linux_raw_sys::net::{AF_INET, AF_INET6};

use self::sockets::Table;
use crate::directory::{Fixed, Item, Items};
use crate::text::Text;

// From <linux/route.h>, <linux/if_addr.h> and Linux's <net/ipv6.h>.
const RTF_UP: u32 = 1;
const RTF_GATEWAY: u32 = 2;
const IFA_F_PERMANENT: u32 = 0x80;
const IPV6_ADDR_LOOPBACK: u32 = 0x10;

// GAP: there is no `netstat`, and no list of netlink sockets.
pub const NET: Items<()> = &[
    ("dev", Item::File(|_, _| devices())),
    ("icmp", Item::File(|_, _| sockets::inet(Table::Ping, AF_INET))),
    ("icmp6", Item::File(|_, _| sockets::inet(Table::Ping, AF_INET6))),
    ("if_inet6", Item::File(|_, _| addresses_v6())),
    ("ipv6_route", Item::File(|_, _| routes_v6())),
    ("raw", Item::File(|_, _| sockets::inet(Table::Raw, AF_INET))),
    ("raw6", Item::File(|_, _| sockets::inet(Table::Raw, AF_INET6))),
    ("route", Item::File(|_, _| routes_v4())),
    ("snmp", Item::File(|_, _| sockets::protocols())),
    ("sockstat", Item::File(|_, _| sockets::totals(AF_INET))),
    ("sockstat6", Item::File(|_, _| sockets::totals(AF_INET6))),
    ("tcp", Item::File(|_, _| sockets::inet(Table::Tcp, AF_INET))),
    ("tcp6", Item::File(|_, _| sockets::inet(Table::Tcp, AF_INET6))),
    ("udp", Item::File(|_, _| sockets::inet(Table::Udp, AF_INET))),
    ("udp6", Item::File(|_, _| sockets::inet(Table::Udp, AF_INET6))),
    ("unix", Item::File(|_, _| sockets::unix())),
];

pub const SYS_NET: Items<()> = &[
    ("core", Item::Directory(|_| Arc::new(Fixed(SYS_NET_CORE)))),
    ("ipv4", Item::Directory(|_| Arc::new(Fixed(SYS_NET_IPV4)))),
    ("ipv6", Item::Directory(|_| Arc::new(Fixed(SYS_NET_IPV6)))),
];

const SYS_NET_CORE: Items<()> = &[
    ("rmem_default", Item::File(|_, _| number(bulkhead_unix::BUFFER_SIZE))),
    ("rmem_max", Item::File(|_, _| number(LARGEST_BUFFER))),
    ("somaxconn", Item::File(|_, _| number(LONGEST_BACKLOG))),
    ("wmem_default", Item::File(|_, _| number(bulkhead_unix::BUFFER_SIZE))),
    ("wmem_max", Item::File(|_, _| number(LARGEST_BUFFER))),
];

const SYS_NET_IPV4: Items<()> = &[
    ("ip_forward", Item::File(|_, _| number(0))),
    ("ip_local_port_range", Item::File(|_, _| port_range())),
    ("ip_unprivileged_port_start", Item::File(|_, _| number(0))),
    ("tcp_fastopen", Item::File(|_, _| number(0))),
];

const SYS_NET_IPV6: Items<()> = &[("bindv6only", Item::File(|_, _| number(0)))];

fn number(value: u32) -> Result<Vec<u8>> {
    Text::of(format_args!("{value}\n"))
}

fn port_range() -> Result<Vec<u8>> {
    Text::of(format_args!("{}\t{}\n", EPHEMERAL_PORTS.start(), EPHEMERAL_PORTS.end()))
}

// GAP: errors and drops are not counted, and the format has no way to leave them out.
fn devices() -> Result<Vec<u8>> {
    const HEADING: &[u8] =
        b"Inter-|   Receive                                                |  Transmit\n \
        face |bytes    packets errs drop fifo frame compressed multicast\
        |bytes    packets errs drop fifo colls carrier compressed\n";
    let mut text = Text(HEADING.into());
    for Link { name, traffic, .. } in links::all() {
        let (received, sent) = (&traffic.received, &traffic.sent);
        write!(text, "{name:>6}: {:7} {:7}", received.bytes(), received.packets())?;
        text.push(b"    0    0    0     0          0         0")?;
        write!(text, " {:8} {:7}", sent.bytes(), sent.packets())?;
        text.push(b"    0    0    0     0       0          0\n")?;
    }
    Ok(text.0)
}

fn addresses_v6() -> Result<Vec<u8>> {
    let mut text = Text::default();
    for link @ Link { index, name, .. } in links::all() {
        for subnet in link.subnets() {
            let IpAddr::V6(address) = subnet.address else { continue };
            let scope = if address.is_loopback() { IPV6_ADDR_LOOPBACK } else { 0 };
            write!(text, "{:032x} {index:02x} {:02x}", address.to_bits(), subnet.prefix)?;
            writeln!(text, " {scope:02x} {IFA_F_PERMANENT:02x} {name:>8}")?;
        }
    }
    Ok(text.0)
}

fn routes_v4() -> Result<Vec<u8>> {
    const HEADING: &str =
        "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT";
    let word = |address: Ipv4Addr| u32::from_ne_bytes(address.octets());
    let mut text = Text::default();
    writeln!(text, "{HEADING:<127}")?;
    for Route { link, destination, prefix, gateway, .. } in links::routes() {
        let IpAddr::V4(destination) = destination else { continue };
        let (gateway, flags) = match gateway {
            Some(IpAddr::V4(gateway)) => (word(gateway), RTF_UP | RTF_GATEWAY),
            _ => (0, RTF_UP),
        };
        let (name, destination, mask) =
            (link.name, word(destination), word(links::netmask_v4(prefix)));
        let line = format!(
            "{name}\t{destination:08X}\t{gateway:08X}\t{flags:04X}\t0\t0\t0\t{mask:08X}\t0\t0\t0"
        );
        writeln!(text, "{line:<127}")?;
    }
    Ok(text.0)
}

fn routes_v6() -> Result<Vec<u8>> {
    let mut text = Text::default();
    for Route { link, destination, prefix, gateway, .. } in links::routes() {
        let IpAddr::V6(destination) = destination else { continue };
        let (gateway, flags) = match gateway {
            Some(IpAddr::V6(gateway)) => (gateway.to_bits(), RTF_UP | RTF_GATEWAY),
            _ => (0, RTF_UP),
        };
        write!(
            text,
            "{:032x} {prefix:02x} {:032x} 00 {gateway:032x} ",
            destination.to_bits(),
            0u128
        )?;
        writeln!(text, "00000000 00000000 00000000 {flags:08x} {:>8}", link.name)?;
    }
    Ok(text.0)
}
