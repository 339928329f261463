//! Several CPUs at once. Each drives one thread, and runs whichever threads land in its queue.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::sync::{Barrier, OnceLock};

use bulkhead_kernel_abi::call::Message;

use super::ledger::FRAMES;
use super::prelude::*;
use super::rig::run_until;
use crate::arch;
use crate::objects::Budget;
use crate::pages::reaper;

const CPUS: u64 = 3;
const TURNS: u64 = 100;

/// Calls `work` on each CPU with an index and a thread. Then all of them tear the rig down.
fn on_each_cpu<T: Send + Sync>(
    prepare: impl Fn(&Rig) -> T + Sync,
    work: impl Fn(&Rig, &T, u64, Task) + Sync,
) {
    let (cpus, finished, frames) = (AtomicU64::new(0), AtomicU64::new(0), AtomicI64::new(0));
    let (together, shared) = (Barrier::new(CPUS as usize), OnceLock::new());
    let cpu = |index: u64| {
        cpus.fetch_or(1 << arch::cpu(), SeqCst);
        together.wait();
        if index == 0 {
            let rig = Rig::on(Machine::with_cpus(cpus.load(SeqCst)));
            let tasks = [(); CPUS as usize].map(|()| rig.main.spawn(0, 0).unwrap().0);
            shared.get_or_init(|| (prepare(&rig), tasks, rig));
        }
        let (prepared, tasks, rig) = run_until(|| shared.get());
        let task = tasks[index as usize];
        let outcome = catch_unwind(AssertUnwindSafe(|| work(rig, prepared, index, task)));
        finished.fetch_add(1, SeqCst);
        run_until(|| (finished.load(SeqCst) == CPUS).then_some(()));
        Budget::kill(&rig.top, None).unwrap();
        run_until(|| {
            while reaper::step() {}
            (rig.top.usage().memory == 0).then_some(())
        });
        together.wait();
        settle();
        frames.fetch_add(FRAMES.get(), SeqCst);
        outcome.unwrap();
    };
    std::thread::scope(|scope| (0..CPUS).for_each(|index| _ = scope.spawn(move || cpu(index))));
    FRAMES.set(FRAMES.get() + frames.into_inner());
}

#[test]
fn writes_survive_clones_evictions_and_unmapping_on_other_cpus() {
    let prepare = |&Rig { main, budget, .. }: &Rig| {
        let space = main.must(SpaceCreate, &[budget]);
        let memory = main.must(MemoryCreate, &[budget, 2 * CPUS * PAGE, LOCAL]);
        main.map(space, request(BASE, CPUS, 0)).unwrap();
        main.map(space, request(2 * BASE, 2 * CPUS, memory)).unwrap();
        (space, memory)
    };
    on_each_cpu(prepare, |rig, &(space, memory), index, task| {
        let (private, offset) = (BASE + index * PAGE, index * PAGE);
        for turn in 1..TURNS {
            task.must(SpaceEnter, &[space]);
            task.store(private, turn).unwrap();
            task.store(2 * BASE + offset, turn).unwrap();
            let copy = task.must(SpaceClone, &[0, rig.budget]);
            task.store(private, 0u64).unwrap();
            assert_eq!(task.load(2 * BASE + offset), Ok(turn));
            task.must(MemoryDiscard, &[memory, offset, PAGE]);
            task.must(SpaceDiscard, &[0, private, PAGE]);
            task.must(SpaceEnter, &[copy]);
            assert_eq!([private, 2 * BASE + offset].map(|at| task.load(at)), [Ok(turn), Ok(0)]);
            task.must(SpaceUnmap, &[0, BASE, PAGE]);
            task.must(HandleClose, &[copy]);
        }
    });
}

#[test]
fn each_caller_gets_its_own_answer() {
    let prepare = |&Rig { main, budget, .. }: &Rig| {
        let endpoint = main.must(EndpointCreate, &[budget]);
        (endpoint, main.must(GateCreate, &[endpoint, budget]))
    };
    on_each_cpu(prepare, |_, &(endpoint, gate), index, task| {
        for turn in 0..if index == 0 { (CPUS - 1) * TURNS } else { TURNS } {
            if index == 0 {
                let reply = task.must(EndpointReceive, &[endpoint, task.scratch(), NEVER]);
                task.must(ReplySend, &[reply, task.scratch()]);
            } else {
                let message = Message { words: [index << 32 | turn; 6], ..Message::default() };
                task.must(GateCall, &[gate, task.put(message).unwrap()]);
                assert_eq!(task.load(task.scratch()), Ok(message));
            }
        }
    });
}

#[test]
fn no_wake_up_is_lost_as_a_token_goes_round() {
    on_each_cpu(
        |rig| rig.main.put(0u32).unwrap(),
        |_, &word, index, task| {
            for turn in (index as u32..3 * TURNS as u32).step_by(CPUS as usize) {
                while let Some(seen) = task.load(word).ok().filter(|&seen: &u32| seen != turn) {
                    let woken = task.call(AddressWait, &[word, seen.into(), NEVER, 0, 1]);
                    assert!(matches!(woken, Ok(0) | Err(Error::Changed)));
                }
                task.store(word, turn + 1).unwrap();
                task.must(AddressWake, &[word, CPUS, 0, 1]);
            }
        },
    );
}

#[test]
fn clones_of_one_template_can_be_killed_in_the_middle_of_their_calls() {
    let prepare = |rig: &Rig| {
        let (task, domain, budget) = rig.main.launch(rig.budget).unwrap();
        task.enter_space(budget).unwrap();
        let memory = task.must(MemoryCreate, &[budget, 99 * PAGE, LOCAL]);
        task.map(0, request(BASE, 99, memory)).unwrap();
        task.store(BASE, 7u64).unwrap();
        rig.main.must(DomainFreeze, &[domain]);
        (task, domain)
    };
    on_each_cpu(prepare, |rig, &(original, template), _, task| {
        for turn in 0..TURNS / 2 {
            let budget = task.create_budget(rig.budget, spec(turn, 500)).unwrap();
            let clone = task.must(DomainClone, &[template, budget]);
            task.must(DomainThaw, &[clone]);
            let twin = task.twin(original, clone);
            assert_eq!(twin.load(BASE), Ok(7u64));
            twin.store(BASE, turn).unwrap();
            twin.begin(SpacePopulate, &[0, BASE, 99 * PAGE]);
            task.must(BudgetKill, &[budget]);
            task.must(HandleClose, &[budget]);
        }
    });
}
