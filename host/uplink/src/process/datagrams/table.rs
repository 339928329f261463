//! A member's datagram flows. Nothing says when one is over, so the idle ones are forgotten.

use std::collections::{BTreeSet, HashMap};

use bulkhead_packet::Endpoint;

use super::door::Caller;
use crate::process::quota::Socket;
use crate::process::reactor::{Alarm, Id, Reactor, SECOND, Time, Token};

const MAX_FLOWS: usize = 4096;
/// RFC 4787, section 4.3, asks for two minutes or more.
const IDLE: Time = 180 * SECOND;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    pub protocol: u8,
    pub member: Endpoint,
    pub far: Endpoint,
}

pub enum Way {
    /// The member began it.
    Out(Socket),
    /// It came through the door with this index.
    In(usize, Caller),
}

struct Flow {
    key: Key,
    way: Way,
    used_at: Time,
}

pub struct Table {
    flows: HashMap<Id, Flow>,
    by_key: HashMap<Key, Id>,
    by_caller: HashMap<(usize, Caller), Id>,
    /// Each flow once, with a time when it was used. That is brought up to date only when it is first.
    rota: BTreeSet<(Time, Id)>,
    alarm: Alarm,
    token: Token,
}

impl Table {
    /// `token` is woken when it is time to [`expire`](Self::expire).
    pub fn new(token: Token) -> Self {
        let (flows, by_key, by_caller, rota, alarm) = Default::default();
        Table { flows, by_key, by_caller, rota, alarm, token }
    }

    pub fn find(&self, key: &Key) -> Option<Id> {
        self.by_key.get(key).copied()
    }

    pub fn find_caller(&self, door: usize, caller: Caller) -> Option<Id> {
        self.by_caller.get(&(door, caller)).copied()
    }

    pub fn touch(&mut self, id: Id, now: Time) -> Option<(Key, &Way)> {
        let flow = self.flows.get_mut(&id)?;
        flow.used_at = now;
        Some((flow.key, &flow.way))
    }

    pub fn insert(&mut self, reactor: &mut Reactor, id: Id, key: Key, way: Way) {
        if self.flows.len() >= MAX_FLOWS {
            self.evict();
        }
        if let Way::In(door, caller) = way {
            self.by_caller.insert((door, caller), id);
        }
        self.by_key.insert(key, id);
        self.flows.insert(id, Flow { key, way, used_at: reactor.now });
        self.rota.insert((reactor.now, id));
        reactor.wake_by(reactor.now + IDLE, &mut self.alarm, self.token);
    }

    /// Forgets the flow that has been idle for longest. `false` if there are none at all.
    pub fn evict(&mut self) -> bool {
        let count = self.flows.len();
        while count > 0 && self.flows.len() == count {
            self.review_first();
        }
        count > 0
    }

    pub fn expire(&mut self, reactor: &mut Reactor) {
        while let Some(&(time, _)) = self.rota.first() {
            if time + IDLE > reactor.now {
                return reactor.wake_by(time + IDLE, &mut self.alarm, self.token);
            }
            self.review_first();
        }
    }

    fn review_first(&mut self) {
        let Some((time, id)) = self.rota.pop_first() else { return };
        if let Some(flow) = self.flows.get(&id).filter(|flow| flow.used_at > time) {
            self.rota.insert((flow.used_at, id));
        } else if let Some(Flow { key, way, .. }) = self.flows.remove(&id) {
            self.by_key.remove(&key);
            if let Way::In(door, caller) = way {
                self.by_caller.remove(&(door, caller));
            }
        }
    }
}
