//! Segments that leave.

use smoltcp::wire::TcpControl;

use super::{NANOSECONDS_PER_TICK, instant};
use crate::device::Adaptor;
use crate::segment::Bare;
use crate::watch::{Debt, Verdict};
use crate::{Connection, End, Link, Phase, Storage};

const IDLE_TIMER_DELAY: u64 = 200_000_000;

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
