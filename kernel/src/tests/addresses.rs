//! Waiting on a word of memory.

use bulkhead_kernel_abi::call::WaitFlags;

use super::prelude::*;
use crate::arch;

/// Puts the rig's thread in a Space with one page at `BASE`, and returns that Space.
fn space(rig: &Rig, memory: u64) -> u64 {
    let space = rig.main.enter_space(rig.budget).unwrap();
    rig.main.map(0, request(BASE, 1, memory)).unwrap();
    space
}

fn sleeper(rig: &Rig, space: u64, how: WaitFlags, mask: u64) -> (Task, u64) {
    let (task, thread) = rig.main.spawn(0, space).unwrap();
    assert!(task.begin(AddressWait, &[BASE, 0, NEVER, bits(how), mask]).is_waiting());
    (task, thread)
}

#[test]
fn a_wait_checks_its_word_and_its_deadline() {
    let rig = Rig::new();
    space(&rig, 0);
    let wait =
        |address, expected, deadline| rig.main.call(AddressWait, &[address, expected, deadline]);
    assert_eq!(wait(BASE, 1, NEVER), Err(Error::Changed));
    assert_eq!(wait(BASE + 1, 0, NEVER), Err(Error::BadArgument));
    assert_eq!(wait(BASE + PAGE, 0, NEVER), Err(Error::BadAddress));
    assert_eq!(wait(BASE, 0, arch::now() + 2_000_000), Err(Error::TimedOut));
}

#[test]
fn a_wake_takes_the_earliest_waiters_whose_masks_overlap() {
    let rig = Rig::new();
    let space = space(&rig, 0);
    let tasks = [1, 2, 3, 2].map(|mask| sleeper(&rig, space, WaitFlags::empty(), mask).0);
    assert_eq!(rig.main.call(AddressWake, &[BASE, 0, 0, 3]), Ok(0));
    assert_eq!(rig.main.call(AddressWake, &[BASE, 2, 0, 2]), Ok(2));
    assert_eq!(tasks.map(Task::is_waiting), [true, false, false, true]);
    assert_eq!(tasks[1].finish(), Ok(0));
}

#[test]
fn requeued_waiters_wake_at_the_new_address_however_many_batches_that_takes() {
    let rig = Rig::new();
    let space = space(&rig, 0);
    let tasks = [(); 80].map(|()| sleeper(&rig, space, WaitFlags::empty(), 1).0);
    assert_eq!(rig.main.call(AddressRequeue, &[BASE, 99, 0, BASE]), Ok(80));
    assert_eq!(rig.main.call(AddressRequeue, &[BASE, 79, 0, BASE + 4]), Ok(79));
    assert!(tasks[0].is_waiting());
    assert_eq!(rig.main.call(AddressWake, &[BASE + 4, 99, 0, 1]), Ok(79));
    assert_eq!((tasks[0].finish(), tasks[78].finish()), (Ok(0), Ok(0)));
    assert!(tasks[79].is_waiting());
}

#[test]
fn only_a_shared_wait_on_a_shared_mapping_is_woken_from_another_space() {
    let rig = Rig::new();
    let memory = rig.main.must(MemoryCreate, &[rig.budget, PAGE, LOCAL]);
    let tasks = [(memory, WaitFlags::SHARED), (memory, WaitFlags::empty()), (0, WaitFlags::SHARED)]
        .map(|(memory, how)| sleeper(&rig, space(&rig, memory), how, 1).0);
    space(&rig, 0);
    rig.main.map(0, request(2 * BASE, 1, memory)).unwrap();
    for address in [BASE, 2 * BASE] {
        rig.main.must(AddressWake, &[address, 9, bits(WaitFlags::SHARED), 1]);
    }
    assert_eq!(tasks.map(Task::is_waiting), [false, true, true]);
}

#[test]
fn a_kick_ends_only_a_kickable_wait() {
    let rig = Rig::new();
    let space = space(&rig, 0);
    let [kickable, deaf] = [WaitFlags::KICKABLE, WaitFlags::empty()].map(|how| {
        let (task, thread) = sleeper(&rig, space, how, 1);
        rig.main.must(ThreadKick, &[thread]);
        task
    });
    assert_eq!(kickable.finish(), Err(Error::Kicked));
    assert!(deaf.is_waiting());
}
