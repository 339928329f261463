//! The part of a thread that others can reach. The rest is its [`Body`].

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::endpoint::Envelope;
use super::waiters::Ticket;
use super::{Body, Budget, Domain};
use crate::arch::{self, Lock, Vector};
use crate::pages::{Object, Ref};
use crate::tree::Node;
use crate::{Result, scheduler};

const NOT_RUNNING: usize = usize::MAX;

pub struct Thread {
    pub domain: Ref<Domain>,
    /// Pays for it and for its time. It is its Domain's, or lies beneath that.
    pub budget: Ref<Budget>,
    pub program_time: AtomicU64,
    pub native_time: AtomicU64,
    pub page_faults: AtomicU64,
    pub sleeps: AtomicU64,
    pub preemptions: AtomicU64,
    /// Some of its Budget's, and never none.
    cpus: AtomicU64,
    pub(super) envelope: Lock<Envelope>,
    pub(super) state: Lock<State>,
    kicked: AtomicBool,
    cpu: AtomicUsize,
}

pub(super) struct State {
    asleep: Option<Node<Body>>,
    pub frozen: Option<Node<Body>>,
    /// It was woken before it could fall asleep.
    woken: bool,
    /// Indexed by [`Slot`](super::Slot).
    pub tickets: [Ticket; 2],
}

impl Object for Thread {}

impl Thread {
    pub fn new(domain: &Ref<Domain>, budget: &Ref<Budget>) -> Result<Ref<Thread>> {
        let tickets = [Ticket::new(budget)?, Ticket::new(budget)?];
        let thread = Thread {
            domain: domain.clone(),
            budget: budget.clone(),
            program_time: AtomicU64::new(0),
            native_time: AtomicU64::new(0),
            page_faults: AtomicU64::new(0),
            sleeps: AtomicU64::new(0),
            preemptions: AtomicU64::new(0),
            cpus: AtomicU64::new(budget.cpus),
            envelope: Lock::new(Envelope::Empty),
            state: Lock::new(State { asleep: None, frozen: None, woken: false, tickets }),
            kicked: AtomicBool::new(false),
            cpu: AtomicUsize::new(NOT_RUNNING),
        };
        Ref::new(budget, thread)
    }

    /// Whether the reaper has yet to free something that counts against its memory.
    pub fn has_garbage(&self) -> bool {
        self.budget.garbage.load(Relaxed) + self.domain.budget.garbage.load(Relaxed) > 0
    }

    /// Always harmless: a thread that wakes for nothing makes its call again.
    pub fn wake(&self, hand_over: bool) {
        let mut state = self.state.lock();
        match state.asleep.take() {
            Some(body) => scheduler::wake(body, hand_over),
            None => state.woken = true,
        }
    }

    /// Gives the body back if the thread has been woken already.
    pub fn fall_asleep(&self, body: Node<Body>) -> Option<Node<Body>> {
        let mut state = self.state.lock();
        if core::mem::take(&mut state.woken) {
            return Some(body);
        }
        state.asleep = Some(body);
        None
    }

    pub fn set_running(&self, running: bool) {
        // Either whoever kicks or binds it sees this CPU, or this CPU sees that before ring 3.
        self.cpu.store(if running { arch::cpu() } else { NOT_RUNNING }, SeqCst);
    }

    pub fn kick(&self) {
        self.kicked.store(true, SeqCst);
        self.wake(false);
        self.interrupt_its_cpu();
    }

    #[inline]
    pub fn cpus(&self) -> u64 {
        self.cpus.load(SeqCst)
    }

    #[inline]
    pub fn may_run_on(&self, cpu: usize) -> bool {
        self.cpus() >> cpu & 1 != 0
    }

    /// False, with no change, if its Budget has none of them.
    pub fn bind(&self, cpus: u64) -> bool {
        let cpus = cpus & self.budget.cpus;
        if cpus != 0 {
            self.cpus.store(cpus, SeqCst);
            self.interrupt_its_cpu();
        }
        cpus != 0
    }

    fn interrupt_its_cpu(&self) {
        let cpu = self.cpu.load(SeqCst);
        if cpu != NOT_RUNNING && cpu != arch::cpu() {
            arch::interrupt(cpu, Vector::SCHEDULE);
        }
    }

    #[inline]
    pub fn is_kicked(&self) -> bool {
        self.kicked.load(SeqCst)
    }

    pub fn take_kick(&self) -> bool {
        self.is_kicked() && self.kicked.swap(false, SeqCst)
    }

    pub fn cpu_time(&self) -> u64 {
        self.program_time.load(Relaxed) + self.native_time.load(Relaxed)
    }

    pub fn charge_time(&self, nanoseconds: u64, is_native: bool) {
        let total = if is_native { &self.native_time } else { &self.program_time };
        total.fetch_add(nanoseconds, Relaxed);
        self.budget.charge_time(nanoseconds);
    }
}
