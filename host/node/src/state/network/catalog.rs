//! Named networks. They outlive nodes.

use std::net::Ipv4Addr;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

use super::definition::is_host_in;
use super::{Network, Selection};
use crate::state::disk::{Format, read_json, write_json};
use crate::state::function::Function;
use crate::state::{Record, Records, Status, check_name, now};

/// A network that names no subnet gets the first free one of this size in this range.
const POOL: Ipv4Net = subnet([10, 87, 0, 0], 16);
const POOL_PREFIX: u8 = 22;

const PREFIXES: RangeInclusive<u8> = 8..=30;
const SPECIAL: [Ipv4Net; 4] = [
    subnet([0, 0, 0, 0], 8),
    subnet([127, 0, 0, 0], 8),
    subnet([169, 254, 0, 0], 16),
    subnet([224, 0, 0, 0], 3),
];

const fn subnet(octets: [u8; 4], prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::from_octets(octets), prefix)
}

/// What `network create` was told.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Blueprint {
    pub name: String,
    pub subnet: Option<Ipv4Net>,
    pub gateway: Option<Ipv4Addr>,
    pub tap: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Catalog {
    networks: Vec<Network>,
}

impl Format for Catalog {}

impl Records {
    fn networks_path(&self) -> PathBuf {
        self.home.state_folder().join("networks.json")
    }

    fn named_networks(&self) -> Result<Vec<Network>> {
        Ok(read_json::<Catalog>(&self.networks_path())?.unwrap_or_default().networks)
    }

    /// `nat`, and then the named ones, oldest first.
    pub fn networks(&self) -> Result<Vec<Network>> {
        Ok([vec![Network::nat()], self.named_networks()?].concat())
    }

    pub fn create_network(&self, blueprint: &Blueprint) -> Result<Network> {
        let network = blueprint.settle(&self.networks()?)?;
        if let Some(tap) = &network.tap {
            bulkhead_uplink::open_tap(tap)?;
        }
        let networks = [self.named_networks()?, vec![network.clone()]].concat();
        write_json(&self.networks_path(), &Catalog { networks })?;
        Ok(network)
    }

    /// As in Docker, members that have ended do not stand in the way.
    pub fn remove_network(&self, name: &str) -> Result<Network> {
        ensure!(!is_reserved(name), "the network {name} is built in, and cannot be removed");
        let mut networks = self.named_networks()?;
        let network = networks.remove(Network::position(&networks, name)?);
        let is_member = |record: &Record| {
            record.state.status != Status::Exited
                && record.spec.network.as_ref().is_some_and(|access| access.name == name)
        };
        if let Some(member) = self.list(false)?.flatten().find(is_member) {
            bail!("the network {name} is in use by compartment {}; stop that first", member.name);
        }
        let is_on_it = |user: &Function| user.network.as_ref().is_some_and(|it| it.name == name);
        if let Some(user) = self.functions()?.flatten().find(is_on_it) {
            bail!("the network {name} is in use by function {}; remove that first", user.name);
        }
        write_json(&self.networks_path(), &Catalog { networks })?;
        Ok(network)
    }
}

impl Network {
    pub fn position(networks: &[Self], name: &str) -> Result<usize> {
        (networks.iter().position(|network| network.name == name))
            .with_context(|| format!("no such network: {}", name.escape_debug()))
    }
}

fn is_reserved(name: &str) -> bool {
    check_name(name).is_ok() && !matches!(Selection::parse(name), Ok(Selection::Named(_)))
}

impl Blueprint {
    pub(super) fn settle(&self, others: &[Network]) -> Result<Network> {
        let Self { name, tap, .. } = self.clone();
        check_name(&name)?;
        ensure!(!is_reserved(&name), "the name {name} is reserved; choose another");
        ensure!(Network::position(others, &name).is_err(), "the network {name} exists already");
        if let Some(rival) = others.iter().find(|other| tap.is_some() && other.tap == tap) {
            bail!("the network {} is on that tap already", rival.name);
        }
        let subnet = self.subnet(others)?;
        if let Some(gateway) = self.gateway {
            ensure!(is_host_in(subnet, gateway), "the gateway {gateway} is no host of {subnet}");
        }
        let gateway = self.gateway.or(subnet.hosts().next().filter(|_| tap.is_none()));
        let number = (1..=u16::MAX)
            .find(|&number| others.iter().all(|other| other.number != number))
            .context("there are 65,535 networks already")?;
        Ok(Network { name, number, subnet, gateway, tap, created: now() })
    }

    fn subnet(&self, others: &[Network]) -> Result<Ipv4Net> {
        let rival = |subnet| others.iter().find(|other| overlap(other.subnet, subnet));
        let Some(subnet) = self.subnet else {
            ensure!(self.tap.is_none(), "--tap needs --subnet: the addresses that are on its link");
            ensure!(self.gateway.is_none(), "--gateway needs --subnet");
            let free = POOL.subnets(POOL_PREFIX)?.find(|&subnet| rival(subnet).is_none());
            return free.with_context(|| format!("{POOL} has no subnet left; give a --subnet"));
        };
        ensure!(subnet == subnet.trunc(), "{subnet} is no subnet; {} is", subnet.trunc());
        ensure!(PREFIXES.contains(&subnet.prefix_len()), "a subnet's prefix is from 8 to 30");
        if let Some(special) = SPECIAL.into_iter().find(|&special| overlap(special, subnet)) {
            bail!("{subnet} overlaps {special}, which is set aside for other uses");
        }
        if let Some(rival) = rival(subnet) {
            bail!("{subnet} overlaps {}, of the network {}", rival.subnet, rival.name);
        }
        Ok(subnet)
    }
}

fn overlap(one: Ipv4Net, other: Ipv4Net) -> bool {
    one.contains(&other) || other.contains(&one)
}
