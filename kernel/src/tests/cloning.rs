//! Freezing a Domain, and cloning it.

use super::ledger::failing;
use super::prelude::*;

const PRIVATE: u64 = BASE + 8 * PAGE;

/// A frozen Domain with two Spaces, a thread in each, and a Memory that both have written at `BASE`.
struct Template {
    domain: u64,
    tasks: [Task; 2],
    memory: u64,
    budget: u64,
}

impl Template {
    fn new(rig: &Rig) -> Template {
        Template::in_budget(rig, rig.budget)
    }

    fn in_budget(rig: &Rig, budget: u64) -> Template {
        let (first, domain, budget) = rig.main.launch(budget).unwrap();
        let memory = first.must(MemoryCreate, &[budget, PAGE, LOCAL]);
        let tasks = [first, first.spawn(0, 0).unwrap().0];
        for task in tasks {
            task.enter_space(budget).unwrap();
            task.map(0, request(BASE, 1, memory)).unwrap();
            task.map(0, request(PRIVATE, 1, 0)).unwrap();
            task.store(BASE, 1u64).unwrap();
            task.store(PRIVATE, task.number).unwrap();
        }
        rig.main.must(DomainFreeze, &[domain]);
        Template { domain, tasks, memory, budget }
    }

    fn start_clone(&self, rig: &Rig, budget: u64) -> [Task; 2] {
        let clone = rig.main.must(DomainClone, &[self.domain, budget]);
        rig.main.must(DomainThaw, &[clone]);
        self.tasks.map(|task| rig.main.twin(task, clone))
    }
}

fn seen_by(tasks: [Task; 2]) -> [u64; 2] {
    tasks.map(|task| task.load(BASE).unwrap())
}

#[test]
fn a_clones_spaces_share_with_each_other_and_not_with_the_original() {
    let rig = Rig::new();
    let template = Template::new(&rig);
    let [one, other] = [(); 2].map(|()| template.start_clone(&rig, rig.budget));
    rig.main.must(DomainThaw, &[template.domain]);
    let all = || [template.tasks, one, other].map(seen_by);
    assert_eq!(all(), [[1, 1]; 3]);
    one[0].store(BASE, 2u64).unwrap();
    assert_eq!(all(), [[1, 1], [2, 2], [1, 1]]);
    template.tasks[1].store(BASE, 3u64).unwrap();
    assert_eq!(all(), [[3, 3], [2, 2], [1, 1]]);
    other[1].must(MemoryWrite, &[template.memory, 0, other[1].put(4u64).unwrap(), 8]);
    assert_eq!(all(), [[3, 3], [2, 2], [4, 4]]);
}

#[test]
fn a_clone_keeps_its_private_pages_when_the_template_changes_them() {
    let rig = Rig::new();
    let template = Template::new(&rig);
    let clone = template.start_clone(&rig, rig.budget);
    rig.main.must(DomainThaw, &[template.domain]);
    for (original, twin) in template.tasks.into_iter().zip(clone) {
        original.store(PRIVATE, 0u64).unwrap();
        assert_eq!(twin.load(PRIVATE), Ok(original.number));
    }
}

#[test]
fn a_clones_handle_to_its_budget_names_the_new_one() {
    let rig = Rig::new();
    let template = Template::new(&rig);
    let budget = rig.main.create_budget(rig.budget, spec(0, 500)).unwrap();
    let [task, _] = template.start_clone(&rig, budget);
    let usage: bulkhead_kernel_abi::call::BudgetUsage =
        task.ask(BudgetUsage, &[template.budget]).unwrap();
    assert_eq!(usage.limit, 500 * PAGE);
}

#[test]
fn a_clone_has_no_session_until_one_is_granted_at_the_same_handle() {
    let rig @ &Rig { main, budget, .. } = &Rig::new();
    let template = Template::new(rig);
    let signal = main.must(SignalCreate, &[main.must(PortCreate, &[budget]), budget, 1]);
    let there = main.must(DomainGrant, &[template.domain, signal, ALL]);
    let clone = main.must(DomainClone, &[template.domain, budget]);
    main.must(DomainThaw, &[clone]);
    let task = main.twin(template.tasks[0], clone);
    assert_eq!(task.call(SignalRaise, &[there]), Err(Error::WrongKind));
    main.must(DomainGrant, &[clone, signal, ALL, there]);
    assert_eq!(task.call(SignalRaise, &[there]), Ok(0));
}

#[test]
fn only_a_frozen_domain_can_be_cloned() {
    let rig = Rig::new();
    let (_, domain, _) = rig.main.launch(rig.budget).unwrap();
    assert_eq!(rig.main.call(DomainClone, &[domain, rig.budget]), Err(Error::Running));
}

#[test]
fn a_wait_on_an_address_goes_on_in_the_clone_and_in_the_original() {
    let rig = Rig::new();
    let template = Template::new(&rig);
    let word = template.tasks[0].scratch() + 128;
    rig.main.must(DomainThaw, &[template.domain]);
    assert!(template.tasks[0].begin(AddressWait, &[word, 0, NEVER, 0, 1]).is_waiting());
    rig.main.must(DomainFreeze, &[template.domain]);
    let clone = template.start_clone(&rig, rig.budget);
    rig.main.must(DomainThaw, &[template.domain]);
    for [sleeper, waker] in [clone, template.tasks] {
        assert!(sleeper.is_waiting());
        assert_eq!(waker.call(AddressWake, &[word, 9, 0, 1]), Ok(1));
        assert_eq!(sleeper.finish(), Ok(0));
    }
}

#[test]
fn a_templates_spaces_still_share_after_a_clone_has_failed() {
    for number in 0.. {
        let rig = Rig::new();
        let Template { domain, tasks, memory, .. } = Template::new(&rig);
        let clone = || rig.main.call(DomainClone, &[domain, rig.budget]);
        let (_, failed) = failing(number..u64::MAX, clone);
        rig.main.must(DomainThaw, &[domain]);
        tasks[0].must(MemoryWrite, &[memory, 0, tasks[0].put(2u64).unwrap(), 8]);
        assert_eq!(seen_by(tasks), [2, 2], "at allocation {number}");
        if !failed {
            break;
        }
    }
}

#[test]
fn a_copy_that_takes_over_keeps_nothing_of_the_originals_budget() {
    let rig @ &Rig { main, .. } = &Rig::new();
    let [old, new] = [(); 2].map(|()| main.create_budget(rig.budget, spec(0, 500)).unwrap());
    let template = Template::in_budget(rig, old);
    let copy = main.must(DomainClone, &[template.domain, new, 0, 1]);
    main.must(BudgetKill, &[old]);
    main.must(HandleClose, &[template.domain]);
    settle();
    assert_eq!(main.pages_used(old), 0);
    main.must(DomainThaw, &[copy]);
    let tasks = template.tasks.map(|task| main.twin(task, copy));
    assert_eq!((seen_by(tasks), tasks[1].load(PRIVATE)), ([1, 1], Ok(template.tasks[1].number)));
}
