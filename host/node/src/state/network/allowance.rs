//! One rule of `--allow`: `TARGET[:PORT[-PORT]][/tcp|/udp]`.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use bulkhead_abi::network::{HOST_V4, HOST_V6, Rule};
use bulkhead_packet::{Ip, Place, TCP, UDP};
use bulkhead_uplink::AllowedName;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::{Ports, Protocol, check_domain_name};

const HOST_NAMES: [&str; 3] = ["host.bulkhead.internal", "host.docker.internal", "localhost"];
const HOST_ADDRESSES: [IpAddr; 2] = [IpAddr::V4(HOST_V4), IpAddr::V6(HOST_V6)];
const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// It is stored as its text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Allowance {
    target: Target,
    ports: Option<Ports>,
    protocol: Option<Protocol>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Target {
    /// `*`: all that a compartment without rules reaches.
    Ordinary,
    /// The host's loopback.
    Host,
    /// In lower case. It may start with `*.`.
    Name(String),
    Addresses(IpNet),
}

impl Allowance {
    /// Whether it leaves nothing for other rules to confine.
    pub fn is_everything(&self) -> bool {
        *self == Self { target: Target::Ordinary, ports: None, protocol: None }
    }

    pub(super) fn rules(&self) -> Vec<Rule> {
        let subnets = match &self.target {
            Target::Ordinary => vec![IpNet::V4(Default::default()), IpNet::V6(Default::default())],
            Target::Host => HOST_ADDRESSES.map(IpNet::from).into(),
            Target::Name(_) => Vec::new(),
            Target::Addresses(subnet) => vec![*subnet],
        };
        let (protocol, first_port, last_port) = self.service();
        let rule = |subnet: IpNet| Rule {
            address: Ip::from(subnet.addr()).octets(),
            prefix: 128 - (subnet.max_prefix_len() - subnet.prefix_len()),
            protocol,
            first_port,
            last_port,
        };
        subnets.into_iter().map(rule).collect()
    }

    /// What it lets the compartment look up.
    pub(super) fn name(&self) -> Option<AllowedName> {
        let name = match &self.target {
            Target::Ordinary => "*".to_owned(),
            Target::Name(name) => name.clone(),
            Target::Host | Target::Addresses(_) => return None,
        };
        let (protocol, first_port, last_port) = self.service();
        Some(AllowedName { name, protocol, first_port, last_port })
    }

    fn service(&self) -> (u8, u16, u16) {
        let protocol = match self.protocol {
            None => 0,
            Some(Protocol::Tcp) => TCP,
            Some(Protocol::Udp) => UDP,
        };
        let (first, last) = self.ports.map_or((0, u16::MAX), |ports| (ports.first, ports.last));
        (protocol, first, last)
    }
}

impl FromStr for Allowance {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        ensure!(!text.contains("://"), "expected a name and perhaps a port, and not a URL");
        let (text, protocol) = Protocol::split_off(text)?;
        let (target, ports) = match text.strip_prefix('[') {
            Some(rest) => match rest.split_once("]:") {
                Some((target, ports)) => (target, Some(ports)),
                None => (rest.strip_suffix(']').context("expected [ADDRESS]:PORT")?, None),
            },
            None if subnet(text).is_some() => (text, None),
            None => text.rsplit_once(':').map_or((text, None), |(to, ports)| (to, Some(ports))),
        };
        Ok(Self { target: target.parse()?, ports: ports.map(Ports::parse).transpose()?, protocol })
    }
}

fn subnet(text: &str) -> Option<IpNet> {
    let single = |address: IpAddr| IpNet::from(address.to_canonical());
    text.parse().map(single).ok().or_else(|| text.parse().ok())
}

impl FromStr for Target {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Some(subnet) = subnet(text) {
            return Self::of_subnet(subnet);
        }
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        match name.as_str() {
            _ if text == "*" => Ok(Self::Ordinary),
            name if HOST_NAMES.contains(&name) => Ok(Self::Host),
            _ => {
                check_domain_name(name.strip_prefix("*.").unwrap_or(&name))?;
                Ok(Self::Name(name))
            }
        }
    }
}

impl Target {
    /// Refuses a rule that could never let a packet pass.
    fn of_subnet(subnet: IpNet) -> Result<Self> {
        ensure!(subnet == subnet.trunc(), "{subnet} is no subnet; {} is", subnet.trunc());
        let (first, last) = (Ip::from(subnet.network()), Ip::from(subnet.broadcast()));
        let middle = Ip(first.0 + (last.0 - first.0).div_ceil(2));
        let places = [first, middle, last].map(Place::of);
        match places[0] {
            _ if first == last && LOOPBACK.contains(&subnet.addr()) => Ok(Self::Host),
            _ if places.contains(&Place::Ordinary) => Ok(Self::Addresses(subnet)),
            Place::Nowhere => bail!(
                "no compartment can reach {subnet}; the rule for the host's loopback is localhost"
            ),
            _ if first == last => Ok(Self::Addresses(subnet)),
            _ => bail!("each address in {subnet} opens only to a rule of its own"),
        }
    }
}

impl fmt::Display for Allowance {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let target = match &self.target {
            Target::Ordinary => "*".to_owned(),
            Target::Host => HOST_NAMES[0].to_owned(),
            Target::Name(name) => name.clone(),
            Target::Addresses(one) if one.network() == one.broadcast() => one.addr().to_string(),
            Target::Addresses(subnet) => subnet.to_string(),
        };
        match self.ports {
            Some(ports) if target.contains(':') => write!(formatter, "[{target}]:{ports}")?,
            Some(ports) => write!(formatter, "{target}:{ports}")?,
            None => write!(formatter, "{target}")?,
        }
        self.protocol.map_or(Ok(()), |protocol| write!(formatter, "/{protocol}"))
    }
}

impl TryFrom<String> for Allowance {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Allowance> for String {
    fn from(allowance: Allowance) -> Self {
        allowance.to_string()
    }
}
