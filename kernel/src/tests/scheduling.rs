//! The run queues' policy, with time that the tests dictate.

use bulkhead_kernel_abi::call::{BudgetSpec, Upcalls};

use super::prelude::*;
use crate::arch::{self, Context};
use crate::objects::{Body, Budget, Domain, Thread};
use crate::pages::Ref;
use crate::scheduler;
use crate::tree::Node;

const MILLISECOND: u64 = 1_000_000;

/// A Budget and a Domain whose threads are ready. They are only ever charged, never run.
struct Tenant(Ref<Domain>);

impl Tenant {
    fn new(machine: &Machine, threads: usize, cpus: u64) -> Tenant {
        Tenant::within(&machine.0, threads, BudgetSpec { cpus, ..spec(0, 99) })
    }

    fn within(parent: &Ref<Budget>, threads: usize, spec: BudgetSpec) -> Tenant {
        let tenant =
            Tenant(Domain::new(&Budget::new(parent, &spec).unwrap(), None, false).unwrap());
        (0..threads).for_each(|_| tenant.add_thread());
        tenant
    }

    fn add_thread(&self) {
        let (thread, context) =
            (Thread::new(&self.0, &self.0.budget).unwrap(), Context::new(0, 0, 0));
        let body = Body::new(&thread, self.0.common.clone(), context, Upcalls::default());
        self.0.admit(body.unwrap()).unwrap();
    }

    fn milliseconds(&self) -> u64 {
        self.0.budget.usage().cpu_time / MILLISECOND
    }
}

impl Drop for Tenant {
    fn drop(&mut self) {
        Domain::end(&self.0, bulkhead_kernel_abi::call::Ending::Killed, 0);
        Budget::kill(&self.0.budget, None).unwrap();
    }
}

fn charge(body: &mut Node<Body>, nanoseconds: u64) {
    scheduler::start_slice(body, 0);
    scheduler::charge(body, nanoseconds);
}

fn run_for(milliseconds: u64) {
    for _ in 0..milliseconds {
        let mut body = scheduler::next(0).unwrap();
        charge(&mut body, MILLISECOND);
        scheduler::requeue(body);
    }
}

#[test]
fn more_threads_win_a_budget_no_more_time() {
    let machine = Machine::new();
    let all = Tenant::within(&machine.0, 0, spec(0, 999));
    let tenants = [2, 8].map(|threads| Tenant::within(&all.0.budget, threads, spec(0, 99)));
    run_for(1000);
    let times = tenants.each_ref().map(Tenant::milliseconds);
    assert!(times[0].abs_diff(times[1]) <= 16, "{times:?}");
}

#[test]
fn siblings_get_time_by_their_shares() {
    let machine = Machine::new();
    let all = Tenant::within(&machine.0, 0, spec(0, 999));
    let [small, large] = [(4, 200), (1, 600)].map(|(threads, shares)| {
        Tenant::within(&all.0.budget, threads, BudgetSpec { shares, ..spec(0, 99) })
    });
    run_for(1000);
    assert!(small.milliseconds().abs_diff(250) <= 8, "{}", small.milliseconds());
    assert!(large.milliseconds().abs_diff(750) <= 8, "{}", large.milliseconds());
}

#[test]
fn more_budgets_win_their_parent_no_more_time() {
    let machine = Machine::new();
    let all = Tenant::within(&machine.0, 0, spec(0, 999));
    let [alone, family] =
        [1, 0].map(|threads| Tenant::within(&all.0.budget, threads, spec(0, 999)));
    let members =
        [1, 2, 3, 4].map(|threads| Tenant::within(&family.0.budget, threads, spec(0, 99)));
    run_for(1000);
    assert!(alone.milliseconds().abs_diff(500) <= 8, "{}", alone.milliseconds());
    assert!(members.iter().all(|member| member.milliseconds().abs_diff(125) <= 8));
}

#[test]
fn threads_that_end_leave_their_debt_to_the_next() {
    let machine = Machine::new();
    let [steady, fleeting] = [(); 2].map(|()| Tenant::new(&machine, 1, u64::MAX));
    for _ in 0..500 {
        let mut body = scheduler::next(0).unwrap();
        charge(&mut body, 2 * MILLISECOND);
        if *body.domain() == steady.0 {
            scheduler::requeue(body);
        } else {
            scheduler::suspend(&mut body);
            Body::finish(body);
            fleeting.add_thread();
            while crate::pages::reaper::step() {}
        }
    }
    assert!(steady.milliseconds().abs_diff(500) <= 8, "{}", steady.milliseconds());
}

#[test]
fn a_thread_makes_way_once_a_budget_above_has_overdrawn_its_quota() {
    let machine = Machine::new();
    let parent = Tenant::within(&machine.0, 0, BudgetSpec { quota: 250, ..spec(0, 999) });
    let _child = Tenant::within(&parent.0.budget, 1, spec(0, 99));
    let mut running = scheduler::next(0).unwrap();
    let start = arch::now();
    assert!(!scheduler::review(&mut running, start));
    (0..1000).for_each(|_| charge(&mut running, MILLISECOND));
    assert!(scheduler::review(&mut running, start + 3800 * MILLISECOND));
    assert!(!scheduler::review(&mut running, start + 4000 * MILLISECOND));
    scheduler::requeue(running);
}

#[test]
fn a_newcomer_gets_its_share_and_no_credit_for_the_past() {
    let machine = Machine::new();
    let _old = Tenant::new(&machine, 1, u64::MAX);
    run_for(500);
    let new = Tenant::new(&machine, 1, u64::MAX);
    run_for(100);
    assert!(new.milliseconds().abs_diff(50) <= 1);
}

#[test]
fn a_thread_is_preempted_only_once_it_is_well_ahead_of_one_that_waits() {
    let machine = Machine::new();
    let _first = Tenant::new(&machine, 1, u64::MAX);
    let mut running = scheduler::next(0).unwrap();
    charge(&mut running, 100 * MILLISECOND);
    assert!(!scheduler::review(&mut running, arch::now()));
    let _second = Tenant::new(&machine, 1, u64::MAX);
    charge(&mut running, MILLISECOND / 10);
    assert!(!scheduler::review(&mut running, arch::now()));
    charge(&mut running, MILLISECOND);
    assert!(scheduler::review(&mut running, arch::now()));
    scheduler::requeue(running);
}

#[test]
fn another_cpu_takes_a_waiting_thread_only_if_its_budget_allows_that_cpu() {
    let here = 1 << arch::cpu();
    for (cpus, expected) in [(here, false), (u64::MAX, true)] {
        let machine = Machine::with_cpus(u64::MAX);
        let _tenant = Tenant::new(&machine, 1, cpus);
        let taken = std::thread::spawn(move || scheduler::next(here)).join().unwrap();
        assert_eq!(taken.is_some(), expected);
        taken.into_iter().for_each(|body| {
            Domain::end(body.domain(), bulkhead_kernel_abi::call::Ending::Killed, 0);
            super::ring3::run(body);
        });
    }
}

#[test]
fn another_cpu_leaves_a_bound_thread_and_none_is_bound_outside_its_budget() {
    let here = 1 << arch::cpu();
    let machine = Machine::with_cpus(u64::MAX);
    let _tenant = Tenant::new(&machine, 1, u64::MAX >> 1 | here);
    let body = scheduler::next(0).unwrap();
    assert!(!body.thread.bind(!body.domain().budget.cpus));
    assert!(body.thread.bind(here));
    scheduler::requeue(body);
    assert!(std::thread::spawn(move || scheduler::next(here)).join().unwrap().is_none());
}
