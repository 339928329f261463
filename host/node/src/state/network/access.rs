//! What a compartment was granted on a network, and where it is on it while it runs.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bulkhead_abi::network::{LARGEST_MTU, MAX_RULES, Rule};
use bulkhead_uplink::{AllowedName, Namespace};
use ipnet::{Ipv4Net, Ipv6Net};
use serde::{Deserialize, Serialize};

use super::{Allowance, Binding, Publication};

/// Each takes a descriptor, in the daemon and in the network process.
const MAX_PUBLISHED: usize = 16_384;
const MAX_ALIASES: usize = 256;
const MAX_NAME_SERVERS: usize = 16;

const ETHERNET_MTU: u64 = 1500;
/// A packet takes at most 5 ms of a limited rate, so that the flow stays smooth.
const LEAST_PACKETS_A_SECOND: u64 = 200;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    /// The network's name.
    pub name: String,
    pub address: Option<Ipv4Addr>,
    pub aliases: Vec<String>,
    /// Whether it reaches only what is allowed.
    pub confined: bool,
    pub allowed: Vec<Allowance>,
    pub published: Vec<Publication>,
    /// Bytes a second in each direction, or zero for no limit.
    pub rate: u64,
    /// With none, the host's are asked.
    pub name_servers: Vec<SocketAddr>,
    /// A network namespace of the host's, whose interface it takes over.
    #[serde(default)]
    pub namespace: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    /// Its own addresses, with their subnets' prefixes. Only in a namespace can it lack one.
    pub v4: Option<Ipv4Net>,
    pub v6: Option<Ipv6Net>,
    pub gateway_v4: Option<Ipv4Addr>,
    pub gateway_v6: Option<Ipv6Addr>,
    pub mtu: u32,
    /// In order.
    pub ports: Vec<Binding>,
}

pub fn cannot_join(namespace: &Path) -> String {
    format!("cannot join the network namespace at {namespace:?}")
}

impl Access {
    /// For the network namespace at `path`. `None` if that has only a loopback.
    ///
    /// The daemon opens the path at each start, so it must mean the same there: `/proc/self` does not.
    pub fn joining(path: impl AsRef<Path>) -> Result<Option<Self>> {
        let path = std::path::absolute(path).context("expected the path of a network namespace")?;
        let is_connected = Namespace::open(&path).and_then(|it| it.is_connected());
        let is_connected = is_connected.with_context(|| cannot_join(&path))?;
        let name = format!("ns:{}", path.to_str().context("a namespace's path must be UTF-8")?);
        Ok(is_connected.then(|| Self { name, namespace: Some(path), ..Self::default() }))
    }

    pub fn check_limits(&self) -> Result<()> {
        let counts = [
            ("rules for addresses in --allow", self.rules().len(), MAX_RULES),
            ("rules for names in --allow", self.allowed_names().len(), MAX_RULES),
            ("published ports", self.published.len(), MAX_PUBLISHED),
            ("aliases", self.aliases.len(), MAX_ALIASES),
            ("name servers", self.name_servers.len(), MAX_NAME_SERVERS),
        ];
        for (what, count, limit) in counts {
            ensure!(count <= limit, "there are {count} {what}, and the limit is {limit}");
        }
        Ok(())
    }

    pub(crate) fn rules(&self) -> Vec<Rule> {
        self.allowed.iter().flat_map(Allowance::rules).collect()
    }

    pub(crate) fn allowed_names(&self) -> Vec<AllowedName> {
        self.allowed.iter().filter_map(Allowance::name).collect()
    }

    /// On a link that sets no limit of its own.
    pub(crate) fn mtu(&self) -> u32 {
        match self.rate {
            0 => LARGEST_MTU,
            rate => (rate / LEAST_PACKETS_A_SECOND).clamp(ETHERNET_MTU, LARGEST_MTU.into()) as u32,
        }
    }
}
