//! Whether a compartment can stand in for a namespace's own stack, and with which settings.

use std::cmp::Reverse;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use bulkhead_abi::network::LARGEST_MTU;

use super::records::{Link, Records};
use crate::tap::LEAST_MTU;
use crate::{Hop, Mac, Route, Station, Subnet};

/// Each packet's route is sought from the first to the last.
pub const MAX_ROUTES: usize = 1024;

#[derive(Debug, PartialEq, Eq)]
pub struct Shape {
    pub(super) index: u32,
    pub(super) name: String,
    pub mac: Mac,
    /// Each with its prefix. It has at least one.
    pub v4: Option<(Ipv4Addr, u8)>,
    pub v6: Option<(Ipv6Addr, u8)>,
    /// The least of the interface's and its routes', since a compartment has only one.
    pub mtu: u32,
    /// As in [`Wiring`](crate::Wiring).
    pub routes: Vec<Route>,
    pub neighbours: Vec<(IpAddr, Mac)>,
}

impl Shape {
    /// The error names what a compartment cannot do as Linux would.
    pub(super) fn of(records: &Records) -> Result<Self, String> {
        let link = only_interface(records)?;
        let name = &link.name;
        let mac = link.mac.ok_or_else(|| format!("its interface {name} is not Ethernet"))?;
        if !link.is(libc::IFF_UP) {
            return Err(format!("its interface {name} is down"));
        }
        if link.is(libc::IFF_NOARP) {
            return Err(format!("its interface {name} does without ARP"));
        }
        if let Some(priority) = records.rules.first() {
            return Err(format!("it has a routing rule of its own, at priority {priority}"));
        }
        let (mut v4, mut v6) = (None, None);
        for each in &records.addresses {
            let Subnet { address, prefix } = each.subnet;
            let is_second = match address {
                _ if address.is_loopback() => continue,
                IpAddr::V6(address) if address.is_unicast_link_local() => continue,
                _ if each.link != link.index => {
                    return Err(format!("it has the address {address} beside those of {name}"));
                }
                IpAddr::V4(address) => v4.replace((address, prefix)).is_some(),
                IpAddr::V6(address) => v6.replace((address, prefix)).is_some(),
            };
            if is_second {
                return Err(format!("{name} has a second address of one IP version, {address}"));
            }
        }
        if v4.is_none() && v6.is_none() {
            return Err(format!("its interface {name} has no address"));
        }
        let mtu = records.routes.iter().filter_map(|route| route.mtu).fold(link.mtu, u32::min);
        if mtu < LEAST_MTU {
            return Err(format!("its MTU of {mtu} is below {LEAST_MTU}"));
        }
        let neighbours = records.neighbours.iter().filter(|each| each.link == link.index);
        Ok(Self {
            index: link.index,
            name: name.clone(),
            mac,
            v4,
            v6,
            mtu: mtu.min(LARGEST_MTU),
            routes: routes(records, link)?,
            neighbours: neighbours.map(|each| (each.address, each.mac)).collect(),
        })
    }

    pub fn station(&self) -> Station {
        let v4 = self.v4.map_or(Ipv4Addr::UNSPECIFIED, |(address, _)| address);
        let v6 = self.v6.map_or(Ipv6Addr::UNSPECIFIED, |(address, _)| address);
        Station { mac: self.mac, v4, v6 }
    }

    /// Those of the default routes.
    pub fn gateways(&self) -> (Option<Ipv4Addr>, Option<Ipv6Addr>) {
        let (mut v4, mut v6) = (None, None);
        for route in self.routes.iter().filter(|route| route.destination.prefix == 0) {
            match route.hop {
                Hop::Gateway(IpAddr::V4(gateway)) => v4 = v4.or(self.v4.and(Some(gateway))),
                Hop::Gateway(IpAddr::V6(gateway)) => v6 = v6.or(self.v6.and(Some(gateway))),
                Hop::Direct | Hop::Nowhere => {}
            }
        }
        (v4, v6)
    }
}

fn only_interface(records: &Records) -> Result<&Link, String> {
    match records.interfaces().collect::<Vec<_>>()[..] {
        [] => Err("it has no interface but its loopback".to_owned()),
        [link] => Ok(link),
        ref all => {
            let names: Vec<_> = all.iter().map(|link| link.name.as_str()).collect();
            Err(format!("it has several interfaces ({})", names.join(", ")))
        }
    }
}

fn routes(records: &Records, link: &Link) -> Result<Vec<Route>, String> {
    if records.routes.len() > MAX_ROUTES {
        return Err(format!("it has more than {MAX_ROUTES} routes"));
    }
    let mut sorted: Vec<_> = records.routes.iter().collect();
    sorted.sort_by_key(|route| (Reverse(route.destination.prefix), route.metric));
    let mut routes = Vec::new();
    for route in sorted {
        let destination @ Subnet { address, prefix } = route.destination;
        let why = match route.hop {
            Ok(hop) if hop == Hop::Nowhere || route.link == Some(link.index) => {
                routes.push(Route { destination, hop });
                continue;
            }
            // Linux makes these for each interface, and the one in use has its own.
            _ if is_local(address) => continue,
            Ok(_) => &format!("does not lead through {}", link.name),
            Err(why) => why,
        };
        return Err(format!("its route to {address}/{prefix} {why}"));
    }
    Ok(routes)
}

fn is_local(address: IpAddr) -> bool {
    address.is_loopback() || matches!(address, IpAddr::V6(v6) if v6.is_unicast_link_local())
}
