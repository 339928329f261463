//! Segments that arrive.

use smoltcp::socket::tcp::State;
use smoltcp::time::Duration;

use super::{NANOSECONDS_PER_TICK, instant};
use crate::device::Adaptor;
use crate::segment::Bare;
use crate::{Connection, Direction, End, Link, Phase, Segment, Storage};

const ACKNOWLEDGEMENT_DELAY: u64 = 40_000_000;
/// A sender that stops after a segment this long may be out of credit, and waiting to hear of it.
const LONG_SEGMENT: usize = 8 << 10;
/// No window is this large (RFC 7323, section 2.3).
const FAR_AWAY: u32 = 1 << 30;

impl<S: Storage> Connection<S> {
    /// An answer that cannot wait goes out now, if the link has room.
    pub fn receive(&mut self, now: u64, segment: &Segment, link: &mut impl Link) {
        let (before, unacknowledged) = (self.socket().state(), self.unacknowledged());
        if !self.is_worth_a_look(before, segment) {
            return;
        }
        let is_synchronized = !matches!(before, State::Listen | State::SynSent);
        if is_synchronized && !self.make_room_for(segment) {
            self.ledger.repetition().map(|bare| bare.send(self.route, link));
            return;
        }
        let is_awaited = segment.tcp.psh() && segment.payload_length() >= LONG_SEGMENT;
        let delay = if is_awaited { 0 } else { ACKNOWLEDGEMENT_DELAY / NANOSECONDS_PER_TICK };
        self.socket_mut().set_ack_delay(Some(Duration::from_micros(delay)));
        let mut device = Adaptor { link, ledger: &mut self.ledger, arriving: Some(segment.packet) };
        self.interface.poll_ingress_single(instant(now), &mut device, &mut self.sockets);
        let after = self.socket().state();
        if !is_synchronized && after != before {
            self.ledger.synchronize(segment);
        }
        self.ledger.note_received(segment);
        if after != before || self.unacknowledged() < unacknowledged {
            self.watch.note_progress(now);
        } else if self.phase == Phase::Open {
            self.watch.note_heard(now);
        }
        if after != before {
            self.follow(before, after, segment, link);
        }
    }

    /// smoltcp can panic on a segment that comes before our own SYN has left, or whose number is half
    /// way round from ours. And a peer gets no memory before it has shown that it hears us.
    #[inline]
    pub(super) fn is_worth_a_look(&self, state: State, segment: &Segment) -> bool {
        let distance = segment.tcp.seq_number().0.wrapping_sub(self.ledger.unread.0).unsigned_abs();
        match state {
            _ if matches!(self.phase, Phase::Over(_)) => false,
            State::Listen => true,
            State::SynSent => self.ledger.in_flight() > 0,
            State::SynReceived if segment.payload_length() > 0 => {
                distance < FAR_AWAY && self.ledger.is_all_acknowledged_by(segment)
            }
            _ => distance < FAR_AWAY,
        }
    }

    /// The edge of the buffer is checked here, since until its first acknowledgement smoltcp believes
    /// its window to be larger than that, and would panic.
    #[inline]
    fn make_room_for(&mut self, segment: &Segment) -> bool {
        let (ledger, capacity) = (&self.ledger, self.socket().recv_capacity());
        let from_unread = segment.tcp.seq_number().0.wrapping_sub(ledger.unread.0) as isize;
        let (start, end) = (from_unread.max(0), from_unread + segment.payload_length() as isize);
        if start >= end {
            return true;
        }
        let (start, end) = (start as usize, end as usize);
        let at = (ledger.unread.0.wrapping_sub(ledger.first.0) as usize).wrapping_add(start)
            & (capacity - 1);
        let (wrapped, reach) = ((at + end - start).saturating_sub(capacity), ledger.unread);
        let has_room = end <= capacity
            && self.storage.prepare(Direction::Receive, at..at + end - start - wrapped)
            && (wrapped == 0 || self.storage.prepare(Direction::Receive, 0..wrapped));
        if has_room {
            self.ledger.received = self.ledger.received.max(reach + end);
        }
        has_room
    }

    fn follow(&mut self, before: State, after: State, cause: &Segment, link: &mut impl Link) {
        self.peer_has_finished |=
            matches!(after, State::CloseWait | State::Closing | State::TimeWait);
        self.phase = match after {
            State::SynReceived => Phase::Opening,
            State::Closed if before == State::SynSent => Phase::Over(End::Refused),
            State::Closed | State::Listen if cause.tcp.rst() => Phase::Over(End::Reset),
            State::Closed | State::TimeWait => Phase::Over(End::Closed),
            _ => Phase::Open,
        };
        // smoltcp is asked no more, since it would drop unread bytes at the end of TIME-WAIT.
        if after == State::TimeWait {
            self.farewell().map(|last| last.send(self.route, link));
        }
    }

    /// The acknowledgement of the peer's FIN.
    pub(crate) fn farewell(&self) -> Option<Bare> {
        let acknowledged = Some(self.ledger.unread + self.unread() + 1);
        Some(Bare { acknowledged, ..self.ledger.repetition()? })
    }
}
