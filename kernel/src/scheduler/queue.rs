//! The run queues, and the policy.
//!
//! A CPU runs the thread with the least *virtual time*. That passes faster the more threads its
//! Budget has runnable, so more threads win a Budget no more of the CPU.
//!
//! Waking another CPU costs far more than a switch, and a waker often sleeps next. So a wake-up may
//! *hand over*: it queues the thread here, and moves it only if it is still waiting a moment later.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU64, AtomicUsize};

use super::timers::alarm_by;
use crate::arch::{self, Lock, PerCpu, Vector};
use crate::objects::Body;
use crate::tree::{Node, Tree};

/// How long a thread waits here for its waker to sleep.
const HAND_OVER_TIME: u64 = 250_000;
/// How often a CPU with more than one thread looks at them.
const SLICE: u64 = 2_000_000;
/// How far ahead in virtual time a thread gets before it is preempted.
const LEAD: u64 = 500_000;

#[derive(Default)]
pub struct Standing {
    /// On a CPU or in its queue, on that CPU's clock. Otherwise, the lead over the clock it left.
    pub virtual_time: u64,
    /// While it runs: the moment up to which its time has been charged.
    pub charged_until: u64,
    queued_at: u64,
    last_cpu: usize,
}

struct Queue {
    ready: Lock<Tree<Body>>,
    length: AtomicUsize,
    /// The least virtual time here. Only its own CPU moves it, and only forward.
    clock: AtomicU64,
}

static QUEUES: PerCpu<Queue> = arch::per_cpu!(Queue {
    ready: Lock::new(Tree::new()),
    length: AtomicUsize::new(0),
    clock: AtomicU64::new(0)
});
static IDLE: AtomicU64 = AtomicU64::new(0);

fn allowed(body: &Body) -> u64 {
    body.domain().budget.cpus
}

fn length(cpu: usize) -> usize {
    QUEUES.of(cpu).length.load(SeqCst)
}

/// Takes an idle CPU off the list, so that the next waker picks another.
fn claim_idle(allowed: u64, preferred: usize) -> Option<usize> {
    let idle = IDLE.load(SeqCst) & allowed;
    let cpu = arch::cpus_in(idle & 1 << arch::cpu())
        .chain(arch::cpus_in(idle & 1 << preferred))
        .chain(arch::cpus_in(idle))
        .next()?;
    IDLE.fetch_and(!(1 << cpu), SeqCst);
    Some(cpu)
}

fn least_busy(allowed: u64) -> usize {
    let here = arch::cpu();
    arch::cpus_in(allowed).min_by_key(|&cpu| (length(cpu), cpu != here)).unwrap_or(here)
}

fn put(mut body: Node<Body>, cpu: usize) {
    let (queue, now) = (QUEUES.of(cpu), arch::now());
    body.standing.virtual_time += queue.clock.load(Relaxed);
    body.standing.queued_at = now;
    let mut ready = queue.ready.lock();
    ready.insert(body);
    queue.length.fetch_add(1, SeqCst);
    drop(ready);
    if cpu == arch::cpu() {
        alarm_by(now + HAND_OVER_TIME)
    } else {
        arch::interrupt(cpu, Vector::SCHEDULE)
    }
}

fn take_first(cpu: usize, wanted: impl FnOnce(&Body) -> bool) -> Option<Node<Body>> {
    let queue = QUEUES.of(cpu);
    let mut ready = (length(cpu) > 0).then(|| queue.ready.lock())?;
    let mut body = ready.first().is_some_and(wanted).then(|| ready.remove_first())??;
    queue.length.fetch_sub(1, SeqCst);
    detach(&mut body, cpu);
    Some(body)
}

fn detach(body: &mut Body, cpu: usize) {
    let clock = QUEUES.of(cpu).clock.load(Relaxed);
    body.standing.virtual_time = body.standing.virtual_time.saturating_sub(clock);
    body.standing.last_cpu = cpu;
}

/// Makes a thread runnable.
pub fn wake(body: Node<Body>, hand_over: bool) {
    body.domain().budget.runnable.fetch_add(1, Relaxed);
    let (here, allowed) = (arch::cpu(), allowed(&body));
    let cpu = if hand_over && allowed >> here & 1 != 0 && length(here) == 0 {
        here
    } else {
        claim_idle(allowed, body.standing.last_cpu).unwrap_or_else(|| least_busy(allowed))
    };
    put(body, cpu);
}

/// For the running thread, which is about to sleep or end.
pub(super) fn suspend(body: &mut Body) {
    body.domain().budget.runnable.fetch_sub(1, Relaxed);
    detach(body, arch::cpu());
}

/// Puts the running thread back, behind the first that waits.
pub fn requeue(mut body: Node<Body>) {
    if let Some(first) = QUEUES.mine().ready.lock().first() {
        body.standing.virtual_time =
            body.standing.virtual_time.max(first.standing.virtual_time + 1);
    }
    detach(&mut body, arch::cpu());
    // This CPU is about to take one from its queue, and each of the others has one running.
    let other = least_busy(allowed(&body));
    put(body, if length(other) + 1 < length(arch::cpu()) { other } else { arch::cpu() });
}

/// The thread to run now: this CPU's first, or else another's.
pub fn next(cpus: u64) -> Option<Node<Body>> {
    let here = arch::cpu();
    let fits = |body: &Body| allowed(body) >> here & 1 != 0;
    let mut body = take_first(here, |_| true)
        .or_else(|| arch::cpus_in(cpus).find_map(|cpu| take_first(cpu, fits)))?;
    body.standing.virtual_time += QUEUES.mine().clock.load(Relaxed);
    QUEUES.mine().clock.store(body.standing.virtual_time, Relaxed);
    Some(body)
}

pub(super) fn has_waiting() -> bool {
    length(arch::cpu()) > 0
}

pub(super) fn set_idle(idle: bool) {
    let bit = 1 << arch::cpu();
    if idle {
        IDLE.fetch_or(bit, SeqCst)
    } else {
        IDLE.fetch_and(!bit, SeqCst)
    };
}

pub fn charge(body: &mut Body, now: u64) {
    let nanoseconds = now.saturating_sub(core::mem::replace(&mut body.standing.charged_until, now));
    body.thread.charge_time(nanoseconds);
    let weight = body.domain().budget.runnable.load(Relaxed);
    // Anything longer was run while nobody else wanted the CPU.
    body.standing.virtual_time += nanoseconds.min(2 * SLICE) * weight;
    if !has_waiting() {
        QUEUES.mine().clock.fetch_max(body.standing.virtual_time, Relaxed);
    }
}

/// Sends waiting threads to idle CPUs, and says whether the running one should make way.
pub fn review(running: &Body, now: u64) -> bool {
    let here = arch::cpu();
    let overdue = |body: &Body| now >= body.standing.queued_at + HAND_OVER_TIME;
    let movable = |body: &Body| overdue(body) && IDLE.load(SeqCst) & allowed(body) != 0;
    while let Some(body) = take_first(here, movable) {
        let cpu = claim_idle(allowed(&body), here).unwrap_or(here);
        put(body, cpu);
    }
    let ready = QUEUES.mine().ready.lock();
    let Some(first) = ready.first() else { return false };
    alarm_by(if overdue(first) { now + SLICE } else { first.standing.queued_at + HAND_OVER_TIME });
    running.standing.virtual_time > first.standing.virtual_time + LEAD
}

/// For a thread that starts to run.
pub(super) fn start_slice(body: &mut Body) {
    let now = arch::now();
    body.standing.charged_until = now;
    if has_waiting() {
        let idle = IDLE.load(SeqCst) != 0;
        alarm_by(now + if idle { HAND_OVER_TIME } else { SLICE });
    }
}
