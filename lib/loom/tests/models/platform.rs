//! What the locks ask of their surroundings.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use bulkhead_abi::call::WaitFlags;
use loom::sync::{Condvar, Mutex};
pub use loom::thread::yield_now as relax;

loom::lazy_static! {
    /// How many have gone to sleep so far.
    static ref SLEEPERS: (Mutex<u32>, Condvar) = Default::default();
    static ref ONE_MORE: Condvar = Condvar::new();
}

pub struct Viewers;

impl Viewers {
    pub fn answer() {}
}

/// As in the kernel, the word is read under the lock that a waker takes.
pub fn wait(word: &AtomicU32, expected: u32, _: u64, _: WaitFlags) -> Result<(), ()> {
    let mut sleepers = SLEEPERS.0.lock().unwrap();
    if word.load(Relaxed) != expected {
        return Err(());
    }
    *sleepers += 1;
    ONE_MORE.notify_one();
    SLEEPERS.1.wait(sleepers).map(drop).or(Err(()))
}

pub fn await_sleepers(count: u32) {
    let mut sleepers = SLEEPERS.0.lock().unwrap();
    while *sleepers < count {
        sleepers = ONE_MORE.wait(sleepers).unwrap();
    }
}

pub fn wake_one(_: &AtomicU32, _: WaitFlags) {
    let _sleepers = SLEEPERS.0.lock().unwrap();
    SLEEPERS.1.notify_one();
}
