//! A node's networks: who has which address, and what the network process has been told.
//!
//! Nothing is read, opened or started before the first compartment with a network.

mod addresses;
mod host_names;
mod joined;
mod port;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::rc::Rc;

use anyhow::{Context, Result};
use bulkhead_uplink::{Route, Subnet, Tap, Uplink, Wiring, describe_tap, open_tap};
use ipnet::IpNet;

use self::addresses::Addresses;
use self::joined::{Joined, LABELS};
use self::port::Plan;
pub use self::port::Port;
use super::UPLINK_SUBCOMMAND;
use super::log::Log;
use crate::features::{Feature, require};
use crate::state::network::{Access, Network};
use crate::state::{Id, Record, Records, Spec};

/// The default is for a node that did not start.
#[derive(Default)]
pub struct Networks {
    uplink: Option<Uplink>,
    log: Option<Rc<Log>>,
    /// Those that the network process knows of, by name.
    known: RefCell<HashMap<String, Known>>,
    addresses: RefCell<HashMap<String, Addresses>>,
    joined: RefCell<HashMap<Id, Joined>>,
    /// Where in [`LABELS`] the next search starts.
    next_label: Cell<u32>,
    host_names: RefCell<host_names::Watch>,
    /// The node starts its driver for the first member.
    has_had_members: Cell<bool>,
}

struct Known {
    number: u16,
    /// The index of the tap that is open. One that has been made anew has another.
    tap: Option<u32>,
}

impl Networks {
    /// `link` is the host's end of the node's network device.
    pub fn new(link: OwnedFd, log: Rc<Log>) -> Self {
        if !Feature::Network.is_built() {
            return Self::default();
        }
        let command = || {
            // This is still our own build after an upgrade has replaced the file.
            let mut command = Command::new("/proc/self/exe");
            command.arg0("bulkhead").arg(UPLINK_SUBCOMMAND);
            command
        };
        let keepers_log = log.clone();
        let (uplink, keeper) = Uplink::new(link, command, move |line| keepers_log.note(line));
        tokio::task::spawn_local(keeper);
        Self { uplink: Some(uplink), log: Some(log), ..Self::default() }
    }

    fn uplink(&self) -> Result<&Uplink> {
        self.uplink.as_ref().context("the node has no network device")
    }

    /// Gives a compartment its address and its ports, which the record shows until [`Self::leave`].
    pub async fn join(&self, records: &Records, record: &RefCell<Record>) -> Result<Port> {
        let Some(access) = record.borrow().spec.network.clone() else { return Ok(Port::default()) };
        require(Feature::Network)?;
        access.check_limits()?;
        let id = record.borrow().id.clone();
        let Plan { port, member, endpoint } = match &access.namespace {
            Some(path) => self.take_over(id, path, &access).await?,
            None => self.plan(records, &record.borrow(), &access)?,
        };
        record.borrow_mut().state.endpoint = Some(endpoint);
        self.has_had_members.set(true);
        self.follow_host();
        if let Err(error) = self.uplink()?.add_member(member).await {
            self.leave(record).await;
            return Err(error.into());
        }
        Ok(port)
    }

    async fn take_over(&self, id: Id, path: &Path, access: &Access) -> Result<Plan> {
        let uplink = self.uplink()?;
        let mut joined = Joined::new(path, self.new_label(), self.log.as_deref()).await?;
        let plan = joined.plan(access)?;
        uplink.add_network(joined.network()?);
        self.joined.borrow_mut().insert(id, joined);
        Ok(plan)
    }

    /// They are given out in turn, since the node and the network process let go of one a little late.
    fn new_label(&self) -> Ipv4Addr {
        loop {
            let turn = self.next_label.get();
            self.next_label.set((turn + 1) % LABELS.len() as u32);
            let label = Ipv4Addr::from_bits(LABELS.start + turn);
            if self.joined.borrow().values().all(|joined| joined.label != label) {
                return label;
            }
        }
    }

    /// Returns once the compartment's published ports, or its namespace, are free.
    pub async fn leave(&self, record: &RefCell<Record>) {
        let Some(endpoint) = record.borrow_mut().state.endpoint.take() else { return };
        let joined = self.joined.borrow_mut().remove(&record.borrow().id);
        if let (Some(joined), Some(uplink)) = (joined, &self.uplink) {
            uplink.remove_member(joined.label);
            let _ = uplink.remove_network(joined.label.to_bits()).await;
            return joined.undo().await;
        }
        let Some(address) = endpoint.v4.map(|own| own.addr()) else { return };
        if let Some(uplink) = &self.uplink {
            let _ = uplink.remove_member(address).await;
        }
        self.free(&record.borrow(), address);
    }

    fn free(&self, Record { id, spec, .. }: &Record, address: Ipv4Addr) {
        if let Some(access) = &spec.network {
            self.with_addresses(&access.name, |all| {
                all.free(address, spec.keep.then(|| id.clone()))
            });
        }
    }

    fn plan(&self, records: &Records, record: &Record, access: &Access) -> Result<Plan> {
        let networks = records.networks()?;
        let network = &networks[Network::position(&networks, &access.name)?];
        // NAT must lead to none of them, whether or not it has members.
        networks.iter().try_for_each(|each| self.introduce(each))?;
        let mtu = self.attach_tap(network)?.unwrap_or(u32::MAX).min(access.mtu());
        let address =
            self.with_addresses(&access.name, |all| all.take(network, &record.id, access.address))?;
        Plan::new(record, access, network, address, mtu).inspect_err(|_| self.free(record, address))
    }

    /// Keeps the `--ip` of a compartment that is about to start from those that start with it.
    pub fn expect(&self, spec: &Spec) {
        if let Some(Access { name, address: Some(address), .. }) = &spec.network {
            self.with_addresses(name, |all| all.set_aside(*address));
        }
    }

    fn with_addresses<T>(&self, network: &str, act: impl FnOnce(&mut Addresses) -> T) -> T {
        act(self.addresses.borrow_mut().entry(network.to_owned()).or_default())
    }

    pub fn introduce(&self, network: &Network) -> Result<()> {
        let mut known = self.known.borrow_mut();
        if !known.contains_key(&network.name) {
            self.uplink()?.add_network(order(network, None));
            known.insert(network.name.clone(), Known { number: network.number, tap: None });
        }
        Ok(())
    }

    /// Returns the MTU of the network's tap, if it is on one. It must have been introduced.
    pub fn attach_tap(&self, network: &Network) -> Result<Option<u32>> {
        let mut known = self.known.borrow_mut();
        let (Some(name), Some(known)) = (&network.tap, known.get_mut(&network.name)) else {
            return Ok(None);
        };
        let facts = describe_tap(name)?;
        if known.tap != Some(facts.index) {
            let default = network.gateway.map(|gateway| Route::default_through(gateway.into()));
            let routes = Vec::from_iter(default);
            let wiring = Wiring { routes, mtu: facts.mtu, ..Wiring::default() };
            let tap = Tap { device: open_tap(name)?, wiring };
            self.uplink()?.add_network(order(network, Some(tap)));
            known.tap = Some(facts.index);
        }
        Ok(Some(facts.mtu))
    }

    /// Returns once its tap is closed.
    pub async fn forget(&self, name: &str) {
        self.addresses.borrow_mut().remove(name);
        let known = self.known.borrow_mut().remove(name);
        if let (Some(known), Some(uplink)) = (known, &self.uplink) {
            let _ = uplink.remove_network(known.number.into()).await;
        }
    }

    /// The next node may want the taps before the network process has ended.
    pub async fn close_taps(&self) {
        let mut names: Vec<_> = self.known.borrow().keys().cloned().collect();
        names.retain(|name| self.known.borrow()[name].tap.is_some());
        for name in names {
            self.forget(&name).await;
        }
    }

    /// Passes on a change of the host's name servers, or of its `/etc/hosts`.
    pub fn follow_host(&self) {
        if let Some(uplink) = self.uplink.as_ref().filter(|_| self.has_had_members.get())
            && let Some(names) = self.host_names.borrow_mut().news()
        {
            uplink.set_host_names(names);
        }
    }
}

fn order(network: &Network, tap: Option<Tap>) -> bulkhead_uplink::Network {
    let subnets = [IpNet::V4(network.subnet), IpNet::V6(network.subnet_v6())];
    let subnets = subnets.map(|each| Subnet { address: each.addr(), prefix: each.prefix_len() });
    bulkhead_uplink::Network { number: network.number.into(), subnets: subnets.into(), tap }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use bulkhead_uplink::Link;

    use super::*;
    use crate::home::Home;
    use crate::state::State;
    use crate::state::network::{NAT, Publication};

    #[test]
    fn a_start_that_finds_its_port_in_use_does_not_cost_the_address() {
        let folder = tempfile::tempdir().unwrap();
        let records = Records::new(&Home::at(folder.path()).unwrap());
        let (uplink, _) = Uplink::new(Link::new().unwrap().host, || unreachable!(), |_| {});
        let networks = Networks { uplink: Some(uplink), ..Networks::default() };
        let access = Access { name: NAT.to_owned(), ..Access::default() };
        let spec = Spec { network: Some(access.clone()), keep: true, ..Spec::default() };
        let (id, name) = (Id::random().unwrap(), "web".to_owned());
        let record = Record { id, name, created: 0, spec, state: State::default() };
        let plan = |access| {
            networks.plan(&records, &record, access).map(|it| it.endpoint.v4.unwrap().addr())
        };
        let first = plan(&access).unwrap();
        networks.free(&record, first);

        let rival = TcpListener::bind("127.0.0.1:0").unwrap();
        let published = Publication::parse(&format!("{}:80", rival.local_addr().unwrap())).unwrap();
        let thwarted = Access { published, ..access.clone() };
        assert!(plan(&thwarted).unwrap_err().to_string().contains("already in use"));
        assert_eq!(plan(&access).unwrap(), first);
    }
}
