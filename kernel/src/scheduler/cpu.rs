//! What each CPU does forever.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::{queue, share, timers};
use crate::Stop;
use crate::arch::{self, Trap, Vector, Viewers};
use crate::calls::{self, upcall};
use crate::objects::{Body, Interrupt, Space};
use crate::pages::reaper;
use crate::tree::Node;

/// The reaper runs when a CPU is idle. A busy one gives it this much time in each period, and a
/// batch after each trap while more objects than this are waiting.
const REAPING_TIME: u64 = 250_000;
const REAPING_PERIOD: u64 = 1_000_000;
const BACKLOG_LIMIT: usize = 16;
/// A kick that finds its thread in native code looks again this much later.
const KICK_RETRY: u64 = 100_000;

static ONLINE: AtomicU64 = AtomicU64::new(0);

enum Departure {
    Sleep,
    /// Until its quota allows more.
    Rest(u64),
    MakeWay,
    Freeze,
    Exit,
}

pub fn run() -> ! {
    ONLINE.fetch_or(1 << arch::cpu(), SeqCst);
    loop {
        match queue::next(ONLINE.load(SeqCst)) {
            Some(body) => run_thread(body),
            None => idle(),
        }
    }
}

fn idle() {
    Space::load(None);
    // Whoever finds this CPU idle sends work at once, so it is announced before the last look.
    queue::set_idle(true);
    while !queue::has_waiting() {
        let reaping = reaper::step();
        if !queue::has_waiting() {
            let interrupt =
                if reaping { arch::poll_interrupt() } else { arch::wait_for_interrupt() };
            if interrupt.is_some_and(take_interrupt) {
                break;
            }
        }
    }
    queue::set_idle(false);
}

/// Returns whether it was for the scheduler.
pub fn take_interrupt(vector: Vector) -> bool {
    arch::acknowledge(vector);
    match vector {
        Vector::FLUSH => Viewers::answer(),
        Vector::TIMER => timers::expire(),
        Vector::SCHEDULE => {}
        _ => Interrupt::deliver(vector),
    }
    vector != Vector::FLUSH
}

pub fn run_thread(mut body: Node<Body>) {
    if let Some(cpu) = body.standing.resting_on.take() {
        timers::cancel_timer(&body.thread, cpu);
    }
    if body.domain().has_ended() {
        queue::suspend(&mut body);
        return Body::finish(body);
    }
    let (thread, now) = (body.thread.clone(), arch::now());
    let overdrawn_until = share::overdrawn_until(&thread.budget, now);
    // This is not charged, or resting could cost more than it pays off.
    if let Some(deadline) = overdrawn_until
        && may_rest(&body)
    {
        return depart(body, Departure::Rest(deadline));
    }
    queue::start_slice(&mut body, now);
    Space::load(Some(&body.space));
    body.context.restore();
    upcall::install(&body);
    thread.set_running(true);

    // It may have been bound to other CPUs while it was in this one's queue.
    let departure = match thread.may_run_on(arch::cpu()) {
        true => run_until_departure(&mut body, overdrawn_until),
        false => Departure::MakeWay,
    };

    thread.set_running(false);
    queue::charge(&mut body, arch::now());
    if !matches!(departure, Departure::Exit) {
        body.context.save();
    }
    depart(body, departure);
}

/// A thread has only one timer, so a wait must be wound up first. And a freeze waits for no quota.
/// Native code may hold a lock that its whole Domain needs, so only the Domain's quota stops it.
fn may_rest(body: &Body) -> bool {
    let stops_all = || share::overdrawn_until(&body.domain().budget, arch::now()).is_some();
    body.wait.is_none()
        && !body.domain().is_halted()
        && (upcall::is_in_program(body) || stops_all())
}

fn depart(mut body: Node<Body>, departure: Departure) {
    let thread = body.thread.clone();
    let is_willing = matches!(departure, Departure::Sleep);
    let switches = if is_willing { &thread.sleeps } else { &thread.preemptions };
    switches.fetch_add(1, Relaxed);
    match departure {
        Departure::MakeWay => return queue::requeue(body),
        Departure::Rest(deadline) => {
            timers::add_timer(&thread, deadline);
            body.standing.resting_on = Some(arch::cpu());
        }
        _ => {}
    }
    queue::suspend(&mut body);
    match departure {
        Departure::Sleep | Departure::Rest(_) => {
            thread.fall_asleep(body).map_or((), |body| queue::wake(body, true))
        }
        Departure::Freeze => thread.domain.park(body),
        _ => Body::finish(body),
    }
}

fn run_until_departure(body: &mut Body, overdrawn_until: Option<u64>) -> Departure {
    loop {
        if body.domain().is_halted() {
            if body.domain().has_ended() {
                return Departure::Exit;
            }
            if body.wait.is_none() && body.eviction.is_none() {
                return Departure::Freeze;
            }
        }
        if let Some(deadline) = overdrawn_until
            && may_rest(body)
        {
            return Departure::Rest(deadline);
        }
        let mut interrupt = None;
        if body.pending.is_none() {
            match enter(body) {
                Trap::Interrupt(vector) => interrupt = Some(vector),
                trap => body.pending = Some(trap),
            }
        }
        match calls::advance(body) {
            Ok(()) | Err(Stop::Failed(_)) => {}
            Err(Stop::Again) => interrupt = arch::poll_interrupt(),
            Err(Stop::Busy) => {
                // Whatever it waits for may itself be waiting for this CPU's timer or reaper.
                arch::poll_interrupt().map(take_interrupt);
                reaper::step();
                queue::charge(body, arch::now());
                queue::step_back(body);
                return Departure::MakeWay;
            }
            Err(Stop::Block) => return Departure::Sleep,
            Err(Stop::Exit) => return Departure::Exit,
        }
        if interrupt.is_some_and(take_interrupt)
            && should_make_way(body, interrupt == Some(Vector::TIMER))
        {
            return Departure::MakeWay;
        }
    }
}

/// Runs ring 3, unless something must be seen to first.
#[inline]
fn enter(body: &mut Body) -> Trap {
    if body.frame.is_none() && body.upcalls.frame != 0 {
        return Trap::FrameMissing;
    }
    if body.thread.is_kicked() && body.frame.is_some() && !upcall::deliver_kick(body) {
        timers::alarm_by(arch::now() + KICK_RETRY);
    }
    if reaper::backlog() > 0 {
        timers::alarm_by(body.standing.charged_until + REAPING_PERIOD);
        if reaper::backlog() > BACKLOG_LIMIT {
            reaper::step();
        }
    }
    if body.is_guarded {
        body.space.guard();
    }
    body.context.enter()
}

fn should_make_way(body: &mut Body, is_timer: bool) -> bool {
    let now = arch::now();
    if is_timer {
        body.standing.was_native = !upcall::is_in_program(body);
    }
    queue::charge(body, now);
    queue::balance(ONLINE.load(SeqCst), now);
    let make_way = queue::review(body, now);
    while is_timer && reaper::step() && arch::now() < now + REAPING_TIME {}
    // The reaper has charged its time to those whose objects it freed.
    body.standing.charged_until = arch::now();
    make_way
}
