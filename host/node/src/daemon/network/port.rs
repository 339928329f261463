//! One compartment's place on a network, as the node and the network process are told of it.

use std::net::Ipv4Addr;

use anyhow::Result;
use bulkhead_abi::network::{Interface, LINK_PREFIX, PortSpec, Rule, SERVICE_V4};
use bulkhead_uplink::Member;
use ipnet::Ipv4Net;
use tokio::net::TcpListener;

use crate::state::Record;
use crate::state::network::{Access, Endpoint, Network};

/// The default is no network.
#[derive(Default)]
pub struct Port {
    pub spec: PortSpec,
    pub rules: Vec<Rule>,
    pub interface: Interface,
    /// They get all that is dialled on the loopback of the namespace that it has joined.
    pub listeners: Vec<TcpListener>,
}

pub(super) struct Plan {
    pub port: Port,
    pub member: Member,
    pub endpoint: Endpoint,
}

impl Plan {
    /// Binds the published ports. Dropping the plan frees them.
    pub fn new(
        record: &Record,
        access: &Access,
        network: &Network,
        address: Ipv4Addr,
        mtu: u32,
    ) -> Result<Self> {
        // One that can take any port must not take the only one that another can.
        let mut publications = access.published.clone();
        publications.sort_by_key(|each| each.choices());
        let bound = publications.iter().map(|each| each.bind());
        let (published, mut ports) = bound.collect::<Result<(Vec<_>, Vec<_>)>>()?;
        ports.sort();

        let own_v4 = Ipv4Net::new(address, network.subnet.prefix_len())?;
        let own_v6 = network.v6_of(address);
        let endpoint = Endpoint {
            v4: Some(own_v4),
            v6: Some(own_v6),
            gateway_v4: network.gateway,
            gateway_v6: network.gateway_v6(),
            mtu,
            ports,
        };
        let (v4, v6, rate) = (address.octets(), own_v6.addr().octets(), access.rate);
        let rules = access.rules();
        let spec = PortSpec {
            v4,
            v6,
            network: network.number.into(),
            rate,
            confined: access.confined.into(),
            is_joined: 0,
            rule_count: rules.len() as u32,
        };
        let interface = Interface {
            rate,
            v4,
            v6,
            gateway_v4: endpoint.gateway_v4.map(|gateway| gateway.octets()).unwrap_or_default(),
            gateway_v6: endpoint.gateway_v6.map(|gateway| gateway.octets()).unwrap_or_default(),
            prefix_v4: own_v4.prefix_len(),
            prefix_v6: own_v6.prefix_len(),
            hardware_address: [LINK_PREFIX[0], LINK_PREFIX[1], v4[0], v4[1], v4[2], v4[3]],
            is_bridged: network.tap.is_some().into(),
            mtu,
            name_servers: [SERVICE_V4.to_ipv6_mapped().octets(), [0; 16], [0; 16]],
        };
        let member = Member {
            spec,
            rules: rules.clone(),
            names: names(record, access),
            allowed_names: access.allowed_names(),
            name_servers: access.name_servers.clone(),
            joined: None,
            published,
        };
        Ok(Self { port: Port { spec, rules, interface, listeners: Vec::new() }, member, endpoint })
    }
}

fn names(record: &Record, access: &Access) -> Vec<String> {
    let own = [record.name.as_str(), &record.spec.host_name, record.id.short()];
    let mut names = Vec::new();
    for name in own.into_iter().chain(access.aliases.iter().map(String::as_str)) {
        let name = name.to_ascii_lowercase();
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}
