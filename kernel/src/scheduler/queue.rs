//! The run queues, and the policy.
//!
//! A CPU runs the seat with the least *virtual time*, which passes faster for a seat with more weight.
//! Each CPU's clock follows the virtual time of its seats, and so runs slow on a crowded one. A CPU
//! whose clock is ahead takes a seat from the one that is most behind, with what that seat is owed.
//!
//! Waking another CPU costs far more than a switch, and a waker often sleeps next. So a wake-up may
//! *hand over*: it queues the thread here, and moves it only if it is still waiting a moment later.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU64, AtomicUsize};

use super::timers::alarm_by;
use super::{LEAD, LONGEST_RUN, SLICE, TICK, share};
use crate::arch::{self, Lock, PerCpu, Vector};
use crate::objects::Body;
use crate::tree::{Node, Tree};

/// How long a thread waits here for its waker to sleep.
const HAND_OVER_TIME: u64 = 250_000;
/// The same while threads keep passing the CPU on, where each alarm would go off for nothing.
const RELAY_TIME: u64 = 6 * HAND_OVER_TIME;
/// Virtual time counts in this many nanoseconds, so that it cannot overflow.
const UNIT: u64 = 256;
/// How far ahead a CPU's clock gets before it takes a seat, and the most that it ever makes up for.
const IMBALANCE: u64 = 4 * TICK / UNIT;
const MOST_IMBALANCE: u64 = 8 * IMBALANCE;

#[derive(Default)]
pub struct Standing {
    /// On a CPU or in its queue, on that CPU's clock. Otherwise, the lead over the clock it left,
    /// which may have wrapped below zero.
    pub virtual_time: u64,
    /// While it runs: the moment up to which its time has been charged.
    pub charged_until: u64,
    /// Where the timer last found it. Its time counts as spent there until the next look.
    pub was_native: bool,
    /// Its place among its Budget's own threads.
    pub(super) turn: u64,
    /// While it sleeps in its seat for want of quota: the CPU that has its timer.
    pub(super) resting_on: Option<usize>,
    queued_at: u64,
    last_cpu: usize,
}

struct Queue {
    ready: Lock<Tree<Body>>,
    length: AtomicUsize,
    /// Only its own CPU moves it, and only forward. It starts high, to leave room for what is owed.
    clock: AtomicU64,
    /// Added when clocks are compared: lag that can never be made up for.
    forgiven: AtomicU64,
    /// How many threads this CPU has queued for itself since its last review, and how long they may wait.
    handed: AtomicU64,
    patience: AtomicU64,
}

static QUEUES: PerCpu<Queue> = arch::per_cpu!(Queue {
    ready: Lock::new(Tree::new()),
    length: AtomicUsize::new(0),
    clock: AtomicU64::new(1 << 40),
    forgiven: AtomicU64::new(0),
    handed: AtomicU64::new(0),
    patience: AtomicU64::new(HAND_OVER_TIME),
});
static IDLE: AtomicU64 = AtomicU64::new(0);

fn allowed(body: &Body) -> u64 {
    body.thread.cpus()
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

fn best_cpu(body: &Body) -> usize {
    let cpus = allowed(body);
    claim_idle(cpus, body.standing.last_cpu).unwrap_or_else(|| least_busy(cpus))
}

/// Keeps a seat on this CPU, unless its thread is bound to others.
fn put_here(body: Node<Body>) {
    let here = arch::cpu();
    let cpu = if body.thread.may_run_on(here) { here } else { best_cpu(&body) };
    put(body, cpu);
}

fn attach(body: &mut Body, cpu: usize) {
    body.standing.virtual_time =
        body.standing.virtual_time.wrapping_add(QUEUES.of(cpu).clock.load(Relaxed));
}

fn detach(body: &mut Body, cpu: usize) {
    let earliest = QUEUES.of(cpu).clock.load(Relaxed) - MOST_IMBALANCE;
    body.standing.virtual_time =
        body.standing.virtual_time.saturating_sub(earliest).wrapping_sub(MOST_IMBALANCE);
    body.standing.last_cpu = cpu;
}

fn put(mut body: Node<Body>, cpu: usize) {
    let (queue, now) = (QUEUES.of(cpu), arch::now());
    attach(&mut body, cpu);
    body.standing.queued_at = now;
    let mut ready = queue.ready.lock();
    ready.insert(body);
    queue.length.fetch_add(1, SeqCst);
    drop(ready);
    if cpu == arch::cpu() {
        queue.handed.fetch_add(1, Relaxed);
        alarm_by(now + queue.patience.load(Relaxed))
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

fn in_virtual_time(body: &Body, nanoseconds: u64) -> u64 {
    (nanoseconds * share::weight(&body.thread.budget)).div_ceil(UNIT * share::WHOLE)
}

/// Makes a thread runnable.
pub fn wake(body: Node<Body>, hand_over: bool) {
    let budget = body.thread.budget.clone();
    let seated =
        if body.standing.resting_on.is_some() { Some(body) } else { budget.share.seat(body) };
    let Some(mut body) = seated else { return alarm_by(arch::now() + HAND_OVER_TIME) };
    share::claim(&budget);
    body.standing.virtual_time = budget.share.lead.swap(0, Relaxed);
    if hand_over && !has_waiting() {
        return put_here(body);
    }
    let cpu = best_cpu(&body);
    put(body, cpu);
}

/// For the running thread, which is about to sleep or end. It keeps its seat only if it is resting.
pub fn suspend(body: &mut Body) {
    detach(body, arch::cpu());
    let (budget, lead) = (&body.thread.budget, body.standing.virtual_time);
    if body.standing.resting_on.is_none()
        && let Some(mut next) = budget.share.unseat()
    {
        next.standing.virtual_time = lead;
        return put_here(next);
    }
    if lead as i64 > 0 {
        budget.share.lead.fetch_add(lead, Relaxed);
    }
    share::withdraw(budget);
}

/// Makes the running thread go behind its Budget's others, and its seat behind the first that waits.
pub(super) fn step_back(body: &mut Body) {
    body.standing.turn = u64::MAX / 2;
    if let Some(first) = QUEUES.mine().ready.lock().first() {
        body.standing.virtual_time =
            body.standing.virtual_time.max(first.standing.virtual_time + 1);
    }
}

/// Puts the running thread's seat back, with the next of its Budget's threads in it.
pub fn requeue(body: Node<Body>) {
    let budget = body.thread.budget.clone();
    let mut body = budget.share.rotate(body);
    detach(&mut body, arch::cpu());
    put_here(body);
}

/// The thread to run now: this CPU's first, or else another's.
pub fn next(cpus: u64) -> Option<Node<Body>> {
    let here = arch::cpu();
    let fits = |body: &Body| body.thread.may_run_on(here);
    let mut body = take_first(here, |_| true)
        .or_else(|| arch::cpus_in(cpus).find_map(|cpu| take_first(cpu, fits)))?;
    attach(&mut body, here);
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
    body.thread.charge_time(nanoseconds, body.standing.was_native);
    body.standing.turn += nanoseconds;
    let nanoseconds = nanoseconds.min(LONGEST_RUN) + body.thread.budget.share.take_debt();
    body.standing.virtual_time += in_virtual_time(body, nanoseconds);
    if !has_waiting() {
        QUEUES.mine().clock.fetch_max(body.standing.virtual_time, Relaxed);
    }
}

/// Takes a seat from the CPU that is most behind, if that is far behind this one.
pub(super) fn balance(cpus: u64, now: u64) {
    let (here, position) = (arch::cpu(), |cpu| {
        QUEUES.of(cpu).clock.load(Relaxed) + QUEUES.of(cpu).forgiven.load(Relaxed)
    });
    let Some(slowest) =
        arch::cpus_in(cpus).filter(|&cpu| length(cpu) > 0).min_by_key(|&cpu| position(cpu))
    else {
        return;
    };
    let gap = position(here).saturating_sub(position(slowest));
    QUEUES.of(slowest).forgiven.fetch_add(gap.saturating_sub(MOST_IMBALANCE), Relaxed);
    let movable = |body: &Body| {
        body.thread.may_run_on(here) && now >= body.standing.queued_at + HAND_OVER_TIME
    };
    if gap > IMBALANCE
        && let Some(mut body) = take_first(slowest, movable)
    {
        body.standing.virtual_time =
            body.standing.virtual_time.wrapping_sub(gap.min(MOST_IMBALANCE));
        put(body, here);
    }
}

/// Sends waiting threads to idle CPUs, and says whether the running one should make way.
pub fn review(running: &mut Body, now: u64) -> bool {
    let (here, budget) = (arch::cpu(), running.thread.budget.clone());
    let overdue = |body: &Body| now >= body.standing.queued_at + HAND_OVER_TIME;
    let movable = |body: &Body| overdue(body) && IDLE.load(SeqCst) & allowed(body) != 0;
    let queue = QUEUES.mine();
    let mut is_relay = queue.handed.swap(0, Relaxed) > 1;
    while let Some(body) = take_first(here, movable) {
        is_relay = false;
        let cpu = claim_idle(allowed(&body), here).unwrap_or(here);
        put(body, cpu);
    }
    let patience = if is_relay { RELAY_TIME } else { HAND_OVER_TIME };
    queue.patience.store(patience, Relaxed);
    alarm_by(now + if budget.share.is_rationed() { SLICE } else { TICK });
    let is_over = budget.share.is_turn_over(running) || !running.thread.may_run_on(here);
    if is_over || share::overdrawn_until(&budget, now).is_some() {
        return true;
    }
    let ready = queue.ready.lock();
    let Some(first) = ready.first() else { return false };
    alarm_by(if overdue(first) { now + SLICE } else { first.standing.queued_at + patience });
    running.standing.virtual_time > first.standing.virtual_time + LEAD / UNIT
}

/// For a thread that starts to run.
pub fn start_slice(body: &mut Body, now: u64) {
    QUEUES.mine().clock.fetch_max(body.standing.virtual_time, Relaxed);
    body.standing.charged_until = now;
    alarm_by(
        now + match has_waiting() {
            true if IDLE.load(SeqCst) != 0 => QUEUES.mine().patience.load(Relaxed),
            false if !body.thread.budget.share.is_rationed() => TICK,
            _ => SLICE,
        },
    );
}
