//! Listening sockets, and the connections that wait to be accepted.

use alloc::collections::VecDeque;
use alloc::sync::Arc;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::clock::SECOND;
use bulkhead_base::{Errno, Result};
use bulkhead_packet::Endpoint;
use bulkhead_tcp::{Connection, Phase, Segment};

use super::stream::{Call, Holder, Stage};
use super::{Streams, Tcp};
use crate::ports::Role;
use crate::wires::Way;

/// Beyond this many handshakes, or the memory for them, the oldest is given up. So a flood of SYNs
/// locks nobody out.
const MOST_HANDSHAKES: usize = 4096;

#[derive(Default)]
pub struct Backlog {
    pub limit: usize,
    opening: VecDeque<usize>,
    pub ready: VecDeque<usize>,
}

fn take_out(queue: &mut VecDeque<usize>, number: usize) -> bool {
    queue.iter().position(|&other| other == number).and_then(|at| queue.remove(at)).is_some()
}

impl Streams {
    fn backlog(&mut self, listener: usize) -> Result<&mut Backlog> {
        if let Stage::Listening(backlog) = &mut self.all[listener].stage {
            Ok(backlog)
        } else {
            Err(Errno::EINVAL)
        }
    }

    pub(super) fn listen(&mut self, number: usize, limit: u32, user: u32) -> Result<()> {
        if matches!(self.all[number].stage, Stage::Idle) {
            self.place(number, self.all[number].bound, Role::Listening, user)?;
            let stream = self.unsettle(number);
            stream.stage = Stage::Listening(Backlog::default());
            stream.socket.common.is_listening.store(true, Relaxed);
        }
        self.backlog(number).map(|backlog| backlog.limit = limit as usize)
    }

    /// Resets all that has not been accepted.
    pub(super) fn stop_listening(&mut self, number: usize) {
        let Ok(Backlog { opening, ready, .. }) = self.backlog(number).map(core::mem::take) else {
            return;
        };
        opening.into_iter().chain(ready).for_each(|waiting| self.turn_away(waiting));
        let stream = &mut self.all[number];
        stream.stage = Stage::Idle;
        stream.socket.common.is_listening.store(false, Relaxed);
        if let Some(binding) = self.ports.binding(stream.bound.port, number) {
            binding.role = Role::Reserving;
        }
    }

    fn turn_away(&mut self, number: usize) {
        let stream = self.unsettle(number);
        stream.holder = Holder::Nobody;
        if let Some(call) = stream.call() {
            call.connection.abort();
        }
    }

    pub(super) fn admit(
        &mut self,
        listener: usize,
        syn: &Segment,
        way: Way,
        now: u64,
    ) -> Result<()> {
        let backlog = self.backlog(listener)?;
        // As on Linux, it holds one more than its limit.
        if backlog.ready.len() > backlog.limit {
            return Err(Errno::EAGAIN);
        }
        let is_crowded = backlog.opening.len() >= MOST_HANDSHAKES;
        let result = self.answer(listener, syn, way, now);
        if is_crowded || result == Err(Errno::ENOBUFS) {
            self.backlog(listener)?.opening.pop_front().inspect(|&oldest| self.turn_away(oldest));
        }
        result
    }

    fn answer(&mut self, listener: usize, syn: &Segment, way: Way, now: u64) -> Result<()> {
        let parent = &self.all[listener];
        let (settings, buffers) = parent.provisions(way)?;
        let connection = Connection::accept(now, syn, &settings, buffers).ok_or(Errno::EINVAL)?;
        let inherited = (parent.ip_options, parent.options);
        let stream = self.add(parent.socket.common.offspring())?;
        (stream.ip_options, stream.options) = inherited;
        let mut call = Call::new(connection, way);
        call.deferred_until = now + u64::from(stream.options.deferral) * SECOND;
        (stream.holder, stream.stage) = (Holder::Listener(listener), Stage::Connected(call));
        stream.apply_options();
        let number = stream.socket.number;
        self.routes.insert(syn.route, number).inspect_err(|_| self.remove(number))?;
        self.unsettle(number);
        self.backlog(listener).map(|backlog| backlog.opening.push_back(number))
    }

    /// Makes a waiting connection ready to accept, if the time for that has come.
    pub(super) fn complete(&mut self, listener: usize, number: usize, now: u64) {
        let Some(call) = self.all[number].call().filter(|call| !call.is_announced) else { return };
        let has_spoken = call.connection.unread() > 0 || call.connection.peer_has_finished();
        call.is_announced =
            call.connection.phase() == Phase::Open && (now >= call.deferred_until || has_spoken);
        if let (true, Ok(backlog)) = (call.is_announced, self.backlog(listener)) {
            take_out(&mut backlog.opening, number);
            backlog.ready.push_back(number);
            self.unsettle(listener).has_news = true;
        }
    }

    /// For a waiting connection that is over. One that was ever open can still be accepted.
    pub(super) fn abandon(&mut self, listener: usize, number: usize) {
        if self.all[number].call().is_some_and(|call| !call.is_announced) {
            let _ = self.backlog(listener).map(|backlog| take_out(&mut backlog.opening, number));
            self.remove(number);
        }
    }

    pub(super) fn accept(&mut self, listener: usize) -> Result<(Arc<Tcp>, Endpoint)> {
        let number = self.backlog(listener)?.ready.pop_front().ok_or(Errno::EAGAIN)?;
        self.all[listener].publish_events();
        let stream = &mut self.all[number];
        stream.holder = Holder::Program;
        let peer = stream.connection().ok_or(Errno::ECONNABORTED)?.route().remote;
        Ok((stream.socket.clone(), peer))
    }
}
