//! One socket's state.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Result};
use bulkhead_packet::Endpoint;
use bulkhead_socket::Status;
use bulkhead_tcp::{Connection, Mark, Phase, UrgentByte};
use bulkhead_vfs::Events;

use super::Tcp;
use super::buffers::Buffers;
use super::listening::Backlog;
use super::options::TcpOptions;
use crate::ip_options::IpOptions;
use crate::wires::Way;

pub struct Stream {
    pub(super) socket: Arc<Tcp>,
    pub holder: Holder,
    pub stage: Stage,
    /// What `bind` or `listen` gave it. The port is zero before that.
    pub bound: Endpoint,
    pub ip_options: IpOptions,
    pub options: TcpOptions,
    /// It is in the list of those to settle.
    pub is_unsettled: bool,
    /// Bytes have come since it was last settled.
    pub has_news: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    Program,
    /// It is in the backlog of the stream with that number.
    Listener(usize),
    /// It has been closed, and lasts until its connection is over.
    Nobody,
}

pub enum Stage {
    Idle,
    Listening(Backlog),
    Connected(Box<Call>),
}

/// A connection, and its place in the stack's tables.
pub struct Call {
    pub connection: Connection<Buffers>,
    pub way: Way,
    /// The phase that has been acted on.
    pub known_phase: Phase,
    /// `connect` has returned its result, or it has been made ready to accept.
    pub is_announced: bool,
    pub is_shut_for_reading: bool,
    /// It is in the table of routes.
    pub is_routed: bool,
    /// It is in the queue for room in its ring.
    pub is_held_up: bool,
    /// Its entry among the timers, and when its empty buffers are next given back. `u64::MAX` is never.
    pub timer: u64,
    pub trim_at: u64,
    /// What was last written may wait until then for more.
    pub corked_until: u64,
    /// Until then it is not ready to accept, unless the peer sends something.
    pub deferred_until: u64,
    /// A `close` waits for the peer to acknowledge everything.
    is_lingering: bool,
}

impl Call {
    pub fn new(connection: Connection<Buffers>, way: Way) -> Box<Self> {
        Box::new(Call {
            connection,
            way,
            known_phase: Phase::Opening,
            is_announced: false,
            is_shut_for_reading: false,
            is_routed: true,
            is_held_up: false,
            timer: u64::MAX,
            trim_at: u64::MAX,
            corked_until: 0,
            deferred_until: 0,
            is_lingering: false,
        })
    }
}

impl Stream {
    pub const IDLE: Events = Events::WRITABLE.union(Events::HUP);

    #[inline]
    pub fn call(&mut self) -> Option<&mut Call> {
        if let Stage::Connected(call) = &mut self.stage { Some(call) } else { None }
    }

    pub fn connection(&self) -> Option<&Connection<Buffers>> {
        if let Stage::Connected(call) = &self.stage { Some(&call.connection) } else { None }
    }

    pub fn local(&self) -> Endpoint {
        self.connection().map_or(self.bound, |connection| connection.route().local)
    }

    pub fn status(&self) -> Status {
        let Some(connection) = self.connection() else {
            return if matches!(self.stage, Stage::Idle) { Status::Close } else { Status::Listen };
        };
        match (connection.phase(), connection.has_finished(), connection.peer_has_finished()) {
            (Phase::Opening, ..) if self.holder == Holder::Program => Status::SynSent,
            (Phase::Opening, ..) => Status::SynReceived,
            (Phase::Over(_), ..) => Status::Close,
            (_, false, false) => Status::Established,
            (_, false, true) => Status::CloseWait,
            (_, true, true) => Status::LastAck,
            (_, true, false) if connection.is_all_acknowledged() => Status::FinWait2,
            (_, true, false) => Status::FinWait1,
        }
    }

    /// With bytes unread there is nothing to wait for, since closing resets the connection.
    pub fn linger(&mut self) -> Result<()> {
        let Some(call) = self.call().filter(|call| call.connection.unread() == 0) else {
            return Ok(());
        };
        call.connection.finish();
        (call.corked_until, call.is_lingering) = (0, !call.connection.is_all_acknowledged());
        if call.is_lingering { Err(Errno::EAGAIN) } else { Ok(()) }
    }

    fn is_delivered(&self) -> bool {
        self.connection().is_none_or(Connection::is_all_acknowledged)
    }

    /// How much may wait to be sent. What is on its way does not count, so that a small buffer never
    /// waits for a delayed acknowledgement.
    #[inline]
    pub fn unsent_limit(&self) -> usize {
        self.socket.common.send_buffer.load(Relaxed).min(self.options.unsent_limit) as usize
    }

    #[inline]
    fn events(&self) -> Events {
        let (call, connection) = match &self.stage {
            Stage::Idle => return Self::IDLE,
            Stage::Listening(backlog) if backlog.ready.is_empty() => return Events::empty(),
            Stage::Listening(_) => return Events::READABLE,
            Stage::Connected(call) => (call, &call.connection),
        };
        let (is_read_out, is_written_out) = match connection.phase() {
            Phase::Opening => return Events::empty(),
            Phase::Open => (
                connection.peer_has_finished() || call.is_shut_for_reading,
                connection.has_finished(),
            ),
            Phase::Over(_) => (true, true),
        };
        // As on Linux, a writer is woken only for a good part of the buffer.
        let has_room = || {
            2 * connection.room() >= connection.unacknowledged()
                && 2 * connection.unsent() < self.unsent_limit()
        };
        let mut events = Events::empty();
        let has_enough = || {
            let unread = connection.unread().saturating_sub((self.hidden_byte() == Some(0)).into());
            unread >= self.socket.common.low_water.load(Relaxed) as usize
                || connection.is_half_full()
        };
        events.set(Events::READABLE, is_read_out || connection.unread() > 0 && has_enough());
        if let Some(Mark { byte: UrgentByte::Arrived(_), .. }) = connection.mark() {
            events |= Events::PRI;
        }
        events.set(Events::WRITABLE, is_written_out || has_room());
        events.set(Events::RDHUP, is_read_out);
        events.set(Events::HUP, is_read_out && is_written_out);
        events
    }

    /// Wakes those whom the change concerns. Each arrival of bytes is an edge for `epoll`.
    #[inline]
    pub fn publish_events(&mut self) {
        let (events, common) = (self.events(), &self.socket.common);
        let gained = events - Events::from_bits_retain(self.socket.events.load(Relaxed));
        self.socket.events.store(events.bits(), Relaxed);
        if core::mem::take(&mut self.has_news)
            || gained.intersects(Events::IN | Events::PRI | Events::RDHUP | Events::HUP)
        {
            common.readable.wake_all();
        }
        let is_lingering = matches!(&self.stage, Stage::Connected(call) if call.is_lingering);
        if gained.intersects(Events::OUT | Events::HUP) || is_lingering && self.is_delivered() {
            common.writable.wake_all();
        }
    }
}
