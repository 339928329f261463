//! One connection with a member, and what it is joined to.
//!
//! Bytes for the member stay in the host's socket until the member can take them at once. Bytes from
//! it have been acknowledged, so they are owed to the host even after the connection is over.

use bulkhead_tcp::{Connection, End, KeepAlive, Next, Phase, Segment};
use rustix::event::epoll::EventFlags;
use rustix::io::Errno;

use super::Outlet;
use super::far::Far;
use super::pages::Pages;
use crate::process::reactor::{Alarm, MILLISECOND, SECOND, Time};

/// How often a connection in use gives back its empty buffers.
const TRIM_INTERVAL: Time = SECOND;
/// How long the host's peer has to take the last bytes, and how long if a reset is to follow them.
const LINGER: Time = 600 * SECOND;
const RESET_LINGER: Time = 5 * SECOND;
/// How much may be sent to a socket that has been reset, while its last bytes wait for the member.
const MAX_DISCARDED: usize = 1 << 20;

/// A member that has closed its socket forgets it in time, and says nothing.
const HALF_CLOSED: KeepAlive = KeepAlive { idle: 60 * SECOND, interval: 10 * SECOND, count: 90 };

pub struct Stream {
    connection: Connection<Pages>,
    far: Far,
    may_read: bool,
    may_write: bool,
    has_passed_fin: bool,
    /// The far side can be written no more.
    is_broken: bool,
    /// Nor read, and the member is to get a reset.
    owes_reset: bool,
    discarded: usize,
    is_abandoned: bool,
    over_at: Option<Time>,
    trim_at: Time,
    pub alarm: Alarm,
    pub is_queued: bool,
    /// For [`Flight`](super::flight::Flight).
    pub counted: usize,
}

impl Stream {
    pub fn new(connection: Connection<Pages>, far: Far) -> Self {
        Stream {
            connection,
            far,
            may_read: false,
            may_write: true,
            has_passed_fin: false,
            is_broken: false,
            owes_reset: false,
            discarded: 0,
            is_abandoned: false,
            over_at: None,
            trim_at: Time::MAX,
            alarm: Alarm::default(),
            is_queued: false,
            counted: 0,
        }
    }

    pub fn connection(&self) -> &Connection<Pages> {
        &self.connection
    }

    pub fn is_opening(&self) -> bool {
        self.connection.phase() == Phase::Opening
    }

    pub fn is_over(&self) -> bool {
        self.is_abandoned || matches!(self.connection.phase(), Phase::Over(_))
    }

    fn has_closed(&self) -> bool {
        self.connection.phase() == Phase::Over(End::Closed)
    }

    pub fn in_flight(&self) -> usize {
        if self.is_over() { 0 } else { self.connection.unacknowledged() }
    }

    pub fn wants_a_turn(&self) -> bool {
        self.may_read && !self.owes_reset && !self.is_over() && self.connection.appetite() > 0
    }

    pub fn receive(&mut self, now: Time, segment: &Segment, outlet: &mut Outlet) {
        self.connection.receive(now, segment, outlet);
    }

    pub fn note(&mut self, flags: EventFlags) {
        let has_failed = flags.contains(EventFlags::ERR);
        self.may_read |= has_failed || flags.intersects(EventFlags::IN | EventFlags::HUP);
        self.may_write |= has_failed || flags.intersects(EventFlags::OUT | EventFlags::HUP);
        self.is_broken |= has_failed;
    }

    /// The member will hear no more of it.
    pub fn abandon(&mut self) {
        self.is_abandoned = true;
    }

    pub fn next_query(&mut self) -> Option<Vec<u8>> {
        let is_over = self.is_over();
        let Far::Resolver(dialogue) = &mut self.far else { return None };
        self.may_read = dialogue.is_readable();
        dialogue.next_query().filter(|_| !is_over).inspect(|_| self.may_write = true)
    }

    pub fn answer(&mut self, message: &[u8]) {
        if let Far::Resolver(dialogue) = &mut self.far {
            dialogue.answer(message);
        }
    }

    /// Reads up to `allowance` bytes for the member.
    pub fn fetch(&mut self, allowance: usize) {
        let mut fetched = 0;
        while fetched < allowance && self.wants_a_turn() {
            let count = self.connection.appetite().min(allowance - fetched);
            match self.connection.write(count, |room| self.far.read(room)) {
                Some(Ok(0)) => self.connection.finish(),
                Some(Ok(count)) => fetched += count,
                Some(Err(Errno::AGAIN)) => self.may_read = false,
                Some(Err(_)) | None => (self.is_broken, self.owes_reset) = (true, true),
            }
        }
    }

    /// Sends what is due each way. Says when to do so again, or `None` if all is done.
    pub fn advance(&mut self, now: Time, outlet: &mut Outlet) -> Option<Time> {
        self.pass_on();
        if !self.is_over() {
            let mut next = self.connection.transmit(now, outlet);
            let has_said_all = self.owes_reset || self.is_broken && self.connection.has_finished();
            if has_said_all && self.connection.unsent() == 0 || self.discarded > MAX_DISCARDED {
                self.connection.abort();
                next = self.connection.transmit(now, outlet);
            }
            if let Next::At(time) = next {
                return Some(time.min(self.trim(now)));
            }
        }
        self.wind_up(now)
    }

    fn pass_on(&mut self) {
        while self.connection.unread() > 0 && (self.may_write || self.is_broken) {
            let outcome = match self.is_broken {
                true => self.connection.read(|bytes| Ok(bytes.len())),
                false => self.connection.read(|bytes| self.far.write(bytes)),
            };
            match outcome {
                Ok(0) | Err(Errno::AGAIN) => return self.may_write = false,
                Ok(count) if self.is_broken => self.discarded += count,
                Ok(_) => {}
                Err(_) => (self.is_broken, self.may_read) = (true, true),
            }
        }
        // Linux, too, sends a FIN for a program that dies.
        let has_finished =
            self.connection.peer_has_finished() || self.is_abandoned && !self.fails();
        if has_finished && self.connection.unread() == 0 && !self.has_passed_fin {
            self.has_passed_fin = true;
            self.far.finish();
            self.connection.set_keep_alive(Some(HALF_CLOSED));
        }
    }

    fn fails(&self) -> bool {
        self.connection.phase() != Phase::Open && !self.has_closed()
    }

    fn trim(&mut self, now: Time) -> Time {
        if now >= self.trim_at || self.connection.storage().are_scarce() {
            self.connection.trim();
            self.trim_at = Time::MAX;
        }
        if self.connection.storage().are_touched() {
            self.trim_at = self.trim_at.min(now + TRIM_INTERVAL);
        }
        self.trim_at
    }

    /// Closing a socket with unread bytes resets it, and a reset drops what it has yet to deliver.
    /// No event says when that is nothing, so it is asked, ever less often.
    fn wind_up(&mut self, now: Time) -> Option<Time> {
        let waited = now - *self.over_at.get_or_insert(now);
        let is_written = self.connection.unread() == 0;
        let is_done = is_written && (self.has_closed() || self.far.has_delivered());
        let is_late = waited >= if self.fails() { RESET_LINGER } else { LINGER };
        if !is_done && !is_late && !self.is_broken && matches!(self.far, Far::Host { .. }) {
            return Some(now + waited.clamp(MILLISECOND, SECOND));
        }
        if self.fails() || !is_done {
            self.far.reset_when_dropped();
        }
        None
    }
}
