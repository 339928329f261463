//! What a handle allows, and for how long.

use bulkhead_kernel_abi::call::Call;
use proptest::prelude::*;
use proptest::sample::select;

use super::prelude::*;
use super::task::SCRATCH;

#[test]
fn a_closed_handle_stays_dead_when_its_slot_is_used_again() {
    let &Rig { main, budget, .. } = &Rig::new();
    let old = main.must(PortCreate, &[budget]);
    main.must(HandleClose, &[old]);
    let new = main.must(PortCreate, &[budget]);
    assert_eq!(old as u16, new as u16);
    for handle in [old, 0, new + 1, new | 1 << 63, u64::MAX] {
        assert_eq!(main.call(HandleClose, &[handle]), Err(Error::BadHandle));
    }
    assert_eq!(main.call(HandleClose, &[new]), Ok(0));
}

#[test]
fn a_handle_of_the_wrong_kind_is_refused() {
    let &Rig { main, budget, node, .. } = &Rig::new();
    for call in [PortWait, SignalRaise, HandleRevoke, DomainThaw, SpaceEnter, MemoryResize] {
        assert_eq!(main.call(call, &[budget]), Err(Error::WrongKind), "{call:?}");
    }
    assert_eq!(main.call(PortCreate, &[node]), Err(Error::WrongKind));
}

#[test]
fn rights_only_shrink() {
    let &Rig { main, budget, .. } = &Rig::new();
    let (task, domain, _) = main.launch(budget).unwrap();
    let weak = main.must(HandleDuplicate, &[budget, bits(Rights::READ | Rights::DELEGATE)]);
    assert_eq!(main.call(PortCreate, &[weak]), Err(Error::Denied));
    assert_eq!(main.call(BudgetKill, &[weak]), Err(Error::Denied));
    assert_eq!(main.call(HandleDuplicate, &[weak, ALL]), Err(Error::Denied));
    assert_eq!(main.call(HandleDuplicate, &[budget, 1 << 20]), Err(Error::BadArgument));
    assert_eq!(main.call(DomainGrant, &[domain, weak, ALL]), Err(Error::Denied));
    let there = main.must(DomainGrant, &[domain, weak, bits(Rights::READ)]);
    assert_eq!(task.call(BudgetUsage, &[there, task.scratch()]), Ok(0));
    assert_eq!(task.call(HandleDuplicate, &[there, bits(Rights::DELEGATE)]), Err(Error::Denied));
}

#[test]
fn a_local_memory_never_leaves_its_domain() {
    let &Rig { main, budget, .. } = &Rig::new();
    let domain = main.must(DomainCreate, &[budget]);
    let memory = main.must(MemoryCreate, &[budget, PAGE, LOCAL]);
    assert_eq!(main.call(DomainGrant, &[domain, memory, bits(Rights::READ)]), Err(Error::Denied));
    let common = main.must(DomainSpace, &[domain]);
    assert_eq!(main.map(common, request(SCRATCH.start, 1, memory)), Err(Error::Denied));
}

#[test]
fn a_table_grows_until_its_budget_is_spent() {
    let &Rig { main, budget, .. } = &Rig::new();
    let (task, _, own) = main.launch(main.create_budget(budget, spec(0, 99)).unwrap()).unwrap();
    assert_eq!(task.call(HandleReserve, &[1 << 20]), Err(Error::NoMemory));
    let handles: std::collections::HashSet<_> =
        (0..200).map(|_| task.must(HandleDuplicate, &[own, 0])).collect();
    assert_eq!(handles.len(), 200);
}

/// All but those that may rightly never return.
fn any_call() -> impl Strategy<Value = Call> {
    let calls = (1..).map_while(Call::from_number).filter(|call| {
        let waits = matches!(call, AddressWait | PortWait | EndpointReceive | GateCall);
        !waits && !matches!(call, BudgetKill | DomainExit | ThreadExit | NodeHalt)
    });
    select(calls.collect::<Vec<_>>())
}

proptest! {
    #![proptest_config(cases(64))]

    #[test]
    fn no_arguments_make_a_call_panic_or_leak(
        calls in prop::collection::vec((any_call(), any::<[u8; 5]>(), any::<[u8; 6]>()), 300),
    ) {
        let &Rig { main, budget, .. } = &Rig::new();
        let (task, _, own) = main.launch(main.create_budget(budget, spec(0, 300)).unwrap()).unwrap();
        let mut handles = vec![0, own, task.enter_space(own).unwrap()];
        handles.extend([LOCAL, SHARED].map(|kind| task.must(MemoryCreate, &[own, 9 * PAGE, kind])));
        task.map(0, request(BASE, 9, handles[3])).unwrap();
        let numbers = [
            0, 1, 3, PAGE, 2 * PAGE, BASE, BASE + PAGE, task.scratch(), task.scratch(),
            1 << 47, 1 << 48, 1 << 63, PAGE.wrapping_neg(), u64::MAX,
        ];
        let pick = |from: &[u64], choice: u8| from[usize::from(choice) % from.len()];
        let anything = [&handles[..], &numbers].concat();
        for (call, choices, pointee) in calls {
            let mut arguments = choices.map(|choice| pick(&anything, choice));
            arguments[0] = pick(&handles, choices[0]);
            _ = task.put(pointee.map(|choice| pick(&anything, choice)));
            prop_assert_ne!(task.call(call, &arguments), Err(Error::NoSuchCall));
        }
    }
}
