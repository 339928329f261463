//! Operations on semaphores, and undoing them. See semop(2).
//!
//! Whoever changes a value carries out the operations that were waiting for it. So no waiter is
//! overtaken, and none misses a value that lasts only a moment.

use alloc::collections::BTreeSet;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::clock::Timespec;
use bulkhead_base::{Deadline, Errno, Mutex, Result, Sleeper, UserAddress, UserPointer, Wake};
use bulkhead_process::{EXIT_HOOK, Task};
use zerocopy::{FromBytes, IntoBytes};

use super::permissions::{READ, WRITE};
use super::registry::Object;
use super::semaphores::{HIGHEST_VALUE, MOST_OPERATIONS, SETS, Set};
use super::{IPC_NOWAIT, now};
use crate::{read_array, zeroed};

const SEM_UNDO: u32 = 0x1000;

/// Each process that has adjustments, with the id of a set that they are in.
static ADJUSTERS: Mutex<BTreeSet<(u32, i32)>> = Mutex::new(BTreeSet::new());

/// A `struct sembuf`.
#[repr(C)]
#[derive(Clone, Copy, FromBytes, IntoBytes)]
struct Operation {
    number: u16,
    /// Zero waits for the value to be zero.
    change: i16,
    flags: u16,
}

impl Operation {
    fn has(&self, flag: u32) -> bool {
        u32::from(self.flags) & flag != 0
    }
}

/// What a process's exit will add to each value of a set.
// GAP: they belong to a process, whether or not it was made with `CLONE_SYSVSEM`.
pub(super) struct Adjustments {
    process: u32,
    pub amounts: Vec<i16>,
}

pub(super) struct Waiter {
    operations: Vec<Operation>,
    process: u32,
    sleeper: Arc<Sleeper>,
    /// Which of the operations could not be done.
    obstacle: AtomicUsize,
    outcome: Mutex<Option<Result<()>>>,
}

/// The index of an operation that must wait, or else an error.
type Refusal = Result<usize>;

impl Set {
    /// Does all of the operations, or none.
    fn apply(
        &mut self,
        operations: &[Operation],
        process: u32,
    ) -> core::result::Result<(), Refusal> {
        let owed = self.adjustments.iter_mut().find(|owed| owed.process == process);
        let (values, amounts) =
            (&mut self.values, owed.map_or(&mut [][..], |owed| &mut owed.amounts));
        let mut step = |operation: &Operation, change: i32| {
            let number = usize::from(operation.number);
            let value = i32::from(values[number]) + change;
            if value < 0 || (change == 0 && value != 0) {
                return Err(if operation.has(IPC_NOWAIT) { Some(Errno::EAGAIN) } else { None });
            }
            if value > HIGHEST_VALUE.into() {
                return Err(Some(Errno::ERANGE));
            }
            if let Some(amount) = amounts.get_mut(number).filter(|_| operation.has(SEM_UNDO)) {
                *amount = (i32::from(*amount) - change).try_into().map_err(|_| Errno::ERANGE)?;
            }
            values[number] = value as u16;
            Ok(())
        };
        for (index, operation) in operations.iter().enumerate() {
            if let Err(errno) = step(operation, operation.change.into()) {
                for done in operations[..index].iter().rev() {
                    // It only goes back to where it has been.
                    let _ = step(done, -i32::from(done.change));
                }
                return Err(errno.map_or(Ok(index), Err));
            }
        }
        operations.iter().for_each(|done| self.last_users[usize::from(done.number)] = process);
        self.operated_at = now();
        Ok(())
    }

    /// Follows every change of a value. Those who only wait for zeroes go first, while there are any.
    pub fn serve_waiters(&mut self) {
        while !self.waiters.is_empty() && (self.serve_one(false) || self.serve_one(true)) {}
    }

    fn serve_one(&mut self, changes_values: bool) -> bool {
        for index in 0..self.waiters.len() {
            let waiter = self.waiters[index].clone();
            if alters(&waiter.operations) != changes_values {
                continue;
            }
            match self.apply(&waiter.operations, waiter.process) {
                Err(Ok(obstacle)) => waiter.obstacle.store(obstacle, Relaxed),
                outcome => {
                    self.waiters.remove(index).finish(outcome.or_else(|refusal| refusal.map(drop)));
                    return true;
                }
            }
        }
        false
    }

    pub fn count_waiters(&self, number: usize, for_zero: bool) -> u32 {
        let obstacles =
            self.waiters.iter().map(|waiter| waiter.operations[waiter.obstacle.load(Relaxed)]);
        obstacles
            .filter(|it| usize::from(it.number) == number && (it.change == 0) == for_zero)
            .count() as u32
    }

    fn prepare_to_undo(&mut self, id: i32, process: u32) -> Result<()> {
        if self.adjustments.iter().all(|owed| owed.process != process) {
            self.adjustments.try_reserve(1)?;
            self.adjustments.push(Adjustments { process, amounts: zeroed(self.values.len())? });
            let mut adjusters = ADJUSTERS.lock();
            adjusters.insert((process, id));
            if EXIT_HOOK.get().is_none() {
                EXIT_HOOK.set(undo_all);
            }
        }
        Ok(())
    }

    fn undo(&mut self, process: u32) {
        let Some(index) = self.adjustments.iter().position(|owed| owed.process == process) else {
            return;
        };
        let amounts = self.adjustments.swap_remove(index).amounts;
        for (number, amount) in amounts.into_iter().enumerate().filter(|&(_, amount)| amount != 0) {
            self.values[number] =
                self.values[number].saturating_add_signed(amount).min(HIGHEST_VALUE);
            self.last_users[number] = process;
        }
        self.operated_at = now();
        self.serve_waiters();
    }
}

impl Waiter {
    fn finish(&self, outcome: Result<()>) {
        *self.outcome.lock() = Some(outcome);
        self.sleeper.wake();
    }

    fn wait(self: &Arc<Self>, set: &Object<Set>, deadline: Deadline) -> Result<()> {
        let reason = loop {
            if let Some(outcome) = *self.outcome.lock() {
                return outcome;
            }
            match self.sleeper.sleep(deadline) {
                Ok(()) => {}
                Err(Errno::ETIMEDOUT) => break Errno::EAGAIN,
                Err(_) if deadline == Deadline::NEVER => break Errno::ERESTARTNOHAND,
                Err(_) => break Errno::EINTR,
            }
        };
        if let Ok(mut set) = set.lock() {
            set.waiters.retain(|other| !Arc::ptr_eq(other, self));
        }
        self.outcome.lock().unwrap_or(Err(reason))
    }
}

fn alters(operations: &[Operation]) -> bool {
    operations.iter().any(|operation| operation.change != 0)
}

fn undo_all(process: u32) {
    let next = || ADJUSTERS.lock().extract_if((process, 0)..=(process, i32::MAX), |_| true).next();
    for set in core::iter::from_fn(next).filter_map(|(_, id)| SETS.find(id).ok()) {
        let _ = set.lock().map(|mut set| set.undo(process));
    }
}

/// For a set that is being removed.
pub(super) fn dismiss_users(id: i32, set: &mut Set) {
    set.waiters.drain(..).for_each(|waiter| waiter.finish(Err(Errno::EIDRM)));
    set.adjustments.drain(..).for_each(|owed| _ = ADJUSTERS.lock().remove(&(owed.process, id)));
}

pub fn semop(task: &Task, id: i32, operations: UserAddress, count: u32) -> Result<()> {
    semtimedop(task, id, operations, count, UserAddress(0).cast())
}

pub fn semtimedop(
    task: &Task,
    id: i32,
    operations: UserAddress,
    count: u32,
    timeout: UserPointer<Timespec>,
) -> Result<()> {
    let timeout = timeout.read_optional()?;
    let operations: Vec<Operation> = match count as usize {
        0 => return Err(Errno::EINVAL),
        count @ ..=MOST_OPERATIONS => read_array(operations, count)?,
        _ => return Err(Errno::E2BIG),
    };
    let deadline =
        timeout.map(Timespec::nanoseconds).transpose()?.map_or(Deadline::NEVER, Deadline::after);
    let (object, process) = (SETS.find(id)?, task.process().qualified_id());
    let mut set = object.lock()?;
    if operations.iter().any(|operation| usize::from(operation.number) >= set.values.len()) {
        return Err(Errno::EFBIG);
    }
    set.permissions
        .check_access(&task.caller.credentials, if alters(&operations) { WRITE } else { READ })?;
    if operations.iter().any(|operation| operation.has(SEM_UNDO)) {
        set.prepare_to_undo(id, process)?;
    }
    let Err(refusal) = set.apply(&operations, process) else {
        set.serve_waiters();
        return Ok(());
    };
    let (obstacle, sleeper) = (refusal?.into(), task.caller.sleeper.clone());
    let waiter =
        Arc::new(Waiter { operations, process, sleeper, obstacle, outcome: Mutex::new(None) });
    set.waiters.try_reserve(1)?;
    set.waiters.push(waiter.clone());
    drop(set);
    waiter.wait(&object, deadline)
}
