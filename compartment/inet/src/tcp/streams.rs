//! All TCP sockets, and finding the one for a segment in constant time.

use alloc::boxed::Box;
use alloc::collections::{BTreeSet, VecDeque};
use alloc::sync::Arc;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Result, clock, random};
use bulkhead_packet::Headers;
use bulkhead_socket::{Common, Shutdown, Status};
use bulkhead_tcp::{Phase, Route, Segment, Strays};
use hashbrown::HashTable;
use slab::Slab;

use super::Tcp;
use super::stream::{Call, Holder, Stage, Stream};
use crate::census::{Summary, Visitor};
use crate::ports::Ports;
use crate::stack::mix;
use crate::wires::{Way, Wires};
use crate::{address, allowance};

#[derive(Default)]
pub struct Streams {
    pub(super) all: Slab<Box<Stream>>,
    pub(super) routes: Routes,
    /// GAP: a port that only `connect` or `accept` gave a socket does not keep others from binding it.
    pub(super) ports: Ports,
    pub(super) strays: Strays,
    pub(super) unsettled: VecDeque<usize>,
    /// By way, those that wait for room in its ring.
    pub(super) held_up: [VecDeque<usize>; 2],
    pub(super) timers: BTreeSet<(u64, usize)>,
    /// No timer is sooner. `None` if there is none.
    pub(super) first_timer: Option<u64>,
}

pub struct Routes {
    table: HashTable<(Route, usize)>,
    /// So that a peer cannot choose routes that collide.
    key: u64,
}

impl Default for Routes {
    fn default() -> Self {
        Routes { table: HashTable::new(), key: random::number() }
    }
}

#[inline]
fn hash(key: u64, Route { local, remote }: &Route) -> u64 {
    let ports = u64::from(local.port) << 16 | u64::from(remote.port);
    mix(remote.ip.0 as u64, mix(ports ^ (remote.ip.0 >> 64) as u64, key))
}

impl Routes {
    #[inline]
    pub fn find(&self, route: &Route) -> Option<usize> {
        Some(self.table.find(hash(self.key, route), |entry| entry.0 == *route)?.1)
    }

    pub fn insert(&mut self, route: Route, number: usize) -> Result<()> {
        let rehash = |entry: &(Route, usize)| hash(self.key, &entry.0);
        self.table.try_reserve(1, rehash).map_err(|_| Errno::ENOBUFS)?;
        self.table.insert_unique(hash(self.key, &route), (route, number), rehash);
        Ok(())
    }

    pub fn remove(&mut self, route: &Route) {
        let _ = self
            .table
            .find_entry(hash(self.key, route), |entry| entry.0 == *route)
            .map(|entry| entry.remove());
    }
}

impl Streams {
    pub(super) fn add(&mut self, common: Common) -> Result<&mut Stream> {
        allowance::claim(size_of::<(Tcp, Stream, Call)>() * 2)?;
        let bound = address::unbound(common.identity.family);
        let (number, events) = (self.all.vacant_key(), Stream::IDLE.bits().into());
        self.all.insert(Box::new(Stream {
            socket: Arc::new(Tcp { common, number, events }),
            holder: Holder::Program,
            stage: Stage::Idle,
            bound,
            ip_options: Default::default(),
            options: Default::default(),
            is_unsettled: false,
            has_news: false,
        }));
        Ok(&mut self.all[number])
    }

    /// Before the lock is let go, it will send what it has to, and tell those who wait for it.
    #[inline]
    pub(super) fn unsettle(&mut self, number: usize) -> &mut Stream {
        let stream = &mut self.all[number];
        if !core::mem::replace(&mut stream.is_unsettled, true) {
            self.unsettled.push_back(number);
        }
        stream
    }

    #[inline]
    pub fn deliver(
        &mut self,
        wires: &mut Wires,
        way: Way,
        headers: &Headers,
        packet: &[u8],
        now: u64,
    ) {
        let (Some(segment), Some(wire)) = (Segment::parse(headers, packet), wires.get(way)) else {
            return;
        };
        if let Some(number) = self.routes.find(&segment.route) {
            let stream = self.unsettle(number);
            let Stage::Connected(call) = &mut stream.stage else { return };
            let common = &stream.socket.common;
            if call.connection.heed_urgency(&segment, || common.urgent_data_is_inline.load(Relaxed))
            {
                common.urgent.wake_all();
            }
            let before = call.connection.unread();
            call.connection.receive(now, &segment, wire);
            stream.has_news |= call.connection.unread() > before;
            if let Holder::Listener(listener) = stream.holder {
                self.complete(listener, number, now);
            }
        } else if segment.opens_connection()
            && let Some(listener) = self.ports.find(segment.route.local, segment.route.remote)
        {
            // If there is no room for it, the peer will ask again.
            let _ = self.admit(listener, &segment, way, now);
        } else {
            self.strays.answer(&segment, wire);
        }
    }

    /// A packet of ours did not arrive. That ends an attempt to connect, but not a connection.
    pub fn report(&mut self, sent: &Headers, errno: Errno) {
        let Some(number) =
            self.routes.find(&Route { local: sent.source, remote: sent.destination })
        else {
            return;
        };
        let stream = self.unsettle(number);
        if let Some(call) = stream.call().filter(|call| call.connection.phase() == Phase::Opening) {
            call.connection.abort();
            stream.socket.common.fail(errno);
        }
    }

    pub(super) fn shut(&mut self, number: usize, how: Shutdown) -> Result<()> {
        let call = match &mut self.unsettle(number).stage {
            Stage::Listening(_) if how.read => {
                self.stop_listening(number);
                return Ok(());
            }
            Stage::Listening(_) => return Ok(()),
            Stage::Connected(call) if !matches!(call.connection.phase(), Phase::Over(_)) => call,
            _ => return Err(Errno::ENOTCONN),
        };
        call.is_shut_for_reading |= how.read;
        if how.write || call.connection.phase() == Phase::Opening {
            call.connection.finish();
            call.corked_until = 0;
        }
        Ok(())
    }

    pub(super) fn close(&mut self, number: usize) {
        self.stop_listening(number);
        self.ports.unbind(self.all[number].bound.port, number);
        let stream = self.unsettle(number);
        stream.holder = Holder::Nobody;
        let resets = stream.socket.common.resets_on_close.load(Relaxed);
        if let Some(Call { connection, corked_until, .. }) = stream.call() {
            *corked_until = 0;
            connection.orphan(clock::monotonic());
            if resets { connection.abort() } else { connection.finish() }
        }
    }

    // GAP: no connection is listed in TIME-WAIT.
    pub fn list(&self, visit: Visitor) -> Result<()> {
        for (_, stream) in self.all.iter().filter(|(_, stream)| stream.status() != Status::Close) {
            let queued = match &stream.stage {
                Stage::Listening(backlog) => [backlog.ready.len(), backlog.limit],
                Stage::Connected(call) => {
                    [call.connection.unread(), call.connection.unacknowledged()]
                }
                Stage::Idle => [0; 2],
            };
            let ends = (stream.local(), stream.connection().map(|it| it.route().remote));
            visit(Summary::new(&stream.socket.common, stream.status(), ends, queued))?;
        }
        Ok(())
    }

    /// How much that was written to other machines is not yet acknowledged, with one for each
    /// connection that has anything left to say.
    pub fn outstanding(&self) -> usize {
        let of_call = |call: &Call| {
            let is_done = !call.is_held_up && call.connection.is_all_acknowledged();
            if is_done || call.way != Way::Ethernet {
                0
            } else {
                call.connection.unacknowledged() + 1
            }
        };
        self.all
            .iter()
            .map(
                |(_, stream)| {
                    if let Stage::Connected(call) = &stream.stage { of_call(call) } else { 0 }
                },
            )
            .sum()
    }

    /// Resets the connections that are not done, so that no peer takes a part for the whole.
    pub fn give_up(&mut self) {
        for number in 0..self.all.capacity() {
            if self.all.contains(number)
                && let Some(call) = self.unsettle(number).call()
                && !call.connection.is_all_acknowledged()
            {
                call.connection.abort();
            }
        }
    }
}
