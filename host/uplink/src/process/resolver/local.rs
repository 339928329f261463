//! The names that are known without asking.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use bulkhead_packet::Ip;
use simple_dns::rdata::{PTR, RData};
use simple_dns::{CLASS, Name, RCODE, ResourceRecord, TYPE};

use super::query::Query;
use crate::process::directory::{Directory, HOST};

const HOST_NAMES: [&str; 2] = ["host.bulkhead.internal", "host.docker.internal"];
const LOOPBACK: [Ip; 2] = [Ip::v4(Ipv4Addr::LOCALHOST), Ip::v6(Ipv6Addr::LOCALHOST)];

/// In seconds. A neighbour that is made again may have another address.
const TIME_TO_LIVE: u32 = 5;

type Records = Vec<ResourceRecord<'static>>;

/// Those that are the same for all, and so tell a confined member nothing.
pub fn fixed(query: &Query) -> Option<Records> {
    match query.name.as_deref()? {
        name if HOST_NAMES.contains(&name) => Some(addresses(query, name, &HOST)),
        // RFC 6761, section 6.3.
        name if name.rsplit('.').next() == Some("localhost") => {
            Some(addresses(query, name, &LOOPBACK))
        }
        _ => None,
    }
}

pub fn find(
    directory: &Directory,
    network: u32,
    uses_hosts: bool,
    query: &Query,
) -> Option<(RCODE, Records)> {
    let name = query.name.as_deref()?;
    let Some(ip) = reversed(name) else {
        let is_address = matches!(TYPE::from(query.kind), TYPE::A | TYPE::AAAA);
        let hosts = directory.hosts.get(name).filter(|_| uses_hosts && is_address);
        let found = directory.named(network, name).or(hosts.map(Vec::as_slice))?;
        return Some((RCODE::NoError, addresses(query, name, found)));
    };
    let neighbour = directory.resident(ip).filter(|it| it.network == network && network != 0);
    let found = neighbour.and_then(|it| it.names.first().map(String::as_str));
    let Some(found) = found.or(HOST.contains(&ip).then_some(HOST_NAMES[0])) else {
        return directory.is_private(ip).then(|| (RCODE::NameError, Vec::new()));
    };
    let pointer = Name::new(found).ok().filter(|_| TYPE::from(query.kind) == TYPE::PTR);
    let records = pointer.map(|pointer| record(name, RData::PTR(PTR(pointer))));
    Some((RCODE::NoError, records.into_iter().collect()))
}

fn addresses(query: &Query, name: &str, addresses: &[Ip]) -> Records {
    let data =
        addresses.iter().filter_map(|&ip| match (TYPE::from(query.kind), IpAddr::from(ip)) {
            (TYPE::A, IpAddr::V4(address)) => Some(RData::A(address.into())),
            (TYPE::AAAA, IpAddr::V6(address)) => Some(RData::AAAA(address.into())),
            _ => None,
        });
    data.map(|data| record(name, data)).collect()
}

fn record(name: &str, data: RData) -> ResourceRecord<'static> {
    ResourceRecord::new(Name::new_unchecked(name), CLASS::IN, TIME_TO_LIVE, data).into_owned()
}

/// The address that a name in `in-addr.arpa` or `ip6.arpa` stands for.
fn reversed(name: &str) -> Option<Ip> {
    if let Some(octets) = name.strip_suffix(".in-addr.arpa") {
        let backwards: Ipv4Addr = octets.parse().ok()?;
        return Some(Ip::v4(backwards.to_bits().swap_bytes().into()));
    }
    let nibbles = name.strip_suffix(".ip6.arpa").filter(|nibbles| nibbles.len() == 63)?;
    let digits: String = nibbles.rsplit('.').collect();
    u128::from_str_radix(&digits, 16).ok().filter(|_| digits.len() == 32).map(Ip)
}
