//! A network, and the addresses on it.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::PathBuf;

use anyhow::{Result, bail};
use bulkhead_abi::network::{HOST_V4, HOST_V6, SERVICE_V4};
use ipnet::{Ipv4Net, Ipv6Net};
use serde::{Deserialize, Serialize};

use crate::state::check_name;

pub const NAT: &str = "nat";
const NAT_SUBNET: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 87, 0, 0), 18);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Network {
    pub name: String,
    /// What the switch knows it by, and the fourth group of its IPv6 addresses. `nat` has zero.
    pub number: u16,
    pub subnet: Ipv4Net,
    /// Only a network on a tap can lack one.
    pub gateway: Option<Ipv4Addr>,
    pub tap: Option<String>,
    pub created: u64,
}

/// What the value of `--network` means.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selection {
    None,
    Nat,
    Named(String),
    Namespace(PathBuf),
}

impl Selection {
    pub fn parse(text: &str) -> Result<Self> {
        match text {
            "none" => Ok(Self::None),
            NAT | "bridge" | "default" => Ok(Self::Nat),
            "host" => bail!(
                "a compartment cannot share the host's network; publish its ports with -p, and \
                 open the host's with `--allow localhost:PORT`"
            ),
            "ns:" => bail!("expected the path of a network namespace after `ns:`"),
            _ => match text.strip_prefix("ns:") {
                Some(path) => Ok(Self::Namespace(path.into())),
                None => check_name(text).map(|()| Self::Named(text.to_owned())),
            },
        }
    }
}

impl Network {
    pub fn nat() -> Self {
        let (name, gateway) = (NAT.to_owned(), Some(HOST_V4));
        Self { name, number: 0, subnet: NAT_SUBNET, gateway, tap: None, created: 0 }
    }

    pub fn subnet_v6(&self) -> Ipv6Net {
        self.v6_of(Ipv4Addr::UNSPECIFIED)
    }

    /// The IPv4 address fills the last 32 bits.
    pub fn v6_of(&self, v4: Ipv4Addr) -> Ipv6Net {
        let site = HOST_V6.to_bits() >> 80 << 80;
        let bits = site | u128::from(self.number) << 64 | u128::from(v4.to_bits());
        Ipv6Net::new_assert(Ipv6Addr::from_bits(bits), 64)
    }

    /// No router beyond a tap knows of our IPv6 addresses.
    pub fn gateway_v6(&self) -> Option<Ipv6Addr> {
        match self.gateway {
            Some(HOST_V4) => Some(HOST_V6),
            gateway => gateway.filter(|_| self.tap.is_none()).map(|v4| self.v6_of(v4).addr()),
        }
    }

    pub fn is_for_members(&self, address: Ipv4Addr) -> bool {
        is_host_in(self.subnet, address) && Some(address) != self.gateway && address != SERVICE_V4
    }
}

pub(super) fn is_host_in(subnet: Ipv4Net, address: Ipv4Addr) -> bool {
    subnet.network() < address && address < subnet.broadcast()
}
