//! What the locks ask of their surroundings.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use bulkhead_abi::call::WaitFlags;
use loom::sync::{Condvar, Mutex};
pub use loom::thread::yield_now as relax;

loom::lazy_static! {
    static ref SLEEPERS: (Mutex<()>, Condvar) = Default::default();
}

pub struct Viewers;

impl Viewers {
    pub fn answer() {}
}

/// As in the kernel, the word is read under the lock that a waker takes.
pub fn wait(word: &AtomicU32, expected: u32, _: u64, _: WaitFlags) -> Result<(), ()> {
    let sleepers = SLEEPERS.0.lock().unwrap();
    if word.load(Relaxed) == expected {
        SLEEPERS.1.wait(sleepers).map(drop).or(Err(()))
    } else {
        Err(())
    }
}

pub fn wake_one(_: &AtomicU32, _: WaitFlags) {
    let _sleepers = SLEEPERS.0.lock().unwrap();
    SLEEPERS.1.notify_one();
}
