//! A member's datagram flows. Nothing says when one is over, so the idle ones are forgotten.

use std::collections::{HashMap, VecDeque};

use bulkhead_packet::Endpoint;

use super::door::Caller;
use crate::process::quota::Socket;
use crate::process::reactor::{Alarm, Id, Reactor, SECOND, Time, Token};

const MAX_FLOWS: usize = 4096;
/// A flow goes when it has been idle for between one and two of these (RFC 4787, section 4.3).
const IDLE: Time = 120 * SECOND;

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
    was_used: bool,
}

pub struct Table {
    flows: HashMap<Id, Flow>,
    by_key: HashMap<Key, Id>,
    by_caller: HashMap<(usize, Caller), Id>,
    /// Each flow once, with the time to look at it again, soonest first.
    rota: VecDeque<(Time, Id)>,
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

    pub fn touch(&mut self, id: Id) -> Option<(Key, &Way)> {
        let flow = self.flows.get_mut(&id)?;
        flow.was_used = true;
        Some((flow.key, &flow.way))
    }

    pub fn insert(&mut self, reactor: &mut Reactor, id: Id, key: Key, way: Way) {
        if self.flows.len() >= MAX_FLOWS {
            self.evict(reactor.now);
        }
        if let Way::In(door, caller) = way {
            self.by_caller.insert((door, caller), id);
        }
        self.by_key.insert(key, id);
        self.flows.insert(id, Flow { key, way, was_used: false });
        self.rota.push_back((reactor.now + IDLE, id));
        reactor.wake_by(self.rota[0].0, &mut self.alarm, self.token);
    }

    /// Forgets a flow that has not been used lately. `false` if there are none at all.
    pub fn evict(&mut self, now: Time) -> bool {
        let count = self.flows.len();
        while count > 0 && self.flows.len() == count {
            self.review_first(now);
        }
        count > 0
    }

    pub fn expire(&mut self, reactor: &mut Reactor) {
        while let Some(&(time, _)) = self.rota.front() {
            if time > reactor.now {
                return reactor.wake_by(time, &mut self.alarm, self.token);
            }
            self.review_first(reactor.now);
        }
    }

    fn review_first(&mut self, now: Time) {
        let Some((_, id)) = self.rota.pop_front() else { return };
        if self.flows.get_mut(&id).is_some_and(|flow| std::mem::take(&mut flow.was_used)) {
            self.rota.push_back((now + IDLE, id));
        } else if let Some(Flow { key, way, .. }) = self.flows.remove(&id) {
            self.by_key.remove(&key);
            if let Way::In(door, caller) = way {
                self.by_caller.remove(&(door, caller));
            }
        }
    }
}
