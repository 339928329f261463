//! The threads that wait for a futex outside the kernel's queues, in order of arrival.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;

use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_base::{Container, Deadline, Errno, Mutex, MutexGuard, Result, Wake};
use bulkhead_memory::AddressSpace;
use bulkhead_task::thread;

use super::Futex;
use crate::{Task, Thread};

/// A thread has at most `FUTEX_WAITV_MAX` entries, and takes them out itself.
static WAITERS: Mutex<Vec<Waiter>> = Mutex::new(Vec::new());
/// A waiter sets this and then reads its word. A waker changes the word and then reads this.
static IS_IN_USE: AtomicBool = AtomicBool::new(false);

pub(super) type Waiters = MutexGuard<'static, Vec<Waiter>>;

pub(super) struct Waiter {
    pub thread: Arc<Thread>,
    memory: Arc<AddressSpace>,
    pub futex: Futex,
    pub state: State,
}

#[derive(Clone, Copy)]
pub(super) enum State {
    ForWake,
    /// For a lock that the thread with this id holds.
    ForOwner(u32),
    /// To be moved to that lock.
    ForRequeue(Futex),
    /// It has been woken, or given its lock.
    Served,
    /// The thread with this id has gone without unlocking.
    Abandoned(u32),
}

impl Waiter {
    pub fn waits_on(&self, futex: Futex) -> bool {
        self.names(self.futex, futex)
    }

    /// Whether a word of the waiter's is that word of the caller's.
    pub fn names(&self, its: Futex, ours: Futex) -> bool {
        let (there, here) = (its.word.address().0, ours.word.address().0);
        there % PAGE_SIZE == here % PAGE_SIZE
            && thread::is_same_word(here, its.flags & ours.flags, &self.memory.space, there)
    }

    /// Whether a thread's id means to it what it means to the caller.
    pub fn is_near(&self) -> bool {
        self.thread.process.container.numbering == Container::current().numbering
    }

    pub fn wake_as(&mut self, state: State) {
        self.state = state;
        self.thread.sleeper.wake();
    }
}

pub(super) fn lock() -> Waiters {
    WAITERS.lock()
}

#[inline]
pub(super) fn lock_if_in_use() -> Option<Waiters> {
    IS_IN_USE.load(SeqCst).then(lock)
}

impl Task {
    pub(super) fn enlist(&self, waiters: &mut Waiters, futex: Futex, state: State) -> Result<()> {
        waiters.try_reserve(1)?;
        let (thread, memory) = (self.thread.clone(), self.memory.clone());
        waiters.push(Waiter { thread, memory, futex, state });
        IS_IN_USE.store(true, SeqCst);
        Ok(())
    }

    pub(super) fn strike_off(&self, waiters: &mut Waiters) {
        waiters.retain(|waiter| !Arc::ptr_eq(&waiter.thread, &self.thread));
        IS_IN_USE.store(!waiters.is_empty(), SeqCst);
    }

    /// Sleeps until one of its entries is served or abandoned, or the sleep fails. Then it leaves the
    /// list, and returns that entry's index, or else why not, and the state of that or of the first.
    pub(super) fn await_turn(
        &self,
        mut waiters: Waiters,
        deadline: Deadline,
    ) -> (Result<usize>, State) {
        let mut slept = Ok(());
        loop {
            let own = waiters.iter().filter(|waiter| Arc::ptr_eq(&waiter.thread, &self.thread));
            let mut states = own.map(|waiter| waiter.state);
            let is_over = |&(_, state): &_| matches!(state, State::Served | State::Abandoned(_));
            let outcome = match (states.clone().enumerate().find(is_over), slept) {
                (Some((index, state)), _) => (Ok(index), state),
                (None, Err(errno)) => (Err(errno), states.next().unwrap_or(State::ForWake)),
                (None, Ok(())) => {
                    drop(waiters);
                    slept = self.thread.sleeper.sleep(deadline);
                    waiters = lock();
                    continue;
                }
            };
            self.strike_off(&mut waiters);
            return outcome;
        }
    }
}

/// Returns how many it has woken.
#[inline]
pub(super) fn wake(futex: Futex, count: u32) -> u32 {
    lock_if_in_use().map_or(0, |waiters| wake_listed(waiters, futex, count))
}

#[cold]
fn wake_listed(mut waiters: Waiters, futex: Futex, count: u32) -> u32 {
    let fits =
        |waiter: &&mut Waiter| matches!(waiter.state, State::ForWake) && waiter.waits_on(futex);
    let chosen = waiters.iter_mut().filter(fits).take(count as usize);
    chosen.map(|waiter| waiter.wake_as(State::Served)).count() as u32
}

/// Each futex comes with the value that it must have. Returns the index of one that was woken.
pub fn wait_for_any(task: &Task, futexes: &[(Futex, u32)], deadline: Deadline) -> Result<usize> {
    let mut waiters = lock();
    let entered = futexes.iter().try_for_each(|&(futex, expected)| {
        task.enlist(&mut waiters, futex, State::ForWake)?;
        if futex.word.read()? == expected { Ok(()) } else { Err(Errno::EAGAIN) }
    });
    entered.inspect_err(|_| task.strike_off(&mut waiters))?;
    task.await_turn(waiters, deadline).0
}
