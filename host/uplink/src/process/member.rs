//! One compartment's share of the process: whether its packets may go on, and by which way.

use std::os::fd::OwnedFd;
use std::rc::Rc;

use bulkhead_packet::{Caller, Callers, Endpoint, Headers, Place, Policy, TCP, UDP};
use rustix::event::epoll::EventFlags;
use rustix::io::Errno;

use super::Context;
use super::datagrams::Datagrams;
use super::directory::{HOST, Resident, SERVICE};
use super::quota::{Lease, Owner};
use super::reactor::{Alarm, Part, Reactor, SECOND, Time};
use super::resolver::{self, Answer, Asker, Resolver};
use super::tap::{self, Neighbours, News};
use super::tcp::Streams;
use super::wire::icmp::{self, Kind, Messenger, Unreachable};
use super::wire::{ip, word};
use crate::Protocol;

/// How long frames are still taken from a member that has been removed. Its last ones may be in the
/// node's queues, which the daemon's order overtakes.
const GRACE: Time = SECOND;

enum Stage {
    Present,
    Leaving,
    /// It has no address, and is kept until the host has taken all that it had sent.
    Gone,
}

pub struct Member {
    owner: Rc<Owner>,
    network: u32,
    /// If it has joined a namespace, its tap counts as one of its sockets.
    joined: Option<Lease>,
    names: Vec<String>,
    policy: Policy,
    /// Machines on its tap.
    callers: Callers,
    stage: Stage,
    streams: Streams,
    datagrams: Datagrams,
    resolver: Resolver,
    neighbours: Neighbours,
}

impl Member {
    pub fn new(resident: &Resident, order: crate::Member, owner: Rc<Owner>) -> Self {
        Member {
            network: resident.network,
            joined: resident.is_joined.then(|| owner.charge()),
            names: resident.names.clone(),
            callers: Callers::default(),
            stage: Stage::Present,
            streams: Streams::new(owner.clone(), order.spec.rate),
            datagrams: Datagrams::new(owner.clone()),
            resolver: Resolver::new(owner.clone(), &order),
            neighbours: Neighbours::new(owner.clone(), resident.station),
            policy: Policy::new(order.spec.confined != 0, order.rules),
            owner,
        }
    }

    /// `None` unless the newcomer is this compartment, started again.
    pub fn successor(&self, newcomer: &Resident) -> Option<Rc<Owner>> {
        let is_same = self.owner.v4 == newcomer.v4 && self.names == newcomer.names;
        is_same.then(|| self.owner.successor(newcomer.id))
    }

    pub fn publish(
        &mut self,
        reactor: &mut Reactor,
        socket: OwnedFd,
        protocol: Protocol,
        port: u16,
    ) -> Result<(), Errno> {
        let socket = self.owner.adopt(socket);
        match protocol {
            Protocol::Tcp => self.streams.publish(reactor, socket, port),
            Protocol::Udp => self.datagrams.publish(reactor, socket, port),
        }
    }

    /// Takes a packet that has one of the member's addresses for its source.
    pub fn send(&mut self, cx: &mut Context, headers: &Headers, packet: &mut [u8], cut_at: u16) {
        if let Err(why) = self.route(cx, headers, packet, cut_at) {
            let who = if self.joined.is_some() { Messenger::Sender } else { Messenger::Service };
            icmp::refuse_as(who, &mut cx.node, self.owner.v4, packet, why);
        }
    }

    fn route(
        &mut self,
        cx: &mut Context,
        headers: &Headers,
        packet: &mut [u8],
        segment_size: u16,
    ) -> Result<(), Unreachable> {
        let Headers { source, destination, protocol, .. } = *headers;
        if self.joined.is_some() {
            // What it may reach is for the owners of the namespace to say.
            let tap = tap::of(&mut cx.directory, self.network);
            let tap = tap.filter(|_| ip::is_unicast(destination.ip)).ok_or(Unreachable::Network)?;
            return self.neighbours.send(&mut cx.reactor, tap, headers, packet, segment_size);
        }
        let is_known = |caller| self.callers.contains(&caller);
        if !self.may_reach(protocol, destination)
            && !Caller::answered_by(headers, packet, 0).is_some_and(is_known)
        {
            return Err(Unreachable::Prohibited);
        }
        let is_service = SERVICE.contains(&destination.ip);
        let is_local = is_service || HOST.contains(&destination.ip);
        if !is_local {
            // Between members the switch delivers, or nothing does.
            if cx.directory.resident(destination.ip).is_some() {
                return Err(Unreachable::Host);
            }
            let network = cx.directory.networks.get_mut(&self.network);
            if let Some(tap) = &mut network.ok_or(Unreachable::Network)?.tap {
                return self.neighbours.send(&mut cx.reactor, tap, headers, packet, segment_size);
            }
        }
        match protocol {
            TCP => return self.streams.take(cx, headers, packet),
            UDP => {
                let Some(payload) = ip::udp_payload(headers, packet) else { return Ok(()) };
                if !is_service || destination.port != resolver::PORT {
                    return self.datagrams.send(cx, headers, destination, payload);
                }
                self.ask(cx, Asker::Datagram { from: source, to: destination }, payload);
            }
            _ if Kind::of(headers) != Some(Kind::EchoRequest) => {}
            _ => {
                let message = &packet[headers.transport..];
                let (ends, identifier) = ([destination.ip, source.ip], word(message, 4));
                if !is_local {
                    let far = Endpoint { port: identifier, ..destination };
                    return self.datagrams.send(cx, headers, far, message);
                }
                icmp::send_echo_reply(&mut cx.node, self.owner.v4, ends, identifier, message);
            }
        }
        Ok(())
    }

    pub fn wake(&mut self, cx: &mut Context, part: Part, flags: EventFlags, buffer: &mut [u8]) {
        match part {
            Part::Departure => self.forget(cx),
            Part::Listener(index) => self.streams.accept(cx, index),
            Part::Stream(id) => self.streams.wake(cx, id, flags),
            Part::Door(index) => self.datagrams.read_door(cx, index, buffer),
            Part::Datagrams(id) => self.datagrams.read(cx, id, buffer),
            Part::IdleDatagrams => self.datagrams.expire(&mut cx.reactor),
            Part::Lookup(id) => {
                if let Some(answer) = self.resolver.wake(cx, id, buffer) {
                    self.answer(cx, answer);
                }
            }
            Part::Neighbours => {
                if let Some(tap) = tap::of(&mut cx.directory, self.network) {
                    self.neighbours.ask_again(&mut cx.reactor, &mut cx.node, tap);
                }
            }
        }
    }

    pub fn learn(&mut self, cx: &mut Context, news: News) {
        match (news, tap::of(&mut cx.directory, self.network)) {
            (News::Sighting(seen), Some(tap)) => self.neighbours.learn(cx.reactor.now, tap, seen),
            (News::Call(headers, caller), _)
                if self.joined.is_none() && !self.may_reach(headers.protocol, headers.source) =>
            {
                self.callers.remember(caller)
            }
            _ => {}
        }
    }

    fn may_reach(&self, protocol: u8, endpoint: Endpoint) -> bool {
        self.policy.allows(Place::of(endpoint.ip), protocol, endpoint)
    }

    /// Does what frames and events have made possible.
    pub fn settle(&mut self, cx: &mut Context) {
        loop {
            let queries = self.streams.run(cx);
            if queries.is_empty() {
                return;
            }
            for (stream, query) in queries {
                self.ask(cx, Asker::Stream(stream), &query);
            }
        }
    }

    fn ask(&mut self, cx: &mut Context, asker: Asker, query: &[u8]) {
        if let Some(answer) = self.resolver.ask(cx, asker, query) {
            self.answer(cx, answer);
        }
    }

    fn answer(&mut self, cx: &mut Context, Answer { asker, message, admitted }: Answer) {
        if !admitted.is_empty() {
            admitted.iter().for_each(|&rule| _ = self.policy.admit(rule));
            cx.node.admit(self.owner.v4, &admitted);
        }
        match asker {
            Asker::Datagram { .. } if message.is_empty() => {}
            Asker::Datagram { from, to } => cx.node.send_udp(self.owner.v4, to, from, &message),
            Asker::Stream(id) => self.streams.answer(id, &message),
        }
    }

    pub fn leave(&mut self, cx: &mut Context) {
        if let Stage::Present = self.stage {
            self.stage = Stage::Leaving;
            cx.directory.note_leaving(self.owner.v4);
            self.streams.unpublish(&cx.reactor);
            self.datagrams.unpublish(&cx.reactor);
            let (end, token) = (cx.reactor.now + GRACE, self.owner.token(Part::Departure));
            cx.reactor.wake_by(end, &mut Alarm::default(), token);
        }
    }

    /// From now on nothing is sent to its address, which may be another's.
    pub fn forget(&mut self, cx: &mut Context) {
        self.leave(cx);
        if let Stage::Leaving = self.stage {
            self.stage = Stage::Gone;
            cx.directory.remove(self.owner.v4);
            self.streams.abandon();
            self.datagrams.clear();
            self.resolver.clear();
            self.neighbours.clear();
        }
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.stage, Stage::Gone) && self.streams.is_empty()
    }
}
