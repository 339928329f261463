//! Sleeping until something happens, a deadline passes or a signal arrives.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, fence};

use bulkhead_abi::call::{Error, WaitFlags};

use crate::{Deadline, Errno, Mutex, Result, platform};

/// Something that watches a [`WaitQueue`]. It is called with that queue locked.
pub trait Wake: Send + Sync {
    fn wake(&self);

    /// For a watcher that stands back if one before it in the queue has claimed the change.
    fn wake_in_turn(&self, _is_claimed: &mut bool) {
        self.wake();
    }
}

const AWAKE: u32 = 0;
const WOKEN: u32 = 1;
const ASLEEP: u32 = 2;

/// One thread's means of sleeping.
#[derive(Default)]
pub struct Sleeper {
    state: AtomicU32,
    interrupted: AtomicBool,
    /// A deadline on its way to or from `restart_syscall`, or else zero.
    kept: AtomicU64,
}

impl Sleeper {
    /// Sleeps unless it has been woken since it last did. It may return early, so check again what
    /// you were waiting for. Fails with `ERESTARTSYS` for a signal, or `ETIMEDOUT`.
    pub fn sleep(&self, deadline: Deadline) -> Result<()> {
        if self.is_interrupted() {
            return Err(Errno::ERESTARTSYS);
        }
        self.sleep_through_signals(deadline)
    }

    /// As `sleep`, but the caller decides which signals matter: it returns early for each new one.
    pub fn sleep_through_signals(&self, deadline: Deadline) -> Result<()> {
        let mut result = Ok(());
        if self.state.compare_exchange(AWAKE, ASLEEP, SeqCst, SeqCst).is_ok() {
            result = platform::wait(&self.state, ASLEEP, deadline.0, WaitFlags::KICKABLE);
        }
        self.state.swap(AWAKE, SeqCst);
        if result == Err(Error::TimedOut) { Err(Errno::ETIMEDOUT) } else { Ok(()) }
    }

    /// For a wait that does not go through `sleep`, so that it shows in `is_asleep`.
    #[inline]
    pub fn while_asleep<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.state.store(ASLEEP, Relaxed);
        let value = wait();
        self.state.store(AWAKE, Relaxed);
        value
    }

    /// For a call whose timeout is relative, and that a signal has cut short. If no handler runs,
    /// it is made again, and finds the deadline with `take_deadline`.
    pub fn keep_deadline(&self, deadline: Deadline) -> Errno {
        self.kept.store(deadline.0, Relaxed);
        Errno::ERESTART_RESTARTBLOCK
    }

    #[inline]
    pub fn take_deadline(&self) -> Option<Deadline> {
        let kept = self.kept.load(Relaxed);
        self.kept.store(0, Relaxed);
        (kept != 0).then_some(Deadline(kept))
    }

    pub fn is_asleep(&self) -> bool {
        self.state.load(Relaxed) == ASLEEP
    }

    /// Whether the thread has a signal to attend to.
    #[inline]
    pub fn is_interrupted(&self) -> bool {
        self.interrupted.load(SeqCst)
    }

    /// Whoever sets this for another thread must then kick that thread.
    pub fn set_interrupted(&self, interrupted: bool) {
        self.interrupted.store(interrupted, SeqCst);
    }
}

impl Wake for Sleeper {
    fn wake(&self) {
        if self.state.swap(WOKEN, SeqCst) == ASLEEP {
            platform::wake_one(&self.state, WaitFlags::HAND_OVER);
        }
    }
}

/// Those who want to hear of a change. Make the change first, and then call `wake_all`.
#[derive(Default)]
pub struct WaitQueue {
    watchers: Mutex<Vec<Arc<dyn Wake>>>,
    watched: AtomicBool,
}

impl WaitQueue {
    pub const fn new() -> Self {
        Self { watchers: Mutex::new(Vec::new()), watched: AtomicBool::new(false) }
    }

    pub fn add(&self, watcher: Arc<dyn Wake>) {
        let mut watchers = self.watchers.lock();
        watchers.push(watcher);
        self.watched.store(true, Relaxed);
        // Pairs with the fence in `wake_all`: either it sees the watcher, or the watcher sees the
        // change.
        fence(SeqCst);
    }

    /// Undoes one `add`.
    pub fn remove(&self, watcher: &dyn Wake) {
        let mut watchers = self.watchers.lock();
        let same = |other: &Arc<dyn Wake>| core::ptr::addr_eq(Arc::as_ptr(other), watcher);
        if let Some(index) = watchers.iter().position(same) {
            watchers.swap_remove(index);
        }
        self.watched.store(!watchers.is_empty(), Relaxed);
    }

    #[inline]
    pub fn wake_all(&self) {
        fence(SeqCst);
        if self.watched.load(Relaxed) {
            let mut is_claimed = false;
            self.watchers.lock().iter().for_each(|watcher| watcher.wake_in_turn(&mut is_claimed));
        }
    }

    pub fn is_watched(&self) -> bool {
        self.watched.load(Relaxed)
    }

    /// Calls `attempt` until it gives a value, sleeping in between. Fails as [`Sleeper::sleep`].
    #[inline]
    pub fn wait_for<T>(
        &self,
        sleeper: &Arc<Sleeper>,
        deadline: Deadline,
        mut attempt: impl FnMut() -> Option<T>,
    ) -> Result<T> {
        match attempt() {
            Some(value) => Ok(value),
            None => self.wait_again(sleeper, deadline, attempt),
        }
    }

    /// As `wait_for`, for a caller whose own first attempt has just failed.
    #[inline]
    pub fn wait_again<T>(
        &self,
        sleeper: &Arc<Sleeper>,
        deadline: Deadline,
        mut attempt: impl FnMut() -> Option<T>,
    ) -> Result<T> {
        self.add(sleeper.clone());
        let result = loop {
            if let Some(value) = attempt() {
                break Ok(value);
            }
            if let Err(errno) = sleeper.sleep(deadline) {
                break attempt().ok_or(errno);
            }
        };
        self.remove(&**sleeper);
        result
    }
}
