//! One port's turn to send, and its place in the line of a port that has no room.

use bulkhead_abi::network::RING_SIZE;
use bulkhead_packet_ring::{Consumer, Corrupt};

use crate::agenda::Alarm;
use crate::outlet::Outlet;
use crate::{Switch, UPLINK, Wire};

/// A turn ends after this many packets, or a ring's worth of bytes.
pub const MOST_PACKETS: usize = 64;

/// Work is counted in bytes copied. Each of these costs about this much more.
const RECORD_WORK: usize = 256;
const PACKET_WORK: usize = 2 << 10;
const TURN_WORK: usize = 16 << 10;
const WORK_PER_BILL: usize = 512 << 10;

/// Why a turn ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Empty,
    More,
    Throttled,
    WaitsFor(usize),
}

impl<W: Wire> Switch<W> {
    /// Says whether the port could go on at once.
    pub(crate) fn take_turn(&mut self, number: usize) -> bool {
        self.account(number, TURN_WORK);
        let Some(mut inlet) = self.ports[number].inlet.take() else { return false };
        if number == UPLINK {
            self.grace.count(self.now);
        }
        let start = inlet.position();
        let end = self.forward_batch(number, &mut inlet);
        while let Some(destination) = self.touched.pop() {
            self.publish(destination);
        }
        let Ok(end) = end else {
            self.shut(number);
            return false;
        };
        let (port, has_moved) = (&mut self.ports[number], inlet.position() != start);
        if inlet.release() {
            port.wire.ring();
        }
        let has_more = end == End::More || end == End::Empty && !inlet.is_empty_and_wait();
        port.inlet = Some(inlet);
        if end == End::Throttled {
            self.agenda.set_alarm(number, Alarm::Send, port.bucket.next_opening(self.now));
        }
        let waits_for = if let End::WaitsFor(other) = end { Some(other) } else { None };
        if let (UPLINK, Some(other)) = (number, waits_for) {
            self.agenda.set_alarm(UPLINK, Alarm::Send, self.grace.wait_for(other));
        } else if has_moved || port.waits_for != waits_for {
            self.leave_line(number);
            waits_for.inspect(|&other| self.join_line(number, other));
        }
        has_more
    }

    #[inline]
    fn forward_batch(&mut self, number: usize, inlet: &mut Consumer) -> Result<End, Corrupt> {
        let start = inlet.position();
        for _ in 0..MOST_PACKETS {
            if inlet.is_empty() {
                return Ok(End::Empty);
            } else if inlet.position().wrapping_sub(start) >= RING_SIZE {
                break;
            } else if !self.ports[number].bucket.is_open(self.now) {
                return Ok(End::Throttled);
            }
            let mut waits_for = None;
            inlet.pop_if(|packet| {
                let length = packet.record().length;
                let payer = if number == UPLINK {
                    let (port, must_wait) =
                        self.forward_from_uplink(packet).unwrap_or((UPLINK, false));
                    waits_for = must_wait.then_some(port);
                    port
                } else {
                    waits_for = self.forward_from_port(number, packet);
                    number
                };
                if waits_for.is_none() {
                    self.ports[number].bucket.spend(length, self.now);
                    self.account(payer, PACKET_WORK + length as usize);
                }
                waits_for.is_none()
            })?;
            if let Some(other) = waits_for {
                return Ok(End::WaitsFor(other));
            }
        }
        Ok(End::More)
    }

    /// A bill is a kernel call, so whoever takes the work over a mark pays for all since the last.
    /// Each port's chance of that is its share of the work, and the clock keeps the mark from falling
    /// in step with anyone.
    #[inline]
    fn account(&mut self, payer: usize, work: usize) {
        self.unbilled_work += work;
        if self.unbilled_work >= WORK_PER_BILL {
            self.ports[payer].wire.bill();
            let chance = self.now.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
            self.unbilled_work = chance as usize % (WORK_PER_BILL / 2);
        }
    }

    #[inline]
    pub(crate) fn publish(&mut self, number: usize) {
        let port = &mut self.ports[number];
        let Some(outlet) = &mut port.outlet else { return };
        let (wanted, records) = outlet.publish(self.now);
        if wanted {
            port.wire.ring();
        }
        if outlet.is_withholding() {
            self.agenda.set_alarm(number, Alarm::Publish, outlet.bucket.next_opening(self.now));
        }
        // The port can turn one packet into thousands of records, so it pays for reading them.
        self.account(number, records * RECORD_WORK);
    }

    fn join_line(&mut self, sender: usize, number: usize) {
        if let Some(outlet) = &mut self.ports[number].outlet {
            outlet.join(sender, self.now);
            self.ports[sender].waits_for = Some(number);
            self.review_waiters(number);
        }
    }

    #[inline]
    pub(crate) fn leave_line(&mut self, sender: usize) {
        if let Some(number) = self.ports[sender].waits_for.take()
            && let Some(outlet) = &mut self.ports[number].outlet
        {
            outlet.leave(sender, self.now);
            self.wake_first_waiter(number);
        }
    }

    #[inline]
    pub(crate) fn wake_first_waiter(&mut self, number: usize) {
        if let Some(&first) = self.ports[number].outlet.as_ref().and_then(|it| it.line.front()) {
            self.agenda.make_ready(first);
        }
    }

    pub(crate) fn review_waiters(&mut self, number: usize) {
        match self.ports[number].outlet.as_ref().and_then(Outlet::deadline) {
            None => {}
            Some(later) if later > self.now => {
                self.agenda.set_alarm(number, Alarm::Patience, later)
            }
            Some(_) => self.dismiss_waiters(number),
        }
    }

    pub(crate) fn dismiss_waiters(&mut self, number: usize) {
        let line = self.ports[number].outlet.as_mut().map(Outlet::stall);
        for sender in line.into_iter().flatten() {
            self.ports[sender].waits_for = None;
            self.agenda.make_ready(sender);
        }
    }
}
