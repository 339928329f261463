//! The link addresses that one member has needed. Each has a table of its own, so that one that
//! sweeps a subnet fills no other's.

use std::collections::{HashMap, VecDeque};
use std::net::IpAddr;
use std::rc::Rc;

use bulkhead_packet::{Headers, Ip, UDP};

use super::{Sighting, Tap, discovery};
use crate::Station;
use crate::process::node::Node;
use crate::process::quota::Owner;
use crate::process::reactor::{Alarm, MILLISECOND, Part, Reactor, SECOND, Time};
use crate::process::wire::ethernet::{self, Arp, Mac};
use crate::process::wire::icmp::{self, Kind, Messenger, Unreachable};
use crate::process::wire::ip;

const MAX_KNOWN: usize = 1024;
const MAX_SOUGHT: usize = 256;
/// Of packets that wait for an address.
const MAX_WAITING_BYTES: usize = 256 << 10;

/// An older address is still used, while it is asked for again.
const FRESH: Time = 30 * SECOND;
const ASK_INTERVAL: Time = 500 * MILLISECOND;
const ASKS: u8 = 6;

struct Search {
    ip: Ip,
    asks: u8,
    ask_at: Time,
    /// Each with its segment size.
    waiting: Vec<(Vec<u8>, u16)>,
}

pub struct Neighbours {
    owner: Rc<Owner>,
    station: Station,
    /// With when each was last heard of.
    known: HashMap<Ip, (Mac, Time)>,
    /// The soonest to be asked again first.
    sought: VecDeque<Search>,
    waiting_bytes: usize,
    alarm: Alarm,
}

impl Neighbours {
    pub fn new(owner: Rc<Owner>, station: Station) -> Self {
        let (known, sought, waiting_bytes, alarm) = Default::default();
        Neighbours { owner, station, known, sought, waiting_bytes, alarm }
    }

    pub fn clear(&mut self) {
        *self = Self::new(self.owner.clone(), self.station);
    }

    pub fn send(
        &mut self,
        reactor: &mut Reactor,
        tap: &mut Tap,
        headers: &Headers,
        packet: &mut [u8],
        segment_size: u16,
    ) -> Result<(), Unreachable> {
        // A member may not redirect its neighbours, or advertise another's address.
        let is_forbidden = Kind::of(headers) == Some(Kind::Other);
        if is_forbidden || headers.protocol == UDP && ip::udp_payload(headers, packet).is_none() {
            return Ok(());
        }
        let hop = tap.next_hop(headers.destination.ip).ok_or(Unreachable::Network)?;
        let fixed = tap.neighbours.get(&hop).map(|&mac| (mac, reactor.now));
        let known = fixed.or_else(|| self.known.get(&hop).copied());
        if let Some((mac, heard_at)) = known {
            tap.send([mac, self.station.mac], packet, segment_size);
            if reactor.now < heard_at + FRESH {
                return Ok(());
            }
        }
        let index = match self.sought.iter().position(|search| search.ip == hop) {
            Some(index) => index,
            None if self.sought.len() == MAX_SOUGHT => return Ok(()),
            None => {
                self.ask(reactor, tap, Search { ip: hop, asks: 0, ask_at: 0, waiting: Vec::new() });
                self.sought.len() - 1
            }
        };
        if known.is_none() && self.waiting_bytes + packet.len() <= MAX_WAITING_BYTES {
            self.waiting_bytes += packet.len();
            self.sought[index].waiting.push((packet.to_vec(), segment_size));
        }
        Ok(())
    }

    pub fn learn(&mut self, now: Time, tap: &mut Tap, seen: Sighting) {
        let index = self.sought.iter().position(|search| search.ip == seen.ip);
        let search = index.and_then(|index| self.sought.remove(index));
        if search.is_none() && !seen.is_calling && !self.known.contains_key(&seen.ip) {
            return;
        }
        if self.known.len() == MAX_KNOWN {
            self.known.clear();
        }
        self.known.insert(seen.ip, (seen.mac, now));
        for (mut packet, segment_size) in search.into_iter().flat_map(|search| search.waiting) {
            self.waiting_bytes -= packet.len();
            tap.send([seen.mac, self.station.mac], &mut packet, segment_size);
        }
    }

    pub fn ask_again(&mut self, reactor: &mut Reactor, node: &mut Node, tap: &Tap) {
        while let Some(search) = self.sought.pop_front_if(|search| search.ask_at <= reactor.now) {
            if search.asks < ASKS {
                self.ask(reactor, tap, search);
                continue;
            }
            self.known.remove(&search.ip);
            let who = tap.joiner.map_or(Messenger::Service, |_| Messenger::Sender);
            for (packet, _) in search.waiting {
                self.waiting_bytes -= packet.len();
                icmp::refuse_as(who, node, self.owner.v4, &packet, Unreachable::Host);
            }
        }
        self.set_alarm(reactor);
    }

    fn ask(&mut self, reactor: &mut Reactor, tap: &Tap, search: Search) {
        let Station { mac: own, v4, v6 } = self.station;
        if let IpAddr::V4(target) = search.ip.into() {
            let arp = Arp { is_request: true, sender: (own, v4), target: ([0; 6], target) };
            tap.send_frame([ethernet::BROADCAST, own], ethernet::ARP, &arp.to_bytes());
        } else {
            discovery::solicit(tap, (own, Ip::v6(v6)), search.ip);
        }
        let (asks, ask_at) = (search.asks + 1, reactor.now + ASK_INTERVAL);
        self.sought.push_back(Search { asks, ask_at, ..search });
        self.set_alarm(reactor);
    }

    fn set_alarm(&mut self, reactor: &mut Reactor) {
        if let Some(first) = self.sought.front() {
            reactor.wake_by(first.ask_at, &mut self.alarm, self.owner.token(Part::Neighbours));
        }
    }
}
