//! The stack as a whole: its lock, and what must be done before that is let go.

use alloc::boxed::Box;

use bulkhead_base::clock::{self, SECOND};
use bulkhead_base::platform::PLATFORM;
use bulkhead_base::{Deadline, Mutex};
use bulkhead_packet::{Headers, TCP, UDP};
use bulkhead_socket::{ETHERNET_TRAFFIC, LOOPBACK_TRAFFIC};

use crate::address::is_loopback;
use crate::datagram::Mailboxes;
use crate::ending::Ending;
use crate::tcp::Streams;
use crate::wires::{PORT, Way, Wires, is_ours};
use crate::{icmp, wire};

/// How many packets the event thread takes before it lets others have the lock.
const BATCH: usize = 256;
const RETRY_DELAY: u64 = SECOND / 10;

pub static STACK: Mutex<Option<Box<Stack>>> = Mutex::new(None);

#[derive(Default)]
pub struct Stack {
    pub wires: Wires,
    pub streams: Streams,
    pub mailboxes: Mailboxes,
    /// When the event thread will next look, if nothing wakes it. `None` is never.
    next_look: Option<u64>,
    /// The switch has rung, and there was no memory to map its rings.
    is_called: bool,
    pub ending: Option<Ending>,
}

/// A keyed hash of one word.
#[inline]
pub fn mix(word: u64, key: u64) -> u64 {
    let product = u128::from(word ^ key) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}

#[inline]
pub fn with_stack<T>(work: impl FnOnce(&mut Stack) -> T) -> T {
    let mut stack = STACK.lock();
    let stack = stack.get_or_insert_with(Box::default);
    let result = work(stack);
    stack.flush();
    if stack.streams.first_timer() < stack.next_look.unwrap_or(u64::MAX) {
        stack.next_look = Some(0);
        PLATFORM.event_bell.raise();
    }
    result
}

pub fn is_started() -> bool {
    STACK.lock().is_some()
}

/// For the event thread, when the switch has rung. A compartment that has no stack yet needs one now,
/// if only to refuse a connection.
pub fn answer_doorbell() {
    STACK.lock().get_or_insert_with(Box::default).is_called = true;
}

/// For the event thread, each time before it waits. Returns how long it may.
#[inline]
pub fn attend() -> Deadline {
    STACK.lock().as_mut().map_or(Deadline::NEVER, |stack| Deadline(stack.attend()))
}

impl Stack {
    fn attend(&mut self) -> u64 {
        let (now, mut next) = (clock::monotonic(), u64::MAX);
        if core::mem::take(&mut self.is_called) && self.wires.open(Way::Ethernet).is_err() {
            (self.is_called, next) = (true, now + RETRY_DELAY);
        }
        self.receive(Way::Ethernet, now);
        self.streams.expire(now);
        self.streams.resume(Way::Ethernet, &mut self.wires, now);
        self.mailboxes.resume(&mut self.wires);
        self.flush();
        if let Some(receiver) = &self.wires.receivers[Way::Ethernet as usize]
            && !receiver.is_empty_and_wait()
        {
            next = 0;
        }
        next = next.min(self.review_ending(now));
        *self.next_look.insert(next.min(self.streams.first_timer()))
    }

    #[inline]
    pub fn flush(&mut self) {
        loop {
            if self.streams.has_unsettled() {
                self.streams.settle_all(&mut self.wires, clock::monotonic());
            }
            let Some(loopback) = self.wires.get(Way::Loopback) else { break };
            if loopback.sender.backlog() == 0 {
                break;
            }
            loopback.sender.publish();
            let now = clock::monotonic();
            self.receive(Way::Loopback, now);
            self.streams.resume(Way::Loopback, &mut self.wires, now);
        }
        if self.wires.get(Way::Ethernet).is_some_and(|wire| wire.sender.publish()) {
            PORT.doorbell.raise();
        }
    }

    #[inline(never)]
    fn receive(&mut self, way: Way, now: u64) {
        let Some(mut receiver) = self.wires.receivers[way as usize].take() else { return };
        wire::drain(&mut receiver, BATCH, |packet, is_refused| match is_refused {
            true => icmp::report(self, packet, icmp::Failure::REFUSED),
            false => self.deliver(way, packet, now),
        });
        if receiver.release() && way == Way::Ethernet {
            PORT.doorbell.raise();
        }
        self.wires.receivers[way as usize] = Some(receiver);
    }

    #[inline]
    fn deliver(&mut self, way: Way, packet: &[u8], now: u64) {
        [&LOOPBACK_TRAFFIC, &ETHERNET_TRAFFIC][way as usize].received.add(packet.len());
        let Some(headers) = Headers::parse(packet, packet.len()) else { return };
        let (from, to) = (headers.source.ip, headers.destination.ip);
        // What listens on loopback counts on not being reached from outside.
        if way == Way::Ethernet && (is_ours(from) || is_loopback(to) || !is_ours(to)) {
            return;
        }
        match headers.protocol {
            TCP => self.streams.deliver(&mut self.wires, way, &headers, packet, now),
            UDP => self.mailboxes.deliver_udp(&mut self.wires, way, &headers, packet),
            _ => icmp::deliver(self, way, &headers, packet),
        }
    }
}
