//! Which addresses of one network are taken.

use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;

use anyhow::{Context, Result, ensure};

use crate::state::Id;
use crate::state::network::Network;

/// Addresses are given out in turn, so one that is freed rests until all the others have been used.
#[derive(Default)]
pub struct Addresses {
    taken: HashSet<Ipv4Addr>,
    set_aside: HashSet<Ipv4Addr>,
    /// The last holders that may start again. Neighbours may remember where they were.
    remembered: HashMap<Ipv4Addr, Id>,
    /// Where in the subnet the last search ended.
    turn: u32,
}

impl Addresses {
    pub fn take(
        &mut self,
        network: &Network,
        id: &Id,
        wanted: Option<Ipv4Addr>,
    ) -> Result<Ipv4Addr> {
        let Network { name, subnet, tap, .. } = network;
        let former = self.remembered.iter().find(|(_, holder)| *holder == id);
        let address = match wanted.or(former.map(|(&address, _)| address)) {
            Some(address) => address,
            None => {
                ensure!(
                    tap.is_none(),
                    "the network {name} is on a tap, where only you know which addresses are free; \
                     give one of {subnet} with --ip"
                );
                (self.next_free(network)).with_context(|| {
                    format!("the network {name} is full: {subnet} has no address left")
                })?
            }
        };
        ensure!(
            network.is_for_members(address),
            "{address} is not one of the addresses for members of the network {name}, {subnet}"
        );
        ensure!(self.taken.insert(address), "the address {address} is already in use");
        self.set_aside.remove(&address);
        self.remembered.remove(&address);
        Ok(address)
    }

    /// Only a compartment that asks for the address will be the next to have it.
    pub fn set_aside(&mut self, address: Ipv4Addr) {
        self.set_aside.insert(address);
    }

    pub fn free(&mut self, address: Ipv4Addr, may_return: Option<Id>) {
        self.taken.remove(&address);
        self.remembered.extend(may_return.map(|id| (address, id)));
    }

    fn next_free(&mut self, network: &Network) -> Option<Ipv4Addr> {
        let mask = network.subnet.hostmask().to_bits();
        (0..=mask).find_map(|_| {
            self.turn = (self.turn + 1) & mask;
            let address = Ipv4Addr::from_bits(network.subnet.network().to_bits() | self.turn);
            let is_free = !self.taken.contains(&address) && !self.set_aside.contains(&address);
            (is_free && network.is_for_members(address)).then_some(address)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn small() -> Network {
        let (subnet, gateway) = ("10.9.0.0/29".parse().unwrap(), "10.9.0.1".parse().ok());
        Network { subnet, gateway, ..Network::nat() }
    }

    fn take(addresses: &mut Addresses, network: &Network) -> Result<u8> {
        Ok(addresses.take(network, &Id::random()?, None)?.octets()[3])
    }

    #[test]
    fn nat_passes_over_the_addresses_of_the_host_and_its_resolver() {
        assert_eq!(take(&mut Addresses::default(), &Network::nat()).unwrap(), 3);
    }

    #[test]
    fn a_freed_address_is_the_last_to_be_given_out_again() {
        let (mut addresses, network) = (Addresses::default(), small());
        assert_eq!(take(&mut addresses, &network).unwrap(), 2);
        addresses.free([10, 9, 0, 2].into(), None);
        let rest: Vec<_> = std::iter::from_fn(|| take(&mut addresses, &network).ok()).collect();
        assert_eq!(rest, [3, 4, 5, 6, 2]);
    }

    #[test]
    fn an_address_that_is_set_aside_goes_only_to_one_that_asks_for_it() {
        let (mut addresses, network, fixed) = (Addresses::default(), small(), [10, 9, 0, 2].into());
        addresses.set_aside(fixed);
        assert_eq!(take(&mut addresses, &network).unwrap(), 3);
        assert_eq!(addresses.take(&network, &Id::random().unwrap(), Some(fixed)).unwrap(), fixed);
    }

    #[test]
    fn one_that_starts_again_has_its_address_back_unless_another_took_it() {
        let (mut addresses, network, id) = (Addresses::default(), small(), Id::random().unwrap());
        let first = addresses.take(&network, &id, None).unwrap();
        addresses.free(first, Some(id.clone()));
        assert_eq!(addresses.take(&network, &id, None).unwrap(), first);

        addresses.free(first, Some(id.clone()));
        addresses.take(&network, &Id::random().unwrap(), Some(first)).unwrap();
        assert_ne!(addresses.take(&network, &id, None).unwrap(), first);
    }
}
