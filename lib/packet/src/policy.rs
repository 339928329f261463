//! What one port may reach.

use alloc::collections::{TryReserveError, VecDeque};
use alloc::vec::Vec;
use core::net::{Ipv4Addr, Ipv6Addr};

use bulkhead_abi::network::{HOST_V4, HOST_V6, MAX_RULES, Rule, SERVICE_V4, SERVICE_V6};

use crate::{Endpoint, Ip};

/// What kind of destination an address is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// The host's network process, which is open to all.
    Service,
    /// A neighbour, or the world.
    Ordinary,
    /// The host's loopback, a link-local address, or a port that is no neighbour.
    Restricted,
    /// No single machine, or one that only its own name for itself could reach.
    Nowhere,
}

const fn v4(octets: [u8; 4], prefix: u8, place: Place) -> (Ip, u8, Place) {
    (Ip::v4(Ipv4Addr::from_octets(octets)), 96 + prefix, place)
}

const fn v6(first: u16, prefix: u8, place: Place) -> (Ip, u8, Place) {
    (Ip((first as u128) << 112), prefix, place)
}

/// See RFC 6890.
const SPECIAL_V4: [(Ip, u8, Place); 6] = [
    v4(SERVICE_V4.octets(), 32, Place::Service),
    v4(HOST_V4.octets(), 32, Place::Restricted),
    v4([169, 254, 0, 0], 16, Place::Restricted),
    v4([0, 0, 0, 0], 8, Place::Nowhere),
    v4([127, 0, 0, 0], 8, Place::Nowhere),
    v4([224, 0, 0, 0], 3, Place::Nowhere),
];
const SPECIAL_V6: [(Ip, u8, Place); 6] = [
    (Ip::v6(SERVICE_V6), 128, Place::Service),
    (Ip::v6(HOST_V6), 128, Place::Restricted),
    // Where EC2 keeps what other clouds keep at a link-local address.
    (Ip::v6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0)), 32, Place::Restricted),
    v6(0xfe80, 10, Place::Restricted),
    v6(0, 96, Place::Nowhere),
    v6(0xff00, 8, Place::Nowhere),
];

impl Place {
    /// For an address that is no port's.
    pub fn of(ip: Ip) -> Place {
        let special = if ip.is_v4() { &SPECIAL_V4 } else { &SPECIAL_V6 };
        let found = special.iter().find(|&&(network, prefix, _)| ip.is_within(network, prefix));
        found.map_or(Place::Ordinary, |special| special.2)
    }

    /// For a port of the network numbered `theirs`, as seen from one of `ours`.
    pub fn of_port(ours: u32, theirs: u32) -> Place {
        if ours == theirs && ours != 0 { Place::Ordinary } else { Place::Restricted }
    }
}

pub struct Policy {
    confined: bool,
    rules: Vec<Rule>,
    /// From the resolver's answers, the latest first.
    admitted: VecDeque<Rule>,
}

impl Policy {
    pub fn new(confined: bool, rules: Vec<Rule>) -> Self {
        Policy { confined, rules, admitted: VecDeque::new() }
    }

    pub fn has_admitted(&self, rule: &Rule) -> bool {
        self.admitted.contains(rule)
    }

    /// Beyond [`MAX_RULES`], the one that was admitted longest ago is forgotten.
    pub fn admit(&mut self, rule: Rule) -> Result<(), TryReserveError> {
        self.admitted.retain(|old| *old != rule);
        self.admitted.truncate(MAX_RULES - 1);
        self.admitted.try_reserve(1)?;
        self.admitted.push_front(rule);
        Ok(())
    }

    /// Neither a wide rule nor a name that resolves there opens a restricted place.
    #[inline]
    pub fn allows(&self, place: Place, protocol: u8, destination: Endpoint) -> bool {
        let matches = |rule: &Rule| covers(rule, protocol, destination);
        match place {
            Place::Service => true,
            Place::Ordinary => {
                !self.confined || self.rules.iter().chain(&self.admitted).any(matches)
            }
            Place::Restricted => self.rules.iter().any(|rule| rule.prefix == 128 && matches(rule)),
            Place::Nowhere => false,
        }
    }
}

fn covers(rule: &Rule, protocol: u8, Endpoint { ip, port }: Endpoint) -> bool {
    let network = Ip::from(rule.address);
    ip.is_within(network, rule.prefix)
        && ip.is_v4() == network.is_v4()
        && (rule.protocol == 0 || rule.protocol == protocol)
        && (rule.first_port..=rule.last_port).contains(&port)
}
