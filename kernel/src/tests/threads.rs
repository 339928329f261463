//! How threads and their Domains start, stop and end.

use bulkhead_kernel_abi::call::{DomainStatus, Ending, ThreadSpec, Upcalls};

use super::prelude::*;
use super::ring3::ENTRY;
use super::task::SCRATCH;

fn status(task: Task, domain: u64) -> (Option<Ending>, u64) {
    settle();
    let status: DomainStatus = task.ask(DomainStatus, &[domain]).unwrap();
    (Ending::from_number(status.ending), status.detail)
}

#[test]
fn a_thread_that_exits_clears_its_word() {
    let rig = Rig::new();
    let (task, _) = rig.main.spawn(0, 0).unwrap();
    task.begin(ThreadExit, &[task.put([7u32; 2]).unwrap()]);
    settle();
    assert_eq!((rig.main.load(task.scratch()), rig.top.usage().threads), (Ok([0u32, 7]), 1));
}

#[test]
fn a_domain_that_exits_takes_its_sleeping_threads_along() {
    let rig = Rig::new();
    let (task, domain, budget) = rig.main.launch(rig.budget).unwrap();
    let (sleeper, _) = task.spawn(0, 0).unwrap();
    assert!(sleeper.begin(PortWait, &[task.must(PortCreate, &[budget]), NEVER - 1]).is_waiting());
    task.begin(DomainExit, &[3]);
    assert_eq!(status(rig.main, domain), (Some(Ending::Exited), 3));
    assert_eq!(rig.top.usage().threads, 1);
    assert_eq!(rig.main.spawn(domain, 0), Err(Error::Dead));
}

#[test]
fn a_thread_starts_only_in_native_code_with_its_frame_in_one_page() {
    let &Rig { main, budget, .. } = &Rig::new();
    let domain = main.must(DomainCreate, &[budget]);
    let create = |entry, frame| {
        let upcalls = Upcalls { frame, syscall: ENTRY, event: ENTRY, recover: 0 };
        let spec = main.put(ThreadSpec { entry, upcalls, ..ThreadSpec::default() })?;
        main.call(ThreadCreate, &[domain, 0, spec])
    };
    assert_eq!(create(BASE, SCRATCH.start), Err(Error::BadArgument));
    assert_eq!(create(ENTRY, BASE), Err(Error::BadArgument));
    assert_eq!(create(ENTRY, SCRATCH.start + PAGE - 16), Err(Error::BadArgument));
    assert_eq!(main.spawn(domain, main.must(SpaceCreate, &[budget])), Err(Error::Denied));
    // Nothing is mapped there, so the thread cannot be given its frame.
    create(ENTRY, SCRATCH.start).unwrap();
    assert_eq!(status(main, domain), (Some(Ending::Faulted), ENTRY));
}

#[test]
fn no_thread_of_a_frozen_domain_runs_until_it_is_thawed() {
    let rig = Rig::new();
    let (old, domain, _) = rig.main.launch(rig.budget).unwrap();
    rig.main.must(DomainFreeze, &[domain]);
    let (new, _) = rig.main.spawn(domain, 0).unwrap();
    assert_eq!([old, new].map(|task| task.begin(HandleReserve, &[]).is_waiting()), [true; 2]);
    rig.main.must(DomainThaw, &[domain]);
    assert_eq!([old, new].map(Task::finish), [Ok(0); 2]);
}

#[test]
fn a_freeze_parks_threads_that_wait_on_a_port_or_an_endpoint() {
    let rig = Rig::new();
    let (task, domain, budget) = rig.main.launch(rig.budget).unwrap();
    let [waiter, server] = [(); 2].map(|()| task.spawn(0, 0).unwrap().0);
    let port = task.must(PortCreate, &[budget]);
    let signal = task.must(SignalCreate, &[port, budget, 4]);
    server.begin(EndpointReceive, &[task.must(EndpointCreate, &[budget]), server.scratch(), NEVER]);
    assert!(waiter.begin(PortWait, &[port, NEVER]).is_waiting());

    assert!(!rig.main.begin(DomainFreeze, &[domain]).is_waiting());
    assert_eq!(rig.main.finish(), Ok(0));
    rig.main.must(DomainThaw, &[domain]);
    task.must(SignalRaise, &[signal]);
    assert_eq!((waiter.finish(), server.is_waiting()), (Ok(4), true));
}
