use std::sync::Arc;

use loom::cell::Cell;
use loom::thread;

use crate::mutex::Mutex;
use crate::spin_lock::Lock;
use crate::{explore, platform};

/// `add` counts under the lock, and returns the count.
fn contend<L: 'static>(threads: u32, lock: L, add: fn(&L) -> u32) {
    let lock = Arc::new(lock);
    add(&lock);
    let spawn = |lock: Arc<L>| thread::spawn(move || add(&lock));
    let others: Vec<_> = (1..threads).map(|_| spawn(lock.clone())).collect();
    add(&lock);
    others.into_iter().for_each(|other| _ = other.join().unwrap());
    assert_eq!(add(&lock), threads + 2);
}

fn increment(count: &Cell<u32>) -> u32 {
    count.set(count.get() + 1);
    count.get()
}

#[test]
fn the_kernels_lock_has_one_holder_who_sees_what_the_last_wrote() {
    // With a third thread, loom would let two that spin yield to each other for ever.
    explore(None, || contend(2, Lock::new(Cell::new(0)), |lock| increment(&lock.lock())));
}

#[test]
fn the_personalitys_lock_has_one_holder_and_leaves_nobody_asleep() {
    for (threads, preemptions) in [(2, Some(3)), (3, Some(1))] {
        explore(preemptions, move || {
            contend(threads, Mutex::new(Cell::new(0)), |lock| increment(&lock.lock()))
        });
    }
}

/// The bound on preemptions keeps the model above from getting two threads to sleep at once.
#[test]
fn whoever_wakes_for_the_personalitys_lock_wakes_the_next() {
    explore(Some(1), || {
        let lock = Arc::new(Mutex::new(Cell::new(0)));
        let held = lock.lock();
        let spawn = |lock: Arc<Mutex<_>>| thread::spawn(move || increment(&lock.lock()));
        let others = [lock.clone(), lock.clone()].map(spawn);
        platform::await_sleepers(2);
        drop(held);
        others.into_iter().for_each(|other| _ = other.join().unwrap());
    });
}
