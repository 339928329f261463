//! Which networks there are, and who has which address and name.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use bulkhead_abi::network::{HOST_V4, HOST_V6, SERVICE_V4, SERVICE_V6};
use bulkhead_packet::{Endpoint, Ip};

use super::reactor::Id;
use super::tap::Tap;
use super::wire::ethernet;
use crate::{HostNames, Member, Station, Subnet};

pub const HOST: [Ip; 2] = [Ip::v4(HOST_V4), Ip::v6(HOST_V6)];
pub const SERVICE: [Ip; 2] = [Ip::v4(SERVICE_V4), Ip::v6(SERVICE_V6)];

pub struct Network {
    pub subnets: Vec<Subnet>,
    pub tap: Option<Tap>,
}

#[derive(Clone)]
pub struct Resident {
    pub id: Id,
    pub network: u32,
    /// What it is found by. One that has joined a namespace has only a label here.
    pub v4: Ipv4Addr,
    pub v6: Ipv6Addr,
    /// What its packets and frames carry.
    pub station: Station,
    pub is_joined: bool,
    /// In lower case.
    pub names: Vec<String>,
    /// Its last frames may still be on their way.
    pub has_left: bool,
}

#[derive(Default)]
pub struct Directory {
    pub networks: HashMap<u32, Network>,
    pub name_servers: Vec<SocketAddr>,
    /// The host's `/etc/hosts`.
    pub hosts: HashMap<String, Vec<Ip>>,
    /// Under each of their two addresses.
    residents: HashMap<Ip, Resident>,
    names: HashMap<(u32, String), Vec<Ip>>,
}

impl Subnet {
    pub(crate) fn contains(&self, ip: Ip) -> bool {
        let prefix = self.prefix.saturating_add(if self.address.is_ipv4() { 96 } else { 0 });
        ip.is_v4() == self.address.is_ipv4() && ip.is_within(self.address.into(), prefix)
    }
}

impl Station {
    pub(crate) fn has(&self, ip: Ip) -> bool {
        (ip == Ip::v4(self.v4) || ip == Ip::v6(self.v6)) && !IpAddr::from(ip).is_unspecified()
    }
}

impl Resident {
    pub fn new(id: Id, Member { spec, names, joined, .. }: &Member) -> Self {
        let names = names.iter().map(|name| canonical(name)).collect();
        let (v4, v6) = (spec.v4.into(), spec.v6.into());
        let station = joined.unwrap_or(Station { mac: ethernet::mac_of(v4), v4, v6 });
        let (network, is_joined) = (spec.network, joined.is_some());
        Resident { id, network, v4, v6, station, is_joined, names, has_left: false }
    }

    pub fn addresses(&self) -> impl Iterator<Item = Ip> + use<> {
        [Ip::v4(self.v4), Ip::v6(self.v6)].into_iter().filter(|ip| ip.0 != 0)
    }
}

impl Directory {
    pub fn resident(&self, ip: Ip) -> Option<&Resident> {
        self.residents.get(&ip)
    }

    /// The members of `nat` are strangers to each other.
    pub fn named(&self, network: u32, name: &str) -> Option<&[Ip]> {
        self.names.get(&(network, name.to_owned())).filter(|_| network != 0).map(Vec::as_slice)
    }

    pub fn add(&mut self, resident: Resident) {
        for name in &resident.names {
            let addresses = self.names.entry((resident.network, name.clone())).or_default();
            addresses.retain(|&ip| resident.addresses().all(|own| own != ip));
            addresses.extend(resident.addresses());
        }
        self.residents.extend(resident.addresses().map(|ip| (ip, resident.clone())));
    }

    /// Its names go at once, and its addresses stay its own until [`Self::remove`].
    pub fn note_leaving(&mut self, v4: Ipv4Addr) {
        let Some(resident) = self.resident(Ip::v4(v4)).cloned() else { return };
        for key in resident.names.iter().map(|name| (resident.network, name.clone())) {
            let mut addresses = self.names.remove(&key).unwrap_or_default();
            addresses.retain(|&ip| resident.addresses().all(|own| own != ip));
            if !addresses.is_empty() {
                self.names.insert(key, addresses);
            }
        }
        let left = Resident { names: Vec::new(), has_left: true, ..resident };
        self.residents.extend(left.addresses().map(|ip| (ip, left.clone())));
    }

    pub fn remove(&mut self, v4: Ipv4Addr) {
        self.note_leaving(v4);
        if let Some(resident) = self.residents.remove(&Ip::v4(v4)) {
            self.residents.remove(&Ip::v6(resident.v6));
        }
    }

    pub fn set_host_names(&mut self, HostNames { servers, hosts }: HostNames) {
        self.name_servers = servers;
        self.hosts.clear();
        for (name, address) in hosts {
            let host = HOST[usize::from(address.is_ipv6())];
            let ip = if address.is_loopback() { host } else { address.into() };
            self.hosts.entry(canonical(&name)).or_default().push(ip);
        }
    }

    fn is_in_a_subnet(&self, ip: Ip) -> bool {
        let mut subnets = self.networks.values().flat_map(|network| &network.subnets);
        subnets.any(|subnet| subnet.contains(ip))
    }

    /// Whether only a member could have this address. A tap's subnet has other machines too.
    pub fn is_private(&self, ip: Ip) -> bool {
        let mut private = self.networks.values().filter(|network| network.tap.is_none());
        private.any(|network| network.subnets.iter().any(|subnet| subnet.contains(ip)))
    }

    /// Where NAT takes what is sent to `destination`.
    pub fn translate(&self, destination: Endpoint) -> Option<SocketAddr> {
        let is_inside = SERVICE.contains(&destination.ip) || self.is_in_a_subnet(destination.ip);
        (HOST.contains(&destination.ip) || !is_inside).then(|| as_the_host_sees(destination.into()))
    }
}

pub fn as_the_host_sees(mut address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(HOST_V4) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(HOST_V6) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    address
}

pub fn canonical(name: &str) -> String {
    name.trim_end_matches('.').to_ascii_lowercase()
}
