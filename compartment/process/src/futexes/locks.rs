//! Futexes whose word names their owner: "Priority-inheritance futexes" in futex(2).
//!
//! Whoever unlocks one hands it to the thread that has waited longest. The word has `FUTEX_WAITERS`
//! while any waits, and then changes only with the list of waiters locked.
// GAP: no priority is inherited, since none is weighed.

use bulkhead_base::{Deadline, Errno, Result};
use linux_raw_sys::general::{FUTEX_OWNER_DIED, FUTEX_TID_MASK, FUTEX_WAITERS};

use super::Futex;
use super::waiters::{self, State, Waiter, Waiters};
use crate::{Task, table};

impl Futex {
    fn has_in_line(self, waiter: &Waiter) -> bool {
        matches!(waiter.state, State::ForOwner(_) | State::Abandoned(_)) && waiter.waits_on(self)
    }

    /// Gives the lock to the thread with that id if it is free, or its owner is the one that has
    /// `gone`. Otherwise it marks the lock as wanted, and returns the owner.
    fn take_for(self, waiters: &mut Waiters, id: u32, gone: Option<u32>) -> Result<Option<u32>> {
        let is_wanted = waiters.iter().any(|waiter| self.has_in_line(waiter));
        let taken = id | if is_wanted { FUTEX_WAITERS } else { 0 };
        let old = self.word.update(|old| match old & FUTEX_TID_MASK {
            0 => Some(taken | old & FUTEX_OWNER_DIED),
            owner if owner == id => None,
            owner if Some(owner) == gone => Some(taken | FUTEX_OWNER_DIED),
            _ => Some(old | FUTEX_WAITERS),
        })?;
        match old & FUTEX_TID_MASK {
            owner if owner == id => Err(Errno::EDEADLK),
            owner if owner != 0 && Some(owner) != gone => Ok(Some(owner)),
            _ => {
                self.note_owner(waiters, id);
                Ok(None)
            }
        }
    }

    fn note_owner(self, waiters: &mut Waiters, id: u32) {
        let line = waiters.iter_mut().filter(|waiter| self.has_in_line(waiter));
        line.for_each(|waiter| waiter.state = State::ForOwner(id));
    }

    pub fn try_lock(self, task: &Task) -> Result<()> {
        match self.take_for(&mut waiters::lock(), task.thread.id(), None)? {
            None => Ok(()),
            Some(owner) => Err(if is_alive(owner) { Errno::EAGAIN } else { Errno::ESRCH }),
        }
    }

    pub fn lock(self, task: &Task, deadline: Deadline) -> Result<()> {
        self.lock_after(None, task, deadline)
    }

    fn lock_after(self, mut gone: Option<u32>, task: &Task, deadline: Deadline) -> Result<()> {
        loop {
            let (id, mut waiters) = (task.thread.id(), waiters::lock());
            let Some(owner) = self.take_for(&mut waiters, id, gone)? else { return Ok(()) };
            if waits_for(&waiters, owner, id) {
                return Err(Errno::EDEADLK);
            }
            // In this order, either this thread sees that the owner has gone, or the owner sees it.
            task.enlist(&mut waiters, self, State::ForOwner(owner))?;
            if !is_alive(owner) {
                task.strike_off(&mut waiters);
                // It may have had a robust list, and released the lock on its way.
                if self.word.read()? & FUTEX_TID_MASK == owner {
                    return Err(Errno::ESRCH);
                }
                continue;
            }
            match task.await_turn(waiters, deadline) {
                (Ok(_), State::Abandoned(owner)) => gone = Some(owner),
                (Err(Errno::ERESTARTSYS), _) => return Err(Errno::ERESTARTNOINTR),
                (result, _) => return result.map(drop),
            }
        }
    }

    pub fn unlock(self, task: &Task) -> Result<()> {
        let mut waiters = waiters::lock();
        let next = waiters.iter().position(|waiter| self.has_in_line(waiter));
        let heir = next.map(|next| waiters[next].thread.id());
        let is_ours = |word: u32| word & FUTEX_TID_MASK == task.thread.id();
        let new = heir.map_or(0, |heir| heir | FUTEX_WAITERS);
        if !is_ours(self.word.update(|old| is_ours(old).then_some(new))?) {
            return Err(Errno::EPERM);
        }
        if let Some((next, heir)) = next.zip(heir) {
            waiters[next].wake_as(State::Served);
            self.note_owner(&mut waiters, heir);
        }
        Ok(())
    }

    /// Waits on this word until it is moved to `lock`, and then until it holds that.
    pub fn wait_to_lock(
        self,
        task: &Task,
        expected: u32,
        deadline: Deadline,
        lock: Futex,
    ) -> Result<()> {
        let mut waiters = waiters::lock();
        if self.word.address() == lock.word.address() {
            return Err(Errno::EINVAL);
        }
        lock.word.read()?;
        if self.word.read()? != expected {
            return Err(Errno::EAGAIN);
        }
        task.enlist(&mut waiters, self, State::ForRequeue(lock))?;
        match task.await_turn(waiters, deadline) {
            (Ok(_), State::Abandoned(owner)) => lock.lock_after(Some(owner), task, deadline),
            (Err(Errno::ERESTARTSYS), State::ForRequeue(_)) => Err(Errno::ERESTARTNOINTR),
            // The first word has surely changed, so the call would only say this if it started again.
            (Err(Errno::ERESTARTSYS), _) => Err(Errno::EAGAIN),
            (result, _) => result.map(drop),
        }
    }

    /// Moves the first waiter, and `more` others, to `lock`. Returns how many that was.
    pub fn requeue_to_lock(self, lock: Futex, more: u32, expected: u32) -> Result<u32> {
        let (mut waiters, mut moved) = (waiters::lock(), 0);
        if self.word.address() == lock.word.address() || more > i32::MAX as u32 {
            return Err(Errno::EINVAL);
        }
        if self.word.read()? != expected {
            return Err(Errno::EAGAIN);
        }
        for index in 0..waiters.len() {
            let waiter = &waiters[index];
            let State::ForRequeue(its_lock) = waiter.state else { continue };
            if moved > more || !waiter.waits_on(self) {
                continue;
            }
            if !waiter.names(its_lock, lock) {
                return Err(Errno::EINVAL);
            }
            let id = waiter.thread.id();
            let owner = lock.take_for(&mut waiters, id, None)?;
            let waiter = &mut waiters[index];
            match owner {
                None => waiter.wake_as(State::Served),
                Some(owner) if !is_alive(owner) => return Err(Errno::ESRCH),
                Some(owner) => (waiter.futex, waiter.state) = (its_lock, State::ForOwner(owner)),
            }
            moved += 1;
        }
        Ok(moved)
    }
}

fn is_alive(id: u32) -> bool {
    table::lock().thread(id).is_ok_and(|thread| thread.has_resources())
}

/// Whether one thread waits for the other, through however many owners.
fn waits_for(waiters: &Waiters, one: u32, other: u32) -> bool {
    let holds_up =
        |&id: &u32| match waiters.iter().find(|it| it.is_near() && it.thread.id() == id)?.state {
            State::ForOwner(owner) => Some(owner),
            _ => None,
        };
    core::iter::successors(Some(one), holds_up).take(waiters.len() + 1).any(|id| id == other)
}

/// For a thread that has left its program. Those who wait for it take its locks for themselves.
#[inline]
pub fn abandon_locks(id: u32) {
    let Some(mut waiters) = waiters::lock_if_in_use() else { return };
    let is_held_up = |it: &&mut Waiter| {
        it.is_near() && matches!(it.state, State::ForOwner(owner) if owner == id)
    };
    waiters.iter_mut().filter(is_held_up).for_each(|waiter| waiter.wake_as(State::Abandoned(id)));
}
