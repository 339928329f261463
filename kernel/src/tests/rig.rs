//! A machine for one test, and a first Domain on it.

use std::time::{Duration, Instant};

use bulkhead_kernel_abi::call::{BudgetSpec, MapFlags, Protection, Rights, Upcalls};

use super::ledger::{ALLOCATIONS, FRAMES};
use super::prelude::{PAGE, READ_WRITE};
use super::ring3::{self, ENTRY, RECOVER};
use super::task::{SCRATCH, Task};
use crate::arch::{self, Context, Vector};
use crate::objects::{Body, Budget, Capability, Domain, Mapping, Node, Space, Thread};
use crate::pages::{Ref, reaper};
use crate::scheduler;

/// Sizes are in pages.
pub fn spec(reservation: u64, limit: u64) -> BudgetSpec {
    let (reservation, limit) = (reservation * PAGE, limit.saturating_mul(PAGE));
    BudgetSpec { reservation, limit, ..BudgetSpec::UNLIMITED }
}

/// Gives one turn to each thread that is ready on this CPU, whatever the policy would prefer.
pub fn round() {
    scheduler::take_interrupt(Vector::FLUSH);
    scheduler::take_interrupt(Vector::TIMER);
    // Only seated threads are in the queue, so go on until it brings nobody new.
    let mut seen = std::collections::BTreeSet::new();
    loop {
        let ready: Vec<_> = std::iter::from_fn(|| scheduler::next(0)).collect();
        let newcomers = ready.iter().filter(|body| seen.insert(body.thread.id())).count();
        ready.into_iter().for_each(ring3::run);
        if newcomers == 0 {
            break;
        }
    }
    if seen.is_empty() {
        reaper::step();
    }
    // As an idle CPU does, so that it keeps no Space alive.
    Space::load(None);
}

/// Runs rounds until `look` finds something.
pub fn run_until<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        round();
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(30), "the kernel is stuck");
        arch::relax();
    }
}

/// Lets threads and the reaper do all that they can.
pub fn settle() {
    for _ in 0..8 {
        round();
        while reaper::step() {}
    }
}

/// A root Budget. Dropping it checks that nothing has leaked.
pub struct Machine(pub Ref<Budget>);

impl Machine {
    pub fn new() -> Self {
        Machine::with_cpus(1 << arch::cpu())
    }

    pub fn with_cpus(cpus: u64) -> Self {
        arch::power_on();
        // A test that failed on this CPU must not fail the next one too.
        settle();
        FRAMES.set(0);
        Machine(Budget::root(8192, cpus))
    }

    /// A root Budget's page is never freed, so a test that needs many machines uses one again.
    pub fn again(&self) -> Self {
        Machine(self.0.clone())
    }

    pub fn pages_used(&self) -> u64 {
        self.0.usage().memory / PAGE
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        let allocations = ALLOCATIONS.get();
        if !std::thread::panicking() {
            settle();
            assert_eq!((self.pages_used(), self.0.usage().threads), (0, 0), "pages and threads");
            assert_eq!(FRAMES.get(), 0, "frames");
            assert_eq!(ALLOCATIONS.get(), allocations, "teardown allocated");
        }
    }
}

pub fn map_scratch(domain: &Domain) -> crate::Result<u64> {
    let (protection, allowed) = (READ_WRITE, Protection::all());
    let zeroes = |range| Mapping { range, source: None, protection, allowed, tag: 0 };
    domain.common.map(SCRATCH.start, SCRATCH.end - SCRATCH.start, MapFlags::EXACT, zeroes)
}

pub fn start_thread(domain: &Ref<Domain>) -> crate::Result<Task> {
    let task = Task::new(domain.id());
    let (thread, context) =
        (Thread::new(domain, &domain.budget)?, Context::new(ENTRY, 0, task.number));
    let upcalls = Upcalls { recover: RECOVER, ..Upcalls::default() };
    domain.admit(Body::new(&thread, domain.common.clone(), context, upcalls)?).and(Ok(task))
}

/// A Domain with one thread. Dropping it kills its Budget.
pub struct Rig {
    pub main: Task,
    /// Handles in that Domain.
    pub budget: u64,
    pub node: u64,
    /// What `budget` names.
    pub top: Ref<Budget>,
    _machine: Machine,
}

impl Rig {
    pub fn new() -> Self {
        Rig::on(Machine::new())
    }

    pub fn on(machine: Machine) -> Self {
        let top = Budget::new(&machine.0, &spec(0, u64::MAX)).unwrap();
        let domain = Domain::new(&top, None, false).unwrap();
        map_scratch(&domain).unwrap();
        let install = |capability| domain.install(capability, Rights::all()).unwrap().0;
        let budget = install(Capability::Budget(top.clone()));
        let node = install(Capability::Node(Ref::new(&top, Node).unwrap()));
        let main = start_thread(&domain).unwrap();
        Rig { main, budget, node, top, _machine: machine }
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        Budget::kill(&self.top, None).unwrap();
    }
}
