//! A member's TCP connections. Each ends here, and is joined to a socket of the host's.

mod dialogue;
mod far;
mod flight;
mod opening;
mod pages;
mod stream;

use std::collections::{HashMap, VecDeque};
use std::net::Ipv4Addr;
use std::rc::Rc;

use bulkhead_packet::Headers;
use bulkhead_tcp::{Link, Route, Segment, Strays};
use rustix::event::epoll::EventFlags;

use self::flight::Flight;
pub use self::opening::Ports;
use self::opening::{Dial, Listener};
use self::stream::Stream;
use super::Context;
use super::node::Node;
use super::quota::Owner;
use super::reactor::{Id, Part};
use super::wire::icmp::Unreachable;

/// The way to one member. It always has room, since [`Flight`] bounds what is sent.
pub struct Outlet<'a> {
    pub node: &'a mut Node,
    pub member: Ipv4Addr,
}

impl Link for Outlet<'_> {
    fn has_room(&mut self, _: usize) -> bool {
        true
    }

    fn send(&mut self, length: usize, _: u16, fill: impl FnOnce(&mut [u8])) {
        self.node.deliver(self.member, length, fill);
    }
}

pub struct Streams {
    owner: Rc<Owner>,
    /// Dials, and the streams that the member can still hear of.
    routes: HashMap<Route, Id>,
    dials: HashMap<Id, Dial>,
    streams: HashMap<Id, Box<Stream>>,
    listeners: Vec<Listener>,
    ports: Ports,
    strays: Strays,
    /// Those to which something has happened.
    stirred: Vec<Id>,
    /// Those that have bytes for the member, in the order of their turns.
    queue: VecDeque<Id>,
    flight: Flight,
}

impl Streams {
    pub fn new(owner: Rc<Owner>, rate: u64) -> Self {
        let (routes, dials, streams, listeners, strays, stirred, queue) = Default::default();
        let (ports, flight) = (Ports::new(), Flight::new(rate));
        Streams { owner, routes, dials, streams, listeners, ports, strays, stirred, queue, flight }
    }

    pub fn is_empty(&self) -> bool {
        self.streams.is_empty()
    }

    pub fn take(
        &mut self,
        cx: &mut Context,
        headers: &Headers,
        packet: &[u8],
    ) -> Result<(), Unreachable> {
        let Some(segment) = Segment::parse(headers, packet) else { return Ok(()) };
        let outlet = &mut Outlet { node: &mut cx.node, member: self.owner.v4 };
        let id = self.routes.get(&segment.route).copied();
        match id.map(|id| (id, self.streams.get_mut(&id))) {
            Some((id, Some(stream))) => {
                self.stirred.push(id);
                // Frames keep their order, so this is no old SYN: the member has begun anew.
                if segment.opens_connection() && !stream.is_opening() {
                    stream.abandon();
                    self.routes.remove(&segment.route);
                    return self.dial(cx, &segment, packet);
                }
                stream.receive(cx.reactor.now, &segment, outlet);
            }
            Some((_, None)) if segment.opens_connection() => {}
            Some((id, None)) => {
                self.dials.remove(&id);
                self.routes.remove(&segment.route);
            }
            None if segment.opens_connection() => return self.dial(cx, &segment, packet),
            None => self.strays.answer(&segment, outlet),
        }
        Ok(())
    }

    pub fn wake(&mut self, cx: &mut Context, id: Id, flags: EventFlags) {
        if let Some(dial) = self.dials.remove(&id) {
            self.finish_dial(cx, id, dial);
        }
        if let Some(stream) = self.streams.get_mut(&id) {
            stream.note(flags);
            self.stirred.push(id);
        }
    }

    /// To a query that [`run`](Self::run) returned. An empty one ends the connection.
    pub fn answer(&mut self, id: Id, message: &[u8]) {
        if let Some(stream) = self.streams.get_mut(&id) {
            stream.answer(message);
            self.stirred.push(id);
        }
    }

    /// The member is gone. What it had sent still goes to the host.
    pub fn abandon(&mut self) {
        self.routes.clear();
        self.dials.clear();
        for (&id, stream) in &mut self.streams {
            stream.abandon();
            self.stirred.push(id);
        }
    }

    /// Moves all the bytes that can move. Returns the queries that have come for the resolver.
    pub fn run(&mut self, cx: &mut Context) -> Vec<(Id, Vec<u8>)> {
        let mut queries = Vec::new();
        self.stirred.dedup();
        let mut stirred = std::mem::take(&mut self.stirred);
        stirred.drain(..).for_each(|id| self.advance(cx, id, &mut queries));
        self.stirred = stirred;

        while let Some(allowance) = self.flight.allowance()
            && let Some(id) = self.queue.pop_front()
        {
            if let Some(stream) = self.streams.get_mut(&id) {
                stream.is_queued = false;
                stream.fetch(allowance);
                self.advance(cx, id, &mut queries);
            }
        }
        queries
    }

    fn advance(&mut self, cx: &mut Context, id: Id, queries: &mut Vec<(Id, Vec<u8>)>) {
        let Some(stream) = self.streams.get_mut(&id) else { return };
        let (token, route) = (self.owner.token(Part::Stream(id)), stream.connection().route());
        let outlet = &mut Outlet { node: &mut cx.node, member: self.owner.v4 };
        let next = stream.advance(cx.reactor.now, outlet);
        queries.extend(stream.next_query().map(|query| (id, query)));
        let in_flight = stream.in_flight();
        self.flight.recount(&mut stream.counted, in_flight);
        if stream.is_over() && self.routes.get(&route) == Some(&id) {
            self.routes.remove(&route);
            self.strays.remember(stream.connection());
        }
        let Some(time) = next else {
            cx.reactor.cancel(&mut stream.alarm, token);
            self.streams.remove(&id);
            return;
        };
        cx.reactor.wake_by(time, &mut stream.alarm, token);
        if stream.wants_a_turn() && !std::mem::replace(&mut stream.is_queued, true) {
            self.queue.push_back(id);
        }
    }
}
