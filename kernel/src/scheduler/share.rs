//! A Budget's claim on the CPUs: its seats, its weight and its quota.
//!
//! A Budget has one *seat* for each CPU that it may use, and only a seated thread is in a run queue.
//! The rest wait here, and take turns. Time is charged to the seat, and what a seat has had beyond its
//! share stays with the Budget, so neither many threads nor short-lived ones win it any more.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_kernel_abi::call::BudgetSpec;

use super::{LEAD, LONGEST_RUN, SLICE};
use crate::arch::{self, Lock};
use crate::objects::{Body, Budget};
use crate::tree::{Node, Tree};

/// For how long a Budget can save up its quota.
const SAVINGS: u64 = 100_000_000;
const MOST_DEBT: u64 = 4 * LONGEST_RUN;
/// The weight of a seat that competes with none.
pub(super) const WHOLE: u64 = 256;
const MOST_WEIGHT: u64 = WHOLE << 20;

pub struct Share {
    seats: Lock<Seats>,
    /// How many threads wait for a seat. It changes with the seats locked.
    unseated: AtomicU64,
    /// The shares of its children that want a CPU, and its own once for each of its seats that does.
    claims: AtomicU64,
    shares: u64,
    /// Nanoseconds that no seat has been charged for yet.
    debt: AtomicU64,
    /// The virtual time by which its seats were ahead when they stopped wanting a CPU.
    pub(super) lead: AtomicU64,
    pub quota: u64,
    /// The moment by which the quota will have paid for all the time used.
    paid_up_at: AtomicU64,
}

struct Seats {
    free: u32,
    /// By turn, which each keeps in place of its virtual time.
    waiting: Tree<Body>,
    turn: u64,
}

impl Seats {
    /// Neither a long sleep nor a long run alone counts for much.
    fn settle(&self, body: &mut Body) -> u64 {
        body.standing.turn = body.standing.turn.clamp(self.turn, self.turn + 2 * SLICE);
        body.standing.turn
    }
}

impl Share {
    pub fn new(spec: &BudgetSpec) -> Self {
        Share {
            seats: Lock::new(Seats { free: spec.cpus.count_ones(), waiting: Tree::new(), turn: 0 }),
            unseated: AtomicU64::new(0),
            claims: AtomicU64::new(0),
            shares: spec.shares.clamp(1, BudgetSpec::MOST_SHARES),
            debt: AtomicU64::new(0),
            lead: AtomicU64::new(0),
            quota: spec.quota,
            paid_up_at: AtomicU64::new(0),
        }
    }

    fn wait(&self, seats: &mut Seats, mut body: Node<Body>) {
        body.standing.virtual_time = seats.settle(&mut body);
        seats.waiting.insert(body);
        self.unseated.store(self.unseated() + 1, Relaxed);
    }

    fn next(&self, seats: &mut Seats) -> Option<Node<Body>> {
        let body = seats.waiting.remove_first()?;
        seats.turn = body.standing.turn;
        self.unseated.store(self.unseated() - 1, Relaxed);
        Some(body)
    }

    /// Gives the thread back if it has a seat now.
    pub(super) fn seat(&self, body: Node<Body>) -> Option<Node<Body>> {
        let seats = &mut *self.seats.lock();
        if seats.free == 0 {
            self.wait(seats, body);
            return None;
        }
        seats.free -= 1;
        Some(body)
    }

    /// Gives up a seat. Returns the thread that has it now.
    pub(super) fn unseat(&self) -> Option<Node<Body>> {
        let seats = &mut *self.seats.lock();
        let next = self.next(seats);
        seats.free += u32::from(next.is_none());
        next
    }

    /// Returns the thread that is to have this one's seat: itself, if none waits.
    pub(super) fn rotate(&self, body: Node<Body>) -> Node<Body> {
        let seats = &mut *self.seats.lock();
        let Some(mut next) = self.next(seats) else { return body };
        next.standing.virtual_time = body.standing.virtual_time;
        self.wait(seats, body);
        next
    }

    pub(super) fn is_turn_over(&self, running: &mut Body) -> bool {
        let seats = self.seats.lock();
        let turn = seats.settle(running);
        seats.waiting.first().is_some_and(|first| turn > first.standing.turn + LEAD)
    }

    /// Whether a thread of this Budget may soon have to make way, even with its CPU to itself.
    pub(super) fn is_rationed(&self) -> bool {
        self.quota != 0 || self.unseated() != 0
    }

    pub fn unseated(&self) -> u64 {
        self.unseated.load(Relaxed)
    }

    pub fn owe(&self, nanoseconds: u64) {
        if self.debt.load(Relaxed) < MOST_DEBT {
            self.debt.fetch_add(nanoseconds, Relaxed);
        }
    }

    pub(super) fn take_debt(&self) -> u64 {
        if self.debt.load(Relaxed) == 0 { 0 } else { self.debt.swap(0, Relaxed) }
    }

    #[inline]
    pub fn spend(&self, nanoseconds: u64) {
        let nanoseconds = nanoseconds.min(LONGEST_RUN);
        if let Some(cost) = (1000 * nanoseconds).checked_div(self.quota) {
            let earliest = arch::now().saturating_sub(nanoseconds + SAVINGS);
            self.paid_up_at.update(Relaxed, Relaxed, |old| old.max(earliest) + cost);
        }
    }
}

/// For a seat of that Budget's, from the lowest level up: all the claims there, and the seat's part.
fn levels(budget: &Budget) -> impl Iterator<Item = (&AtomicU64, u64)> {
    budget.competitors().scan(budget.share.shares, |below, budget| {
        Some((&budget.share.claims, core::mem::replace(below, budget.share.shares)))
    })
}

pub(super) fn claim(budget: &Budget) {
    levels(budget).all(|(claims, part)| claims.fetch_add(part, Relaxed) == 0);
}

pub(super) fn withdraw(budget: &Budget) {
    levels(budget).all(|(claims, part)| claims.fetch_sub(part, Relaxed) == part);
}

/// A seat is owed `WHOLE` parts in this many: at each level, the claims there split it by shares.
pub(super) fn weight(budget: &Budget) -> u64 {
    levels(budget).fold(WHOLE, |weight, (claims, part)| match claims.load(Relaxed) {
        all if all <= part => weight,
        all => (weight.saturating_mul(all) / part).min(MOST_WEIGHT),
    })
}

/// When its threads may run again, if it or a Budget above has overdrawn its quota.
pub(super) fn overdrawn_until(budget: &Budget, now: u64) -> Option<u64> {
    budget
        .competitors()
        .map(|budget| budget.share.paid_up_at.load(Relaxed))
        .max()
        .filter(|&moment| moment > now)
}
