//! The switch: it carries each port's packets to another port or to the uplink.
//!
//! Ports with packets take turns, and a packet that must wait stays in its sender's ring. Nothing here
//! calls the kernel, and no work grows with the number of idle ports, apart from opening and closing.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod agenda;
mod forward;
mod grace;
mod outlet;
mod ports;
mod turn;

use alloc::vec::Vec;

use bulkhead_abi::network::{PortSpec, Rule};
use bulkhead_packet::Caller;
use bulkhead_packet_ring::Pair;
use bulkhead_task::{Error, Result};

use crate::agenda::{Agenda, Alarm};
use crate::grace::Grace;
pub use crate::grace::LONGEST_GRACE;
pub use crate::outlet::PATIENCE;
use crate::ports::{Port, Ports};

/// The number of the port that leads to the host.
pub const UPLINK: usize = 0;

/// Enough to empty a ring of the smallest packets.
const LAST_TURNS: usize = 128;

/// What the switch needs of the kernel for one port.
pub trait Wire {
    /// The rings must last as long as the wire.
    fn map(&mut self) -> Result<Pair>;
    fn ring(&self);
    /// Charges the port for the switch's CPU time since it last charged anyone.
    fn bill(&self);
    /// Keeps it for the switch's successor.
    fn note(&mut self, _: Lesson) {}
}

/// What the switch learns of a port from packets.
pub enum Lesson {
    Admitted(Rule),
    Caller(Caller),
}

pub struct Switch<W> {
    ports: Ports<W>,
    agenda: Agenda,
    grace: Grace,
    /// The ports that have been given packets in this turn.
    touched: Vec<usize>,
    unbilled_work: usize,
    now: u64,
}

impl<W> Default for Switch<W> {
    fn default() -> Self {
        let (ports, agenda) = (Ports::EMPTY, Agenda::default());
        Switch {
            ports,
            agenda,
            grace: Grace::default(),
            touched: Vec::new(),
            unbilled_work: 0,
            now: 0,
        }
    }
}

impl<W: Wire> Switch<W> {
    /// Every port's number is less.
    pub fn port_limit(&self) -> usize {
        self.ports.limit()
    }

    pub fn wire(&self, number: usize) -> Option<&W> {
        self.ports.is_open(number).then(|| &self.ports[number].wire)
    }

    /// `serial` tells it from earlier ports with its address, and is zero only for the uplink.
    pub fn open(
        &mut self,
        (number, serial): (usize, u32),
        spec: &PortSpec,
        rules: Vec<Rule>,
        wire: W,
    ) -> Result<()> {
        self.touched.try_reserve(turn::MOST_PACKETS).or(Err(Error::NoMemory))?;
        self.agenda.make_room(number).or(Err(Error::NoMemory))?;
        self.ports.insert(number, Port::new(serial, spec, rules, wire))
    }

    /// For what an earlier switch has noted of a port that is open.
    pub fn recall(&mut self, number: usize, lesson: Lesson) {
        match lesson {
            Lesson::Admitted(rule) => _ = self.ports[number].policy.admit(rule),
            Lesson::Caller(caller) => self.ports[number].callers.remember(caller),
        }
    }

    pub fn close(&mut self, number: usize) {
        if self.ports.is_open(number) {
            // A compartment's last packets are often the ends of its connections.
            (0..LAST_TURNS).all(|_| self.take_turn(number));
            self.shut(number);
            self.ports.remove(number);
        }
    }

    /// The port has sent packets, or made room for more.
    pub fn rung(&mut self, number: usize) {
        if self.ports.is_open(number) {
            // It will not ring again until the switch has asked it to, in the rings.
            if let Some(later) = self.ports[number].connect(self.now) {
                self.agenda.set_alarm(number, Alarm::Connect, later);
            }
            self.wake_first_waiter(number);
            if self.grace.waits_for == Some(number) {
                self.agenda.make_ready(UPLINK);
            }
            self.agenda.make_ready(number);
        }
    }

    /// Does a bounded amount of work, and returns when it has more to do unless it is rung.
    pub fn step(&mut self, now: u64) -> u64 {
        self.now = now;
        match self.agenda.take_alarm(now) {
            None => {}
            Some((number, Alarm::Connect)) => self.rung(number),
            Some((number, Alarm::Send)) => self.agenda.make_ready(number),
            Some((number, Alarm::Publish)) => self.publish(number),
            Some((number, Alarm::Patience)) => self.review_waiters(number),
        }
        if let Some(number) = self.agenda.take_ready()
            && self.take_turn(number)
        {
            self.agenda.make_ready(number);
        }
        self.agenda.next_moment()
    }

    /// The port keeps its addresses, but nothing passes any more.
    fn shut(&mut self, number: usize) {
        self.leave_line(number);
        self.dismiss_waiters(number);
        self.agenda.forget(number);
        self.ports[number].shut();
    }
}
