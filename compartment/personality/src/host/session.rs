//! A session, as all threads share it.

use alloc::sync::Arc;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;

use bulkhead_abi::channel::Lane;
use bulkhead_abi::launch::{NoticeKind, Outcome};
use bulkhead_base::platform::PLATFORM;
use bulkhead_base::{Deadline, Errno, Mutex, MutexGuard, Once, Pages, Sleeper, WaitQueue, Wake};
use bulkhead_process::Sponsor;
use bulkhead_task::{Memory, Signal};

use super::ring::{Ring, Wires};

pub static FIRST_SESSION: Once<Arc<Session>> = Once::unset();

pub struct Session {
    links: [Link; Lane::ALL.len()],
    /// Left for the event thread when the session's program or job is over.
    outcome: Mutex<Option<Outcome>>,
    wants_attention: AtomicBool,
    /// The host has yet to hear that its container has lost a process for want of memory.
    has_sacrifice: AtomicBool,
}

struct Link {
    ring: Mutex<Ring>,
    moved: WaitQueue,
}

impl Session {
    pub fn new(rings: Memory, doorbell: Signal) -> Arc<Self> {
        let wires = Arc::new(Wires { rings: Pages::adopt(rings), doorbell });
        let link = |lane| Link {
            ring: Mutex::new(Ring::new(wires.clone(), lane)),
            moved: WaitQueue::new(),
        };
        let (outcome, wants_attention) = (Mutex::new(None), true.into());
        let (links, has_sacrifice) = (Lane::ALL.map(link), false.into());
        Arc::new(Session { links, outcome, wants_attention, has_sacrifice })
    }

    fn link(&self, lane: Lane) -> &Link {
        &self.links[lane as usize - Lane::ControlIn as usize]
    }

    pub(super) fn ring(&self, lane: Lane) -> MutexGuard<'_, Ring> {
        self.link(lane).ring.lock()
    }

    /// Woken when the host may have moved, if a look has found too little.
    pub(super) fn moved(&self, lane: Lane) -> &WaitQueue {
        &self.link(lane).moved
    }

    pub(super) fn answer_doorbell(&self) {
        self.wants_attention.store(true, SeqCst);
        for link in &self.links {
            if link.ring.lock().stop_waiting() {
                link.moved.wake_all();
            }
        }
    }

    /// From now on its readers find the end, and its writers a broken pipe.
    pub(super) fn finish(&self, lane: Lane) {
        self.ring(lane).finish();
        self.moved(lane).wake_all();
    }

    pub(super) fn take_request_for_attention(&self) -> bool {
        self.wants_attention.swap(false, SeqCst)
    }

    pub(super) fn tell_of_sacrifice(&self) {
        if self.has_sacrifice.load(SeqCst) && self.notify(NoticeKind::Sacrificed, &[]) {
            self.has_sacrifice.store(false, SeqCst);
        }
    }

    pub(super) fn take_outcome(&self) -> Option<Outcome> {
        self.outcome.lock().take()
    }

    /// Returns false if there is no room for it yet.
    pub fn notify(&self, kind: NoticeKind, body: &[u8]) -> bool {
        self.ring(Lane::ControlOut).notify(kind, body)
    }

    pub fn try_say(&self, text: &[u8]) {
        let _ = self.link(Lane::ControlOut).ring.try_lock().map(|mut ring| ring.send(text));
    }
}

/// Has the event thread attend to the session.
impl Wake for Session {
    fn wake(&self) {
        if !self.wants_attention.swap(true, SeqCst) {
            PLATFORM.event_bell.raise();
        }
    }
}

impl bulkhead_lambda::Host for Session {
    fn tell(&self, kind: NoticeKind, body: &[u8]) -> bool {
        self.notify(kind, body)
    }

    fn written(&self) -> [u32; 2] {
        [Lane::Stdout, Lane::Stderr].map(|lane| self.ring(lane).position())
    }
}

impl Sponsor for Session {
    fn ended(&self, outcome: Outcome) {
        *self.outcome.lock() = Some(outcome);
        self.wake();
    }

    fn note_sacrifice(&self) {
        self.has_sacrifice.store(true, SeqCst);
        self.wake();
    }

    fn say(&self, sleeper: &Arc<Sleeper>, line: &str) {
        let Link { ring, moved } = self.link(Lane::ControlOut);
        let is_settled = || ring.lock().send(line.as_bytes()) != Err(Errno::EAGAIN);
        if !is_settled() {
            moved.add(sleeper.clone());
            while !is_settled() {
                let _ = sleeper.sleep_through_signals(Deadline::NEVER);
            }
            moved.remove(&**sleeper);
        }
    }
}
