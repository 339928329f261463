//! UDP and ping through the host's sockets, and published UDP ports.

mod door;
mod table;

use std::rc::Rc;

use bulkhead_abi::network::SERVICE_V4;
use bulkhead_packet::{Endpoint, Headers, ICMP_V4, Ip, UDP};
use rustix::io::Errno;
use rustix::net::{self, SendFlags, SocketType, ipproto};

use self::door::{Caller, Door};
use self::table::{Key, Table, Way};
use super::Context;
use super::directory::SERVICE;
use super::quota::{Owner, Socket};
use super::reactor::{Id, Part, Reactor};
use super::tcp::Ports;
use super::wire::icmp::{self, Unreachable};
use super::wire::ip;

/// How many datagrams are read from one socket before the others get a turn.
const BATCH: usize = 32;

pub struct Datagrams {
    owner: Rc<Owner>,
    flows: Table,
    doors: Vec<Door>,
    ports: Ports,
}

impl Datagrams {
    pub fn new(owner: Rc<Owner>) -> Self {
        let flows = Table::new(owner.token(Part::IdleDatagrams));
        Datagrams { owner, flows, doors: Vec::new(), ports: Ports::new() }
    }

    pub fn publish(
        &mut self,
        reactor: &mut Reactor,
        socket: Socket,
        port: u16,
    ) -> Result<(), Errno> {
        reactor.watch(&socket, self.owner.token(Part::Door(self.doors.len())))?;
        self.doors.push(Door::new(socket, port));
        Ok(())
    }

    pub fn unpublish(&mut self, reactor: &Reactor) {
        self.doors.drain(..).for_each(|door| reactor.unwatch(&door.socket));
    }

    pub fn clear(&mut self) {
        self.flows = Table::new(self.owner.token(Part::IdleDatagrams));
    }

    pub fn expire(&mut self, reactor: &mut Reactor) {
        self.flows.expire(reactor);
    }

    /// For a ping, `far` has the identifier for its port, and `payload` is the whole message.
    pub fn send(
        &mut self,
        cx: &mut Context,
        headers: &Headers,
        far: Endpoint,
        payload: &[u8],
    ) -> Result<(), Unreachable> {
        let key = Key { protocol: headers.protocol, member: headers.source, far };
        let id = match self.flows.find(&key) {
            Some(id) => id,
            None => self.open(cx, key)?,
        };
        match self.flows.touch(id, cx.reactor.now).map(|(_, way)| way) {
            Some(Way::Out(socket)) => match net::send(socket, payload, SendFlags::empty()) {
                Ok(_) | Err(Errno::AGAIN | Errno::NOBUFS | Errno::MSGSIZE) => {}
                Err(error) => return Err(error.into()),
            },
            Some(Way::In(index, caller)) => {
                if let Some(door) = self.doors.get(*index) {
                    door.send(caller, payload);
                }
            }
            None => {}
        }
        Ok(())
    }

    fn open(&mut self, cx: &mut Context, key: Key) -> Result<Id, Unreachable> {
        let why = if SERVICE.contains(&key.far.ip) { Unreachable::Port } else { Unreachable::Host };
        let to = cx.directory.translate(key.far).ok_or(why)?;
        let protocol = match key.protocol {
            UDP => None,
            ICMP_V4 => Some(ipproto::ICMP),
            _ => Some(ipproto::ICMPV6),
        };
        let connect = || self.owner.connect(to, SocketType::DGRAM, protocol);
        let socket = match connect() {
            Err(Errno::MFILE) if self.flows.evict() => connect(),
            other => other,
        }?;
        let id = cx.reactor.new_id();
        cx.reactor.watch(&socket, self.owner.token(Part::Datagrams(id)))?;
        self.flows.insert(&mut cx.reactor, id, key, Way::Out(socket));
        Ok(id)
    }

    pub fn read(&mut self, cx: &mut Context, id: Id, buffer: &mut [u8]) {
        let Some((key, Way::Out(socket))) = self.flows.touch(id, cx.reactor.now) else { return };
        let (Key { protocol, member, far }, node, v4) = (key, &mut cx.node, self.owner.v4);
        for count in 0..BATCH {
            if !node.takes_datagram(count == 0) {
                return;
            }
            match rustix::io::read(socket, &mut *buffer) {
                Ok(length) if protocol == UDP => node.send_udp(v4, far, member, &buffer[..length]),
                Ok(length) => icmp::send_echo_reply(
                    node,
                    v4,
                    [far.ip, member.ip],
                    far.port,
                    &buffer[..length],
                ),
                Err(Errno::AGAIN) => return,
                // The host has learnt the path's MTU, and will make fragments from now on.
                Err(Errno::MSGSIZE) => {}
                Err(error) => icmp::refuse(node, v4, &likeness(key), error.into()),
            }
        }
    }

    pub fn read_door(&mut self, cx: &mut Context, index: usize, buffer: &mut [u8]) {
        for count in 0..BATCH {
            let has_room = cx.node.takes_datagram(count == 0);
            let Some(door) = self.doors.get(index).filter(|_| has_room) else { return };
            let Some((length, caller)) = door.receive(buffer) else { return };
            let member = Endpoint { ip: Ip::v4(self.owner.v4), port: door.port };
            if let Some(key) = self.welcome(&mut cx.reactor, index, caller, member) {
                cx.node.send_udp(self.owner.v4, key.far, member, &buffer[..length]);
            }
        }
    }

    /// Each caller has a port at the service's address, by which answers find their way back.
    fn welcome(
        &mut self,
        reactor: &mut Reactor,
        door: usize,
        caller: Caller,
        member: Endpoint,
    ) -> Option<Key> {
        if let Some(id) = self.flows.find_caller(door, caller) {
            return self.flows.touch(id, reactor.now).map(|(key, _)| key);
        }
        let key =
            |port| Key { protocol: UDP, member, far: Endpoint { ip: Ip::v4(SERVICE_V4), port } };
        let key = key(self.ports.pick(|port| self.flows.find(&key(port)).is_none())?);
        let id = reactor.new_id();
        self.flows.insert(reactor, id, key, Way::In(door, caller));
        Some(key)
    }
}

/// Enough of a packet of the flow's for an error to quote.
fn likeness(Key { protocol, member, far }: Key) -> Vec<u8> {
    let [high, low] = far.port.to_be_bytes();
    let header = match protocol {
        UDP => ip::udp_header(member.port, far.port, 0),
        ICMP_V4 => [8, 0, 0, 0, high, low, 0, 0],
        _ => [128, 0, 0, 0, high, low, 0, 0],
    };
    ip::packet(member.ip, far.ip, protocol, &[&header])
}
