//! After anything has happened to a socket: sending what is due, setting its timer, and waking those
//! who wait for it. Nothing here looks at a socket that nothing has happened to.

use bulkhead_base::Errno;
use bulkhead_base::clock::SECOND;
use bulkhead_tcp::{End, Link, Next, Phase};

use super::Streams;
use super::stream::{Holder, Stage, Stream};
use crate::ip_options::Marks;
use crate::wire::Wire;
use crate::wires::{Way, Wires};

/// How often a connection gives back the pages of its empty buffers.
const TRIM_PERIOD: u64 = SECOND;

pub(super) struct Marking<'a>(pub &'a mut Wire, pub Marks);

impl Link for Marking<'_> {
    #[inline]
    fn has_room(&mut self, length: usize) -> bool {
        self.0.has_room(length)
    }

    #[inline]
    fn send(&mut self, length: usize, segment_size: u16, fill: impl FnOnce(&mut [u8])) {
        self.0.send(length, segment_size, |packet| {
            fill(packet);
            self.1.apply(packet);
        });
    }
}

impl Streams {
    #[inline]
    pub fn has_unsettled(&self) -> bool {
        !self.unsettled.is_empty()
    }

    #[inline]
    pub fn first_timer(&self) -> u64 {
        self.first_timer.unwrap_or(u64::MAX)
    }

    #[inline(never)]
    pub fn settle_all(&mut self, wires: &mut Wires, now: u64) {
        while let Some(number) = self.unsettled.pop_front() {
            self.all[number].is_unsettled = false;
            self.settle(number, wires, now);
        }
    }

    /// Unsettles those whose time has come.
    #[inline]
    pub fn expire(&mut self, now: u64) {
        while self.first_timer() <= now {
            if let Some(&(due, number)) = self.timers.first().filter(|timer| timer.0 <= now) {
                self.timers.remove(&(due, number));
                if let Some(call) = self.unsettle(number).call() {
                    call.timer = u64::MAX;
                }
            }
            self.first_timer = self.timers.first().map(|timer| timer.0);
        }
    }

    /// Gives those that wait for room their turns, until one must wait again.
    #[inline]
    pub fn resume(&mut self, way: Way, wires: &mut Wires, now: u64) {
        while !self.held_up[way as usize].is_empty()
            && wires.get(way).is_some_and(|wire| wire.has_room(Way::Loopback.mtu() as usize))
            && let Some(number) = self.held_up[way as usize].pop_front()
        {
            if let Some(call) = self.all[number].call() {
                call.is_held_up = false;
            }
            if !self.all[number].is_unsettled {
                self.settle(number, wires, now);
            }
        }
    }

    fn settle(&mut self, number: usize, wires: &mut Wires, now: u64) {
        self.transmit(number, wires, now);
        let stream = &mut *self.all[number];
        stream.follow_phase();
        stream.publish_events();
        let is_live = stream.call().is_some_and(|call| call.is_routed);
        match stream.holder {
            Holder::Listener(listener) if is_live => self.complete(listener, number, now),
            _ if is_live => {}
            Holder::Program => {}
            Holder::Listener(listener) => self.abandon(listener, number),
            Holder::Nobody => self.remove(number),
        }
    }

    #[inline]
    fn transmit(&mut self, number: usize, wires: &mut Wires, now: u64) {
        let Stream { stage: Stage::Connected(call), holder, ip_options, .. } =
            &mut *self.all[number]
        else {
            return;
        };
        let connection = &mut call.connection;
        // Nobody will ever read them, and the peer had better know.
        if *holder == Holder::Nobody && connection.unread() > 0 {
            connection.abort();
        }
        let marks = ip_options.towards(connection.route().remote.ip).marks;
        let next = match wires.get(call.way) {
            _ if !call.is_routed || call.is_held_up => Next::At(u64::MAX),
            _ if now < call.corked_until && connection.phase() == Phase::Open => {
                Next::At(call.corked_until)
            }
            Some(wire) => connection.transmit(now, &mut Marking(wire, marks)),
            None => Next::Done,
        };
        if now >= call.trim_at {
            connection.trim();
            call.trim_at = u64::MAX;
        }
        if call.trim_at == u64::MAX && connection.storage().has_pages() {
            call.trim_at = now + TRIM_PERIOD;
        }
        let mut due = call.trim_at;
        if call.deferred_until > now && !call.is_announced {
            due = due.min(call.deferred_until);
        }
        match next {
            Next::At(time) => due = due.min(time),
            Next::WhenThereIsRoom => {
                call.is_held_up = true;
                self.held_up[call.way as usize].push_back(number);
            }
            Next::Done => {
                call.is_routed = false;
                self.routes.remove(&connection.route());
                self.strays.remember(connection);
            }
        }
        // A timer that is too early does no harm, so a busy connection seldom moves its own.
        if due < call.timer {
            self.timers.remove(&(core::mem::replace(&mut call.timer, due), number));
            self.timers.insert((due, number));
            self.first_timer = Some(due.min(self.first_timer.unwrap_or(u64::MAX)));
        }
    }

    /// Takes its connection, if it has one, out of every table.
    pub(super) fn hang_up(&mut self, number: usize) {
        if let Stage::Connected(call) = core::mem::replace(&mut self.all[number].stage, Stage::Idle)
        {
            self.timers.remove(&(call.timer, number));
            if call.is_routed {
                self.routes.remove(&call.connection.route());
            }
            if call.is_held_up {
                self.held_up[call.way as usize].retain(|&other| other != number);
            }
        }
    }

    /// It must not be unsettled.
    pub(super) fn remove(&mut self, number: usize) {
        self.hang_up(number);
        self.all.remove(number);
    }

    /// For when memory is short.
    #[cold]
    pub(super) fn trim_all(&mut self) {
        self.all
            .iter_mut()
            .filter_map(|(_, stream)| stream.call())
            .for_each(|call| _ = call.connection.trim());
    }
}

impl Stream {
    #[inline]
    fn follow_phase(&mut self) {
        let Some(call) = self.call() else { return };
        let phase = call.connection.phase();
        if core::mem::replace(&mut call.known_phase, phase) == phase {
            return;
        }
        let errno = match phase {
            Phase::Over(End::Refused) => Errno::ECONNREFUSED,
            Phase::Over(End::Reset) if call.connection.peer_has_finished() => Errno::EPIPE,
            Phase::Over(End::Reset) => Errno::ECONNRESET,
            Phase::Over(End::TimedOut) => Errno::ETIMEDOUT,
            _ => return,
        };
        self.socket.common.fail(errno);
    }
}
