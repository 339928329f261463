//! Answering requests.

use alloc::vec::Vec;
use core::net::IpAddr;

use bulkhead_base::{Errno, Result};
use bulkhead_socket::links::{self, LOOPBACK, Route};
use linux_raw_sys::net::{AF_INET, AF_INET6};
use linux_raw_sys::netlink::rtattr_type_t::RTA_DST;
use linux_raw_sys::netlink::*;
use zerocopy::{FromBytes, IntoBytes};

use crate::diagnosis;
use crate::format::{Header, Listing, Record, attribute};
use crate::records::{self, LinkHeader, RouteHeader};

const GET_LINK: u16 = RTM_GETLINK as u16;
const GET_ADDRESS: u16 = RTM_GETADDR as u16;
const GET_ROUTE: u16 = RTM_GETROUTE as u16;
const GET_NEIGHBOUR: u16 = RTM_GETNEIGH as u16;
/// Each subject has four kinds of message in a row: new, delete, get and set.
const VERBS: u16 = 4;

/// Returns the datagrams. An error quotes the whole request, unless the socket `is_brief`.
pub fn answer(
    protocol: u32,
    request: Header,
    body: &[u8],
    port: u32,
    is_brief: bool,
) -> Vec<Vec<u8>> {
    let has = |flags| u32::from(request.flags) & flags != 0;
    let seal = |record: Record, flags| record.into_message(flags, request.sequence, port);
    let outcome = match request.kind {
        kind if !has(NLM_F_REQUEST) || kind < NLMSG_MIN_TYPE as u16 || body.is_empty() => Ok(None),
        // No compartment has `CAP_NET_ADMIN`.
        kind if protocol == NETLINK_ROUTE && kind % VERBS != GET_LINK % VERBS => Err(Errno::EPERM),
        kind if has(NLM_F_DUMP) => {
            let mut listing = Listing::default();
            let mut add = |record| listing.add(&seal(record, NLM_F_MULTI));
            let listed = match protocol {
                NETLINK_ROUTE => {
                    dump(kind, body[0]).and_then(|all| all.into_iter().try_for_each(add))
                }
                _ => diagnosis::dump(kind, body, &mut add),
            };
            let done = seal(Record::new(NLMSG_DONE as u16, &0_i32), NLM_F_MULTI);
            match listed.and_then(|()| listing.end_with(done)) {
                Ok(datagrams) => return datagrams,
                Err(errno) => Err(errno),
            }
        }
        GET_LINK if protocol == NETLINK_ROUTE => one_link(body).map(Some),
        GET_ROUTE if protocol == NETLINK_ROUTE => one_route(body).map(Some),
        _ => Err(Errno::EOPNOTSUPP),
    };
    let error = outcome.as_ref().err().map_or(0, |errno| errno.number().wrapping_neg());
    let verdict = (error != 0 || has(NLM_F_ACK)).then(|| {
        let record = Record::new(NLMSG_ERROR as u16, &error).and(request.as_bytes());
        if error == 0 || is_brief { seal(record, NLM_F_CAPPED) } else { seal(record.and(body), 0) }
    });
    outcome.ok().flatten().map(|record| seal(record, 0)).into_iter().chain(verdict).collect()
}

// GAP: the local routing table, rules and queueing disciplines are not listed.
fn dump(kind: u16, family: u8) -> Result<Vec<Record>> {
    let families = [AF_INET as u8, AF_INET6 as u8];
    let wanted = families.into_iter().filter(|&it| it == family || !families.contains(&family));
    let addresses = |family| {
        let all = links::all().flat_map(|link| link.subnets().map(move |subnet| (link, subnet)));
        all.filter(move |(_, subnet)| records::family(subnet.address) == family)
    };
    let routes =
        |family| links::routes().filter(move |route| records::family(route.destination) == family);
    Ok(match kind {
        GET_LINK => links::all().map(records::link).collect(),
        GET_ADDRESS => wanted
            .flat_map(addresses)
            .map(|(link, subnet)| records::address(link, subnet))
            .collect(),
        GET_ROUTE => wanted.flat_map(routes).map(records::route).collect(),
        // No link uses ARP or neighbour discovery.
        GET_NEIGHBOUR => Vec::new(),
        _ => return Err(Errno::EOPNOTSUPP),
    })
}

fn one_link(body: &[u8]) -> Result<Record> {
    let (header, attributes) = LinkHeader::read_from_prefix(body).map_err(|_| Errno::EINVAL)?;
    let link = match header.index {
        0 => links::named(attribute(attributes, IFLA_IFNAME as u16).ok_or(Errno::EINVAL)?),
        index => links::numbered(index),
    };
    link.map(records::link).ok_or(Errno::ENODEV)
}

fn one_route(body: &[u8]) -> Result<Record> {
    let (header, attributes) = RouteHeader::read_from_prefix(body).map_err(|_| Errno::EINVAL)?;
    let bytes = attribute(attributes, RTA_DST as u16).ok_or(Errno::EINVAL)?;
    let destination = match u32::from(header.family) {
        AF_INET => bytes.first_chunk::<4>().copied().map(IpAddr::from),
        AF_INET6 => bytes.first_chunk::<16>().copied().map(IpAddr::from),
        _ => return Err(Errno::EOPNOTSUPP),
    };
    let destination = destination.ok_or(Errno::EINVAL)?;
    let prefix = if destination.is_ipv4() { 32 } else { 128 };
    let own =
        links::all().flat_map(|link| link.subnets()).map(|subnet| subnet.address).find(|own| {
            *own == destination
                || own.is_loopback()
                    && destination.is_loopback()
                    && own.is_ipv4() == destination.is_ipv4()
        });
    let local =
        own.map(|source| Route { link: LOOPBACK, destination, prefix, gateway: None, source });
    let matching = links::routes()
        .filter(|route| links::masked(destination, route.prefix) == route.destination);
    let route = local.or(matching.max_by_key(|route| route.prefix)).ok_or(Errno::ENETUNREACH)?;
    Ok(records::path(Route { destination, prefix, ..route }))
}

#[cfg(test)]
mod tests {
    use bulkhead_abi::network::Interface;
    use bulkhead_socket::INTERFACE;
    use linux_raw_sys::netlink::rtattr_type_t::{RTA_GATEWAY, RTA_OIF};
    use zerocopy::FromZeros;

    use super::*;
    use crate::format::messages;

    fn way_to(address: [u8; 4]) -> Vec<u8> {
        let (v4, gateway_v4) = ([10, 1, 2, 3], [10, 1, 0, 1]);
        INTERFACE.set(Interface { v4, gateway_v4, prefix_v4: 16, ..Interface::new_zeroed() });
        let mut header = RouteHeader::default();
        header.family = AF_INET as u8;
        Record::new(GET_ROUTE, &header).with(RTA_DST as u16, &address).into_message(
            NLM_F_REQUEST,
            1,
            0,
        )
    }

    fn answers(request: &[u8]) -> Vec<Vec<u8>> {
        messages(request)
            .flat_map(|(header, body)| answer(NETLINK_ROUTE, header, body, 1, false))
            .collect()
    }

    #[test]
    fn the_longest_prefix_decides_the_way() {
        let way = |address| {
            let answer = answers(&way_to(address)).concat();
            let attributes = &answer[size_of::<(Header, RouteHeader)>()..];
            let first_byte = |kind| attribute(attributes, kind as u16).map(|value| value[0]);
            (first_byte(RTA_OIF), first_byte(RTA_GATEWAY))
        };
        assert_eq!(way([10, 1, 2, 3]), (Some(1), None));
        assert_eq!(way([10, 1, 9, 9]), (Some(2), None));
        assert_eq!(way([10, 2, 0, 1]), (Some(2), Some(10)));
    }

    #[test]
    fn a_damaged_request_gets_whole_answers_or_none() {
        let request = way_to([10, 2, 0, 1]);
        for (index, byte) in
            (0..request.len()).flat_map(|index| (0..=255).map(move |byte| (index, byte)))
        {
            let mut damaged = request.clone();
            damaged[index] = byte;
            for answer in answers(&damaged) {
                let lengths = messages(&answer).map(|(header, _)| header.length as usize);
                assert_eq!(lengths.sum::<usize>(), answer.len());
            }
        }
    }
}
