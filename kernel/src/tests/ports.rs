//! Ports, Signals, deadlines and interrupts.

use bulkhead_kernel_abi::call::{Message, Msi};

use super::prelude::*;
use crate::arch::{self, Vector};
use crate::scheduler;

/// A Port, and Signals on it with the keys 0, 1 and 2.
fn port(&Rig { main, budget, .. }: &Rig) -> (u64, [u64; 3]) {
    let port = main.must(PortCreate, &[budget]);
    (port, [0, 1, 2].map(|key| main.must(SignalCreate, &[port, budget, key])))
}

fn drain(task: Task, port: u64) -> Vec<u64> {
    settle();
    std::iter::from_fn(|| task.call(PortWait, &[port, 0]).ok()).collect()
}

#[test]
fn signals_arrive_in_order_and_once_however_often_they_were_raised() {
    let rig = Rig::new();
    let (port, signals) = port(&rig);
    for _ in 0..2 {
        for key in [2, 0, 2, 1, 0] {
            rig.main.must(SignalRaise, &[signals[key]]);
        }
        assert_eq!(drain(rig.main, port), [2, 0, 1]);
    }
}

#[test]
fn a_signal_that_is_revoked_or_closed_while_queued_never_arrives() {
    let rig = Rig::new();
    let (port, signals) = port(&rig);
    for signal in signals {
        rig.main.must(SignalRaise, &[signal]);
    }
    rig.main.must(HandleRevoke, &[signals[0]]);
    rig.main.must(HandleClose, &[signals[1]]);
    assert_eq!(drain(rig.main, port), [2]);
}

#[test]
fn a_signal_wakes_only_the_first_waiter() {
    let rig = Rig::new();
    let (port, signals) = port(&rig);
    let [first, second] = [(); 2].map(|()| rig.main.spawn(0, 0).unwrap().0);
    assert!(first.begin(PortWait, &[port, NEVER]).is_waiting());
    assert!(second.begin(PortWait, &[port, NEVER]).is_waiting());
    rig.main.must(SignalRaise, &[signals[1]]);
    assert_eq!(first.finish(), Ok(1));
    assert!(second.is_waiting());
}

#[test]
fn a_wait_times_out_no_sooner_than_its_deadline() {
    let rig = Rig::new();
    let (port, _) = port(&rig);
    let deadline = arch::now() + 5_000_000;
    assert_eq!(rig.main.call(PortWait, &[port, deadline]), Err(Error::TimedOut));
    assert!(arch::now() >= deadline);
}

#[test]
fn a_key_that_would_read_as_an_error_is_refused() {
    let rig = Rig::new();
    let (port, _) = port(&rig);
    assert_eq!(rig.main.call(SignalCreate, &[port, rig.budget, 1 << 63]), Err(Error::BadArgument));
}

#[test]
fn an_interrupt_a_domains_end_and_a_call_each_raise_their_signal() {
    let rig @ &Rig { main, budget, node, .. } = &Rig::new();
    let (port, signals) = port(rig);
    let msi: Msi = main.ask(NodeInterrupt, &[node, budget, signals[0]]).unwrap();
    scheduler::take_interrupt(Vector(msi.data as u8));
    assert_eq!(drain(main, port), [0]);

    let (task, _) = main.spawn(main.must(DomainCreate, &[budget, signals[1]]), 0).unwrap();
    task.begin(DomainExit, &[]);
    assert_eq!(drain(main, port), [1]);

    let gate = main.must(GateCreate, &[main.must(EndpointCreate, &[budget, signals[2]]), budget]);
    let (caller, _) = main.spawn(0, 0).unwrap();
    caller.begin(GateCall, &[gate, caller.put(Message::default()).unwrap()]);
    assert_eq!(drain(main, port), [2]);
}
