//! Limits, reservations, nesting and kill.

use bulkhead_kernel_abi::call::{BudgetSpec, DomainStatus, Ending};

use super::prelude::*;
use crate::objects::Budget;
use crate::pages::{Frame, Ref};

/// Takes pages until the Budget refuses.
fn fill(budget: &Ref<Budget>) -> Vec<Frame> {
    std::iter::from_fn(|| Frame::zeroed(budget).ok()).collect()
}

#[test]
fn a_budget_gives_out_its_limit_and_no_more() {
    let rig = Rig::new();
    let budget = Budget::new(&rig.top, &spec(0, 10)).unwrap();
    assert_eq!(fill(&budget).len(), 10);
    assert_eq!((budget.usage().memory, budget.usage().peak_memory), (0, 10 * PAGE));
}

#[test]
fn a_reservation_holds_when_a_sibling_has_taken_all_the_rest() {
    let rig = Rig::new();
    let parent = Budget::new(&rig.top, &spec(0, 50)).unwrap();
    let reserved = Budget::new(&parent, &spec(20, 40)).unwrap();
    let greedy = Budget::new(&parent, &spec(0, u64::MAX)).unwrap();
    let _taken = fill(&greedy);
    assert_eq!(parent.usage().memory, 50 * PAGE);
    assert_eq!(fill(&reserved).len(), 20);
    assert_eq!(parent.usage().memory, 50 * PAGE);
}

#[test]
fn reservations_are_admitted_only_while_they_fit() {
    let rig @ &Rig { main, .. } = &Rig::new();
    let parent = main.create_budget(rig.budget, spec(0, 50)).unwrap();
    let first = main.create_budget(parent, spec(30, 30)).unwrap();
    assert_eq!(main.create_budget(parent, spec(30, 30)), Err(Error::NoMemory));
    assert_eq!(main.create_budget(parent, spec(2, 1)), Err(Error::BadArgument));
    main.must(BudgetKill, &[first]);
    main.must(HandleClose, &[first]);
    settle();
    assert_eq!(main.pages_used(parent), 0);
    assert!(main.create_budget(parent, spec(30, 30)).is_ok());
}

#[test]
fn nesting_has_a_limit() {
    let rig = Rig::new();
    let deepest =
        (0..14).try_fold(rig.budget, |above, _| rig.main.create_budget(above, spec(0, 99)));
    assert_eq!(rig.main.create_budget(deepest.unwrap(), spec(0, 99)), Err(Error::LimitReached));
}

#[test]
fn a_thread_limit_counts_the_budgets_beneath() {
    let rig @ &Rig { main, .. } = &Rig::new();
    let parent = main.create_budget(rig.budget, BudgetSpec { threads: 2, ..spec(0, 99) }).unwrap();
    let (task, ..) = main.launch(main.create_budget(parent, spec(0, 99)).unwrap()).unwrap();
    let (second, _) = task.spawn(0, 0).unwrap();
    assert_eq!(task.spawn(0, 0), Err(Error::LimitReached));
    second.begin(ThreadExit, &[]);
    settle();
    assert!(task.spawn(0, 0).is_ok());
}

#[test]
fn a_program_runs_out_while_native_code_still_has_room() {
    let rig = Rig::new();
    let budget = rig.main.create_budget(rig.budget, spec(0, 200)).unwrap();
    let (task, _, budget) = rig.main.launch(budget).unwrap();
    task.enter_space(budget).unwrap();
    task.map(0, request(BASE, 200, 0)).unwrap();
    assert_eq!(task.call(SpacePopulate, &[0, BASE, 200 * PAGE]), Err(Error::NoMemory));
    assert_eq!(task.store(BASE + 199 * PAGE, 1u8), Err(Error::NoMemory));
    assert_eq!(task.store(task.scratch() + 8 * PAGE, 1u8), Ok(()));
}

#[test]
fn a_kill_ends_everything_beneath_and_signals_once_all_is_free() {
    let rig @ &Rig { main, .. } = &Rig::new();
    let port = main.must(PortCreate, &[rig.budget]);
    let signal = main.must(SignalCreate, &[port, rig.budget, 7]);
    let outer = main.create_budget(rig.budget, spec(0, 500)).unwrap();
    let inner = main.create_budget(outer, spec(10, 500)).unwrap();
    let (task, domain, _) = main.launch(inner).unwrap();
    assert!(task.begin(AddressWait, &[task.scratch(), 0, NEVER, 0, 1]).is_waiting());

    main.must(BudgetKill, &[outer, signal]);
    settle();
    let status: DomainStatus = main.ask(DomainStatus, &[domain]).unwrap();
    assert_eq!(status.ending, Ending::Killed as u64);
    assert_eq!(main.call(DomainCreate, &[inner]), Err(Error::Dead));
    // These handles are all that is left.
    for handle in [domain, inner] {
        settle();
        assert_eq!(main.call(PortWait, &[port, 0]), Err(Error::TimedOut));
        main.must(HandleClose, &[handle]);
    }
    assert_eq!(main.call(PortWait, &[port, NEVER]), Ok(7));
    assert_eq!(main.pages_used(outer), 0);
}

#[test]
fn a_kills_signal_cannot_keep_a_dead_budget_in_use() {
    let rig @ &Rig { main, .. } = &Rig::new();
    // Which of the two Budgets pays for the Port and for the Signal that the first is killed with.
    for (port, signal) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        let tenant = main.create_budget(rig.budget, spec(0, 99)).unwrap();
        let pair = [(); 2].map(|()| main.create_budget(tenant, spec(0, 99)).unwrap());
        for side in 0..2 {
            let port = main.must(PortCreate, &[pair[port ^ side]]);
            let signal = main.must(SignalCreate, &[port, pair[signal ^ side]]);
            main.must(BudgetKill, &[pair[side], signal]);
            main.must(HandleClose, &[port]);
            main.must(HandleClose, &[signal]);
        }
        pair.into_iter().for_each(|budget| _ = main.must(HandleClose, &[budget]));
        main.must(BudgetKill, &[tenant]);
        settle();
        assert_eq!(main.pages_used(tenant), 0);
    }
}

#[test]
fn a_refused_charge_is_never_felt_outside_the_budget_that_refused_it() {
    let rig = Rig::new();
    let [tenant, neighbour] = [(); 2].map(|()| Budget::new(&rig.top, &spec(0, 99)).unwrap());
    let boundless = Budget::new(&tenant, &spec(0, u64::MAX)).unwrap();
    let refusals = std::thread::scope(|scope| {
        let is_refused = |_: &_| Budget::new(&boundless, &spec(1 << 40, u64::MAX)).is_err();
        let greedy = scope.spawn(move || (0..100_000).filter(is_refused).count());
        let charge = || Budget::charge(&neighbour, 1).map(|()| Budget::refund(&neighbour, 1));
        ((0..100_000).filter(|_| charge().is_err()).count(), greedy.join().unwrap())
    });
    assert_eq!((refusals, boundless.usage().peak_memory), ((0, 100_000), 0));
}
