//! The ports, by number and by address.

use alloc::vec::Vec;
use core::net::Ipv4Addr;
use core::ops::{Index, IndexMut};

use bulkhead_abi::call::NEVER;
use bulkhead_abi::network::{PortSpec, Rule};
use bulkhead_packet::{Callers, Ip, Policy};
use bulkhead_packet_ring::Consumer;
use bulkhead_task::Bucket;
use bulkhead_task::{Error, Result};

use crate::outlet::Outlet;
use crate::{UPLINK, Wire};

/// Between attempts to map the rings of a port, when it or the switch is short of memory.
const RETRY_PAUSE: u64 = 100_000_000;

pub struct Port<W> {
    pub v4: Ip,
    pub v6: Ip,
    pub network: u32,
    /// See [`PortSpec::is_joined`].
    pub is_joined: bool,
    pub serial: u32,
    pub policy: Policy,
    pub callers: Callers,
    /// For what it sends.
    pub bucket: Bucket,
    /// The port in whose line it stands.
    pub waits_for: Option<usize>,
    /// These two are there from their first use until the port is shut.
    pub inlet: Option<Consumer>,
    pub outlet: Option<Outlet>,
    rate: u64,
    retry_at: u64,
    has_rung: bool,
    pub wire: W,
}

impl<W: Wire> Port<W> {
    pub fn new(serial: u32, spec: &PortSpec, rules: Vec<Rule>, wire: W) -> Self {
        Port {
            v4: Ip::v4(Ipv4Addr::from(spec.v4)),
            v6: spec.v6.into(),
            network: spec.network,
            is_joined: spec.is_joined != 0,
            serial,
            policy: Policy::new(spec.confined != 0, rules),
            callers: Callers::default(),
            bucket: Bucket::new(spec.rate),
            waits_for: None,
            inlet: None,
            outlet: None,
            rate: spec.rate,
            retry_at: 0,
            has_rung: false,
            wire,
        }
    }

    #[inline]
    pub fn has_address(&self, ip: Ip) -> bool {
        ip == self.v4 || ip == self.v6
    }

    /// Maps the rings for the port's own sake, or else says when to try again. It has paid for them
    /// before it first rings, so that attempt does not wait.
    #[inline]
    pub fn connect(&mut self, now: u64) -> Option<u64> {
        if self.retry_at == NEVER {
            return None;
        }
        if !core::mem::replace(&mut self.has_rung, true) {
            self.retry_at = 0;
        }
        self.reach(now).is_none().then_some(self.retry_at)
    }

    /// Maps the rings, unless that has failed of late.
    #[inline]
    pub fn reach(&mut self, now: u64) -> Option<&mut Outlet> {
        if self.outlet.is_none() && self.retry_at <= now && !self.map() {
            self.retry_at = now + RETRY_PAUSE;
        }
        self.outlet.as_mut()
    }

    #[cold]
    fn map(&mut self) -> bool {
        let Ok(pair) = self.wire.map() else { return false };
        (self.inlet, self.outlet) =
            (Some(pair.receiver), Some(Outlet::new(pair.sender, self.rate)));
        // A personality that has not used its network yet cannot have asked to be rung.
        self.wire.ring();
        true
    }

    pub fn shut(&mut self) {
        (self.inlet, self.outlet, self.retry_at) = (None, None, NEVER);
    }
}

/// Indexing panics for a port that is not open. The switch's lists name none.
pub struct Ports<W> {
    by_number: Vec<Option<Port<W>>>,
    /// Sorted.
    by_address: Vec<(Ip, usize)>,
}

impl<W> Ports<W> {
    pub const EMPTY: Self = Ports { by_number: Vec::new(), by_address: Vec::new() };

    pub fn limit(&self) -> usize {
        self.by_number.len()
    }

    pub fn is_open(&self, number: usize) -> bool {
        self.by_number.get(number).is_some_and(Option::is_some)
    }

    #[inline]
    pub fn find(&self, ip: Ip) -> Option<usize> {
        let place = self.by_address.binary_search_by_key(&ip, |entry| entry.0).ok()?;
        Some(self.by_address[place].1)
    }

    pub fn insert(&mut self, number: usize, port: Port<W>) -> Result<()> {
        let addresses = [port.v4, port.v6];
        if self.is_open(number) || addresses.iter().any(|&ip| self.find(ip).is_some()) {
            return Err(Error::Occupied);
        }
        self.by_address.try_reserve(2).or(Err(Error::NoMemory))?;
        while number >= self.by_number.len() {
            self.by_number.try_reserve(1).or(Err(Error::NoMemory))?;
            self.by_number.push(None);
        }
        for ip in addresses.into_iter().filter(|&ip| number != UPLINK && ip != Ip(0)) {
            let place = self.by_address.partition_point(|entry| entry.0 < ip);
            self.by_address.insert(place, (ip, number));
        }
        self.by_number[number] = Some(port);
        Ok(())
    }

    pub fn remove(&mut self, number: usize) {
        self.by_address.retain(|entry| entry.1 != number);
        self.by_number[number] = None;
    }
}

impl<W> Index<usize> for Ports<W> {
    type Output = Port<W>;

    #[inline]
    fn index(&self, number: usize) -> &Port<W> {
        self.by_number[number].as_ref().expect("the port is open")
    }
}

impl<W> IndexMut<usize> for Ports<W> {
    #[inline]
    fn index_mut(&mut self, number: usize) -> &mut Port<W> {
        self.by_number[number].as_mut().expect("the port is open")
    }
}
