//! A compartment's hold on a network namespace of the host's.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::Path;

use anyhow::{Context, Result};
use bulkhead_abi::network::{Address, Interface, MAX_LISTED_SERVERS, PortSpec};
use bulkhead_packet::Ip;
use bulkhead_uplink::{Member, Namespace, Network, Shape, Splice, Takeover, Tap, Trap, Wiring};
use ipnet::{Ipv4Net, Ipv6Net};
use tokio::net::TcpListener;
use tokio::task::spawn_blocking;

use super::host_names;
use super::port::{Plan, Port};
use crate::daemon::log::Log;
use crate::state::network::{Access, Endpoint, cannot_join};

/// Such a compartment is known by a label, which is the number of its own network too. As addresses,
/// these are nobody's, and as numbers, they are above those of named networks.
pub const LABELS: std::ops::Range<u32> = 1 << 16..1 << 24;

pub struct Joined {
    pub label: Ipv4Addr,
    shape: Shape,
    splice: Splice,
    trap: Option<Trap>,
}

impl Joined {
    pub async fn new(path: &Path, label: Ipv4Addr, log: Option<&Log>) -> Result<Self> {
        let owned = path.to_owned();
        let taken = spawn_blocking(move || Namespace::open(&owned)?.take_over()).await?;
        let Takeover { shape, splice, trap } = taken.with_context(|| cannot_join(path))?;
        if let (Err(why), Some(log)) = (&trap, log) {
            log.note(&format!("ports of the loopback in {path:?} will not be forwarded: {why}"));
        }
        Ok(Self { label, shape, splice, trap: trap.ok() })
    }

    pub fn network(&self) -> Result<Network> {
        let Shape { routes, neighbours, mtu, .. } = &self.shape;
        let (routes, neighbours) = (routes.clone(), neighbours.clone());
        let wiring = Wiring { routes, neighbours, mtu: *mtu, joiner: Some(self.label) };
        let tap = Some(Tap { device: self.splice.device()?, wiring });
        Ok(Network { number: self.label.to_bits(), subnets: Vec::new(), tap })
    }

    pub fn plan(&mut self, access: &Access) -> Result<Plan> {
        let Self { label, shape, trap, .. } = self;
        let (station, (gateway_v4, gateway_v6)) = (shape.station(), shape.gateways());
        let (rate, mtu) = (access.rate, shape.mtu.min(access.mtu()));
        let (v4, network) = (label.octets(), label.to_bits());
        let spec = PortSpec { v4, network, rate, is_joined: 1, ..PortSpec::default() };
        let interface = Interface {
            rate,
            v4: station.v4.octets(),
            v6: station.v6.octets(),
            gateway_v4: gateway_v4.unwrap_or(Ipv4Addr::UNSPECIFIED).octets(),
            gateway_v6: gateway_v6.unwrap_or(Ipv6Addr::UNSPECIFIED).octets(),
            prefix_v4: shape.v4.map_or(0, |(_, prefix)| prefix),
            prefix_v6: shape.v6.map_or(0, |(_, prefix)| prefix),
            hardware_address: shape.mac,
            is_bridged: 1,
            mtu,
            name_servers: name_servers(access),
        };
        let v4 = shape.v4.and_then(|(address, prefix)| Ipv4Net::new(address, prefix).ok());
        let v6 = shape.v6.and_then(|(address, prefix)| Ipv6Net::new(address, prefix).ok());
        let listeners = trap.iter_mut().flat_map(|trap| trap.listeners.drain(..));
        let listeners = listeners.map(TcpListener::from_std).collect::<Result<_, _>>()?;
        Ok(Plan {
            port: Port { spec, rules: Vec::new(), interface, listeners },
            member: Member { spec, joined: Some(station), ..Member::default() },
            endpoint: Endpoint { v4, v6, gateway_v4, gateway_v6, mtu, ports: Vec::new() },
        })
    }

    /// Returns once the namespace is as it was. The network process must have let go of the tap.
    pub async fn undo(self) {
        let Self { splice, trap, .. } = self;
        // The tap is the lock on the namespace, so it goes last.
        let _ = spawn_blocking(move || drop((trap, splice))).await;
    }
}

/// They are asked through the namespace, where the host's loopback is out of reach.
fn name_servers(access: &Access) -> [Address; MAX_LISTED_SERVERS] {
    let servers = match &access.name_servers[..] {
        [] => host_names::read().servers,
        given => given.to_vec(),
    };
    let mut usable = servers.iter().map(|it| it.ip()).filter(|ip| !ip.is_loopback());
    std::array::from_fn(|_| usable.next().map(Ip::from).unwrap_or_default().octets())
}
