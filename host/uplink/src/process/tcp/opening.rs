//! How connections begin: with a SYN from the member, or at a published port.

use std::time::Duration;

use bulkhead_abi::network::{LARGEST_MTU, SERVICE_V4};
use bulkhead_packet::{Endpoint, Headers, Ip};
use bulkhead_tcp::{Connection, Route, Segment, Settings};
use rustix::io::Errno;
use rustix::net::{self, SocketType, sockopt};

use super::Streams;
use super::dialogue::Dialogue;
use super::far::Far;
use super::pages::Pages;
use super::stream::Stream;
use crate::process::directory::SERVICE;
use crate::process::quota::{SOCKET_FLAGS, Socket};
use crate::process::reactor::{Id, Part, Reactor, random};
use crate::process::wire::icmp::{self, Unreachable};
use crate::process::{Context, resolver};

/// Its headers with every option. A SYN that brings data is not worth keeping.
const LONGEST_SYN: usize = 100;
/// How many connections are accepted at one port before the others get a turn.
const BATCH: usize = 64;

/// A SYN that waits for the host's `connect`.
pub struct Dial {
    socket: Socket,
    syn: Vec<u8>,
}

pub struct Listener {
    socket: Socket,
    /// The member's.
    port: u16,
}

/// Gives out the service's ports in turn, so that each rests for as long as it can.
pub struct Ports(u16);

impl Ports {
    const FIRST: u16 = 1024;

    /// A member may still remember the ports of a process that has died.
    pub fn new() -> Self {
        Ports(random() as u16)
    }

    pub fn pick(&mut self, is_free: impl Fn(u16) -> bool) -> Option<u16> {
        let next = |_| {
            self.0 = self.0.wrapping_add(1).max(Self::FIRST);
            self.0
        };
        (Self::FIRST..=u16::MAX).map(next).find(|&port| is_free(port))
    }
}

fn settings() -> Settings {
    Settings { mtu: LARGEST_MTU, offloads: false, is_congestible: false, seed: random() }
}

impl Streams {
    pub(super) fn dial(
        &mut self,
        cx: &mut Context,
        syn: &Segment,
        packet: &[u8],
    ) -> Result<(), Unreachable> {
        let (id, destination) = (cx.reactor.new_id(), syn.route.local);
        let is_service = SERVICE.contains(&destination.ip);
        if packet.len() > LONGEST_SYN || is_service && destination.port != resolver::PORT {
            return Err(Unreachable::Port);
        }
        if is_service {
            let far = Far::Resolver(Dialogue::new(self.owner.lease()?));
            return self.answer_syn(&cx.reactor, id, syn, far);
        }
        let to = cx.directory.translate(destination).ok_or(Unreachable::Host)?;
        let socket = self.owner.connect(to, SocketType::STREAM, None)?;
        prepare(&socket)?;
        cx.reactor.watch_changes(&socket, self.owner.token(Part::Stream(id)))?;
        self.routes.insert(syn.route, id);
        self.dials.insert(id, Dial { socket, syn: packet.to_vec() });
        Ok(())
    }

    /// The socket has had its first event.
    pub(super) fn finish_dial(&mut self, cx: &mut Context, id: Id, Dial { socket, syn }: Dial) {
        let headers = Headers::parse(&syn, syn.len());
        let Some(segment) = headers.and_then(|headers| Segment::parse(&headers, &syn)) else {
            return;
        };
        self.routes.remove(&segment.route);
        let outcome = match sockopt::socket_error(&socket).flatten() {
            Ok(()) => self.answer_syn(&cx.reactor, id, &segment, Far::host(socket, false)),
            // It was accepted and then reset, and there may be something to read.
            Err(Errno::CONNRESET | Errno::PIPE) => {
                self.answer_syn(&cx.reactor, id, &segment, Far::host(socket, true))
            }
            Err(error) => Err(error.into()),
        };
        if let Err(why) = outcome {
            icmp::refuse(&mut cx.node, self.owner.v4, &syn, why);
        }
    }

    fn answer_syn(
        &mut self,
        reactor: &Reactor,
        id: Id,
        syn: &Segment,
        far: Far,
    ) -> Result<(), Unreachable> {
        let pages = Pages::new(self.owner.clone())?;
        let connection = Connection::accept(reactor.now, syn, &settings(), pages);
        self.begin(id, connection.ok_or(Unreachable::Port)?, far);
        Ok(())
    }

    fn begin(&mut self, id: Id, connection: Connection<Pages>, far: Far) {
        self.routes.insert(connection.route(), id);
        self.streams.insert(id, Box::new(Stream::new(connection, far)));
        self.stirred.push(id);
    }

    pub fn publish(
        &mut self,
        reactor: &mut Reactor,
        socket: Socket,
        port: u16,
    ) -> Result<(), Errno> {
        // What it accepts inherits these.
        prepare(&socket)?;
        reactor.watch(&socket, self.owner.token(Part::Listener(self.listeners.len())))?;
        self.listeners.push(Listener { socket, port });
        Ok(())
    }

    pub fn unpublish(&mut self, reactor: &Reactor) {
        self.listeners.drain(..).for_each(|listener| reactor.unwatch(&listener.socket));
    }

    pub fn accept(&mut self, cx: &mut Context, index: usize) {
        for _ in 0..BATCH {
            let Some(Listener { socket, port }) = self.listeners.get(index) else { return };
            let Ok(accepted) = net::accept_with(socket, SOCKET_FLAGS) else { return };
            match self.owner.lease() {
                Ok(lease) => _ = self.call(&mut cx.reactor, lease.cover(accepted), *port),
                Err(_) => _ = sockopt::set_socket_linger(&accepted, Some(Duration::ZERO)),
            }
        }
    }

    fn call(&mut self, reactor: &mut Reactor, socket: Socket, port: u16) -> Option<()> {
        let remote = Endpoint { ip: Ip::v4(self.owner.v4), port };
        let route = |port| Route { local: Endpoint { ip: Ip::v4(SERVICE_V4), port }, remote };
        let route = route(self.ports.pick(|port| !self.routes.contains_key(&route(port)))?);
        let pages = Pages::new(self.owner.clone()).ok()?;
        let connection = Connection::connect(route, &settings(), pages)?;
        let id = reactor.new_id();
        reactor.watch_changes(&socket, self.owner.token(Part::Stream(id))).ok()?;
        self.begin(id, connection, Far::host(socket, false));
        Some(())
    }
}

/// The member has already chosen when to send. Its own keep-alives go no further than here.
fn prepare(socket: &Socket) -> Result<(), Errno> {
    sockopt::set_tcp_nodelay(socket, true)?;
    sockopt::set_socket_keepalive(socket, true)
}
