//! A connection's beginning and end.

mod bytes;
mod receiving;
mod sending;
mod urgent;

use alloc::vec::Vec;

use smoltcp::iface::{Config, Interface, SocketHandle, SocketSet};
use smoltcp::socket::tcp::{CongestionControl, Socket, State};
use smoltcp::time::Instant;
use smoltcp::wire::HardwareAddress;

pub use self::sending::Next;
pub use self::urgent::{Mark, UrgentByte};
use crate::device::Adaptor;
use crate::ledger::Ledger;
use crate::segment::wire_endpoint;
use crate::watch::Watch;
use crate::{Direction, KeepAlive, Link, Route, Segment, Storage};

/// smoltcp waits at least a second before it sends again, so its clock runs five times too fast.
/// That gives Linux's 200 ms.
const NANOSECONDS_PER_TICK: u64 = 200;

fn instant(now: u64) -> Instant {
    Instant::from_micros((now / NANOSECONDS_PER_TICK) as i64)
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub mtu: u32,
    /// Whether the link takes longer packets, and has them cut.
    pub offloads: bool,
    /// Whether the path can be congested. If not, only the peer's window holds the sender back.
    pub is_congestible: bool,
    /// Random, for the first sequence number.
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Opening,
    Open,
    /// Nothing more will pass. What has been received can still be read.
    Over(End),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// Both sides have finished.
    Closed,
    Refused,
    Reset,
    TimedOut,
    Aborted,
}

pub struct Connection<S> {
    interface: Interface,
    sockets: SocketSet<'static>,
    /// After `sockets`, which borrows from it.
    storage: S,
    route: Route,
    phase: Phase,
    peer_has_finished: bool,
    has_finished: bool,
    owes_reset: bool,
    /// Where in the buffer the next byte to be written goes, unless that is empty.
    write_at: usize,
    mark: Option<Mark>,
    ledger: Ledger,
    watch: Watch,
}

/// For before there is anything to send.
struct Nowhere;

impl Link for Nowhere {
    fn has_room(&mut self, _: usize) -> bool {
        false
    }

    fn send(&mut self, _: usize, _: u16, _: impl FnOnce(&mut [u8])) {}
}

impl<S: Storage> Connection<S> {
    /// `None` if a port or an address is zero, or the versions differ.
    pub fn connect(route: Route, settings: &Settings, storage: S) -> Option<Self> {
        let mut connection = Self::new(route, settings, storage);
        let socket = connection.sockets.get_mut::<Socket>(SocketHandle::default());
        let (local, remote) = (wire_endpoint(route.local), wire_endpoint(route.remote));
        socket.connect(connection.interface.context(), remote, local).ok().map(|()| connection)
    }

    /// The SYN is answered at the first `transmit`. `None` if it is not a sound one.
    pub fn accept(now: u64, syn: &Segment, settings: &Settings, storage: S) -> Option<Self> {
        let mut connection = Self::new(syn.route, settings, storage);
        connection.socket_mut().listen(wire_endpoint(syn.route.local)).ok()?;
        connection.receive(now, syn, &mut Nowhere);
        (connection.socket().state() == State::SynReceived).then_some(connection)
    }

    fn new(route: Route, settings: &Settings, mut storage: S) -> Self {
        let mut socket =
            Socket::new(storage.buffer(Direction::Receive), storage.buffer(Direction::Send));
        // smoltcp's would hold back the tail of every write until a delayed acknowledgement came.
        socket.set_nagle_enabled(false);
        socket.set_congestion_control(match settings.is_congestible {
            true => CongestionControl::Reno,
            false => CongestionControl::None,
        });
        let mut sockets = SocketSet::new(Vec::with_capacity(1));
        sockets.add(socket);

        let (mut ledger, mut config) =
            (Ledger::new(route, settings), Config::new(HardwareAddress::Ip));
        config.random_seed = settings.seed;
        let mut device = Adaptor { link: &mut Nowhere, ledger: &mut ledger, arriving: None };
        let mut interface = Interface::new(config, &mut device, Instant::ZERO);
        interface.set_any_ip(true);
        Connection {
            interface,
            sockets,
            storage,
            route,
            phase: Phase::Opening,
            peer_has_finished: false,
            has_finished: false,
            owes_reset: false,
            write_at: 0,
            mark: None,
            ledger,
            watch: Watch::default(),
        }
    }

    #[inline]
    fn socket(&self) -> &Socket<'static> {
        self.sockets.get(SocketHandle::default())
    }

    #[inline]
    fn socket_mut(&mut self) -> &mut Socket<'static> {
        self.sockets.get_mut(SocketHandle::default())
    }

    pub fn storage(&self) -> &S {
        &self.storage
    }

    pub fn route(&self) -> Route {
        self.route
    }

    #[inline]
    pub fn phase(&self) -> Phase {
        self.phase
    }

    /// Whether its FIN has come, and with it all of its bytes.
    #[inline]
    pub fn peer_has_finished(&self) -> bool {
        self.peer_has_finished
    }

    #[inline]
    pub fn has_finished(&self) -> bool {
        self.has_finished
    }

    /// Sends a FIN after all that has been written. A connection that is still opening is aborted.
    pub fn finish(&mut self) {
        if self.phase == Phase::Opening {
            self.abort();
        }
        self.has_finished = true;
    }

    /// Drops what has not been sent, and sends a reset.
    pub fn abort(&mut self) {
        if !matches!(self.phase, Phase::Over(_)) {
            (self.phase, self.owes_reset) = (Phase::Over(End::Aborted), true);
        }
    }

    /// For one that nobody will read or write again. It ends if it makes no progress for a minute,
    /// however readily the peer answers.
    pub fn orphan(&mut self, now: u64) {
        self.watch.orphan(now);
    }

    pub fn set_keep_alive(&mut self, keep_alive: Option<KeepAlive>) {
        self.watch.keep_alive = keep_alive;
    }

    /// How long an answer may be outstanding, in place of 127 seconds to open and 924 after that.
    pub fn set_patience(&mut self, patience: Option<u64>) {
        self.watch.patience = patience;
    }
}
