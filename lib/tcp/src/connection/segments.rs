//! Segments in and out.

use smoltcp::socket::tcp::State;
use smoltcp::time::Duration;
use smoltcp::wire::TcpControl;

use super::{NANOSECONDS_PER_TICK, instant};
use crate::device::Adaptor;
use crate::segment::Bare;
use crate::watch::{Debt, Verdict};
use crate::{Connection, Direction, End, Link, Phase, Segment, Storage};

const IDLE_TIMER_DELAY: u64 = 200_000_000;
const ACKNOWLEDGEMENT_DELAY: u64 = 40_000_000;
/// A sender that stops after a segment this long may be out of credit, and waiting to hear of it.
const LONG_SEGMENT: usize = 8 << 10;

/// When to call [`Connection::transmit`] again, if nothing else happens first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    WhenThereIsRoom,
    /// `u64::MAX` is never.
    At(u64),
    /// The connection is over, and owes its peer nothing.
    Done,
}

impl<S: Storage> Connection<S> {
    /// An answer that cannot wait goes out now, if the link has room.
    pub fn receive(&mut self, now: u64, segment: &Segment, link: &mut impl Link) {
        if matches!(self.phase, Phase::Over(_)) {
            return;
        }
        let before = self.socket().state();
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
        self.watch.note_heard(now);
        if after != before {
            self.follow(before, after, segment, link);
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

    /// Sends all that is due.
    pub fn transmit(&mut self, now: u64, link: &mut impl Link) -> Next {
        let mut was_fruitless = false;
        while !matches!(self.phase, Phase::Over(_)) {
            if self.has_finished && self.may_close() {
                self.socket_mut().close();
            }
            let due = self.interface.poll_at(instant(now), &self.sockets);
            let due = due.map_or(u64::MAX, |at| at.total_micros() as u64 * NANOSECONDS_PER_TICK);
            // In FIN-WAIT-2, smoltcp never winds on the timer for probing a closed window.
            let due = if due <= now && was_fruitless { now + IDLE_TIMER_DELAY } else { due };
            if due <= now {
                let before = self.ledger.numbers_sent;
                // smoltcp forgets a retransmission for which the link turns out to have no room.
                if !link.has_room(self.ledger.longest_packet) {
                    return Next::WhenThereIsRoom;
                }
                let mut device = Adaptor { link, ledger: &mut self.ledger, arriving: None };
                self.interface.poll_egress(instant(now), &mut device, &mut self.sockets);
                was_fruitless = self.ledger.numbers_sent == before;
                continue;
            }
            match self.watch.judge(now, self.debt(due)) {
                Verdict::WaitUntil(deadline) => return Next::At(due.min(deadline)),
                Verdict::Probe => _ = self.probe().map(|bare| bare.send(self.route, link)),
                Verdict::GiveUp => {
                    (self.phase, self.owes_reset) = (Phase::Over(End::TimedOut), true)
                }
            }
        }
        if let (true, Some(last)) = (self.owes_reset, self.ledger.repetition())
            && !(Bare { control: TcpControl::Rst, ..last }).send(self.route, link)
        {
            return Next::WhenThereIsRoom;
        }
        self.owes_reset = false;
        Next::Done
    }

    /// In LAST-ACK smoltcp ignores a window that opens, so it must not go there while it needs one to.
    fn may_close(&self) -> bool {
        !self.peer_has_finished
            || self.unacknowledged() <= self.ledger.in_flight().min(self.ledger.peer_window())
    }

    fn probe(&self) -> Option<Bare> {
        let last = self.ledger.repetition()?;
        match self.has_finished && self.unacknowledged() == 0 && self.ledger.in_flight() == 1 {
            true => Some(Bare { number: last.number - 1, control: TcpControl::Fin, ..last }),
            false => self.ledger.probe(),
        }
    }

    #[inline]
    fn debt(&self, due: u64) -> Debt {
        match self.phase {
            Phase::Opening => Debt::Handshake,
            _ if self.unacknowledged() == 0 && self.ledger.in_flight() == 0 => Debt::Nothing,
            _ if due == u64::MAX => Debt::Forgotten,
            _ if self.ledger.peer_window() == 0 && self.ledger.in_flight() > 0 => Debt::Forgotten,
            _ => Debt::Acknowledgement,
        }
    }
}
