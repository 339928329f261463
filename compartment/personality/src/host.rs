//! The compartment's session with the host, and the thread that hears its doorbell.

use core::fmt;

use bulkhead_abi::channel::{DOORBELL_KEY, Lane};
use bulkhead_abi::launch::{Order, OrderKind};
use bulkhead_base::{
    Deadline, Errno, Mutex, MutexGuard, Once, Pages, Result, Sleeper, WaitQueue, timer,
};
use bulkhead_process::{Signal, signal_first_process};
use bulkhead_ring::{End, View};
use bulkhead_task::{Grants, Port};
use zerocopy::{FromZeros, IntoBytes};

/// The one key on the Port that the supervisor does not choose.
pub const TIMERS_CHANGED: u64 = 2;

struct Session {
    rings: Pages,
    doorbell: bulkhead_task::Signal,
}

static SESSION: Once<Session> = Once::unset();

pub struct Host {
    orders: Link,
    text: Link,
    pub input: Link,
    pub output: Link,
    pub errors: Link,
}

pub static HOST: Host = Host {
    orders: Link::new(Lane::ControlIn),
    text: Link::new(Lane::ControlOut),
    input: Link::new(Lane::Stdin),
    output: Link::new(Lane::Stdout),
    errors: Link::new(Lane::Stderr),
};

/// The compartment's end of one lane.
pub struct Link {
    pub lane: Lane,
    ring: Mutex<Ring>,
    /// Woken when the host may have moved, if a look has found too little.
    pub moved: WaitQueue,
}

pub struct Ring {
    end: End,
    is_waiting: bool,
}

impl Link {
    const fn new(lane: Lane) -> Self {
        let end = if lane.to_host() { End::producer(lane) } else { End::consumer(lane) };
        Link { lane, ring: Mutex::new(Ring { end, is_waiting: false }), moved: WaitQueue::new() }
    }

    pub fn lock(&self) -> MutexGuard<'_, Ring> {
        self.ring.lock()
    }

    fn answer_doorbell(&self) {
        let mut ring = self.lock();
        if core::mem::take(&mut ring.is_waiting) {
            // If the flag stays set, the doorbell only rings more often.
            let _ = ring.end.set_waiting(rings().memory(), false);
            drop(ring);
            self.moved.wake_all();
        }
    }
}

pub fn rings() -> &'static Pages {
    &SESSION.rings
}

fn ring_if(is_wanted: bool) {
    if is_wanted {
        SESSION.doorbell.raise();
    }
}

impl Ring {
    /// If there is less than `wanted`, the doorbell will ring when that changes.
    pub fn look(&mut self, wanted: usize) -> Result<View> {
        let view = self.end.look(rings().memory())?;
        if view.total >= wanted || view.other_finished || self.is_waiting {
            return Ok(view);
        }
        self.end.set_waiting(rings().memory(), true)?;
        self.is_waiting = true;
        Ok(self.end.look(rings().memory())?)
    }

    pub fn advance(&mut self, count: usize) -> Result<()> {
        Ok(self.end.advance(rings().memory(), count).map(ring_if)?)
    }

    pub fn finish(&mut self) -> Result<()> {
        Ok(self.end.finish(rings().memory()).map(ring_if)?)
    }

    /// Sends all or nothing.
    fn send(&mut self, bytes: &[u8]) -> Result<()> {
        match self.look(bytes.len())? {
            View { other_finished: true, .. } => Err(Errno::EPIPE),
            View { total, .. } if total < bytes.len() => Err(Errno::EAGAIN),
            _ => Ok(self
                .end
                .send(rings().memory(), bytes)
                .map(|(_, is_wanted)| ring_if(is_wanted))?),
        }
    }

    fn receive_order(&mut self) -> Result<Order> {
        let mut order = Order::new_zeroed();
        if self.look(size_of::<Order>())?.total < size_of::<Order>() {
            return Err(Errno::EAGAIN);
        }
        ring_if(self.end.receive(rings().memory(), order.as_mut_bytes())?.1);
        Ok(order)
    }
}

/// This allocates nothing, and comes first, so that any later failure can be reported.
pub fn connect(grants: Grants) {
    SESSION.set(Session {
        rings: Pages::adopt(grants.take("rings")),
        doorbell: grants.take("doorbell"),
    });
}

pub fn serve(port: &Port) -> ! {
    loop {
        while let Ok(order) = { HOST.orders.lock().receive_order() } {
            if let Some(OrderKind::Signal) = OrderKind::from_number(order.kind.into()) {
                // The host may name a signal that does not exist.
                let _ = signal_first_process(Signal(order.value));
            }
        }
        while port.wait(timer::run_due().0) != Ok(DOORBELL_KEY) {}
        let Host { orders, text, input, output, errors } = &HOST;
        [orders, text, input, output, errors].into_iter().for_each(Link::answer_doorbell);
    }
}

/// Sends a line of the personality's own, whole. It waits for room, whatever signal comes.
pub fn say(sleeper: &alloc::sync::Arc<Sleeper>, line: &str) {
    let is_settled = || HOST.text.lock().send(line.as_bytes()) != Err(Errno::EAGAIN);
    if !is_settled() {
        HOST.text.moved.add(sleeper.clone());
        while !is_settled() {
            let _ = sleeper.sleep_through_signals(Deadline::NEVER);
        }
        HOST.text.moved.remove(&**sleeper);
    }
}

/// Why the personality gave up. It neither allocates nor waits.
#[cfg_attr(not(target_os = "none"), expect(dead_code))]
pub struct LastWords {
    bytes: [u8; 2048],
    length: usize,
}

impl Default for LastWords {
    fn default() -> Self {
        LastWords { bytes: [0; _], length: 0 }
    }
}

#[cfg(target_os = "none")]
impl LastWords {
    pub fn starts_with(&self, text: &str) -> bool {
        self.bytes.starts_with(text.as_bytes())
    }

    pub fn send(&self) {
        let _ = HOST.text.ring.try_lock().map(|mut ring| ring.send(&self.bytes[..self.length]));
    }
}

impl fmt::Write for LastWords {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.bytes[self.length..]
            .get_mut(..text.len())
            .ok_or(fmt::Error)?
            .copy_from_slice(text.as_bytes());
        self.length += text.len();
        Ok(())
    }
}
