//! Scheduling policies. See sched(7) and sched_setattr(2).

use alloc::sync::Arc;
use core::ops::RangeInclusive;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_base::clock::Timespec;
use bulkhead_base::{Errno, Result, UserAddress, UserPointer};
use linux_raw_sys::general::*;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::priorities::clamp_nice;
use crate::{Task, Thread, table};

/// How often the kernel chooses among the threads that want a CPU.
const TIME_SLICE: u64 = 2_000_000;
const FIRST_ATTRIBUTES_SIZE: u32 = 48;

/// A `struct sched_attr`.
#[repr(C)]
#[derive(Default, FromBytes, IntoBytes, Immutable)]
struct Attributes {
    size: u32,
    policy: u32,
    flags: u64,
    nice: i32,
    priority: u32,
    runtime_deadline_and_period: [u64; 3],
    utilisation: [u32; 2],
}

impl Attributes {
    fn of(thread: &Thread) -> Self {
        let (settings, nice) = (thread.settings(), thread.nice.load(Relaxed));
        let flags = if settings.resets_on_fork { SCHED_FLAG_RESET_ON_FORK } else { 0 };
        Attributes { policy: settings.policy, flags: flags.into(), nice, ..Self::default() }
    }

    fn has(&self, flag: u32) -> bool {
        self.flags & u64::from(flag) != 0
    }

    fn apply(&self, task: &Task, thread: &Thread) -> Result<()> {
        if !priorities(self.policy)?.contains(&self.priority) {
            return Err(Errno::EINVAL);
        }
        task.check_manages(thread)?;
        let old = Self::of(thread);
        let nice = if self.policy == SCHED_IDLE { old.nice } else { clamp_nice(self.nice) };
        let gains = nice < old.nice || (old.policy == SCHED_IDLE && self.policy != SCHED_IDLE);
        let resets_on_fork = self.has(SCHED_FLAG_RESET_ON_FORK);
        // Real time takes a capability that no compartment has, or a limit that none can raise.
        if matches!(self.policy, SCHED_FIFO | SCHED_RR | SCHED_DEADLINE)
            || (gains && !task.may_grant(thread, nice))
            || (old.has(SCHED_FLAG_RESET_ON_FORK) && !resets_on_fork)
        {
            return Err(Errno::EPERM);
        }
        let mut settings = thread.settings.lock();
        (settings.policy, settings.resets_on_fork) = (self.policy, resets_on_fork);
        thread.nice.store(nice, Relaxed);
        Ok(())
    }
}

fn priorities(policy: u32) -> Result<RangeInclusive<u32>> {
    match policy {
        SCHED_FIFO | SCHED_RR => Ok(1..=99),
        SCHED_NORMAL | SCHED_BATCH | SCHED_IDLE | SCHED_DEADLINE => Ok(0..=0),
        _ => Err(Errno::EINVAL),
    }
}

fn target(task: &Task, id: i32) -> Result<Arc<Thread>> {
    table::thread_or_own(id.try_into().map_err(|_| Errno::EINVAL)?, &task.thread)
}

pub fn sched_get_priority_min(_: &Task, policy: u32) -> Result<u32> {
    Ok(*priorities(policy)?.start())
}

pub fn sched_get_priority_max(_: &Task, policy: u32) -> Result<u32> {
    Ok(*priorities(policy)?.end())
}

pub fn sched_rr_get_interval(task: &Task, id: i32, interval: UserPointer<Timespec>) -> Result<()> {
    target(task, id)?;
    interval.write(&Timespec::from_nanoseconds(TIME_SLICE))
}

pub fn sched_getscheduler(task: &Task, id: i32) -> Result<u32> {
    let settings = target(task, id)?.settings();
    Ok(settings.policy | if settings.resets_on_fork { SCHED_RESET_ON_FORK } else { 0 })
}

pub fn sched_getparam(task: &Task, id: i32, priority: UserPointer<u32>) -> Result<()> {
    let priority = priority.optional().ok_or(Errno::EINVAL)?;
    target(task, id)?;
    priority.write(&0)
}

pub fn sched_setscheduler(
    task: &Task,
    id: i32,
    policy: u32,
    priority: UserPointer<u32>,
) -> Result<()> {
    let (priority, thread) = (priority.read_optional()?.ok_or(Errno::EINVAL)?, target(task, id)?);
    let flags = if policy & SCHED_RESET_ON_FORK != 0 { SCHED_FLAG_RESET_ON_FORK } else { 0 };
    match policy & !SCHED_RESET_ON_FORK {
        // It has parameters that this call cannot pass.
        SCHED_DEADLINE => Err(Errno::EINVAL),
        policy => Attributes { policy, priority, flags: flags.into(), ..Attributes::of(&thread) }
            .apply(task, &thread),
    }
}

pub fn sched_setparam(task: &Task, id: i32, priority: UserPointer<u32>) -> Result<()> {
    let (priority, thread) = (priority.read_optional()?.ok_or(Errno::EINVAL)?, target(task, id)?);
    Attributes { priority, ..Attributes::of(&thread) }.apply(task, &thread)
}

pub fn sched_getattr(
    task: &Task,
    id: i32,
    result: UserAddress,
    room: u32,
    flags: u32,
) -> Result<()> {
    if result.is_null() || flags != 0 || !(FIRST_ATTRIBUTES_SIZE..=PAGE_SIZE as u32).contains(&room)
    {
        return Err(Errno::EINVAL);
    }
    let size = room.min(size_of::<Attributes>() as u32);
    let attributes = Attributes { size, ..Attributes::of(&*target(task, id)?) };
    result.slice(size as usize)?.write(attributes.as_bytes()).map(drop)
}

pub fn sched_setattr(task: &Task, id: i32, given: UserAddress, flags: u32) -> Result<()> {
    if given.is_null() || flags != 0 {
        return Err(Errno::EINVAL);
    }
    let mut new = read_attributes(given)?;
    let thread = target(task, id)?;
    let old = Attributes::of(&thread);
    if new.flags & !u64::from(SCHED_FLAG_ALL) != 0 {
        return Err(Errno::EINVAL);
    }
    if new.has(SCHED_FLAG_UTIL_CLAMP) {
        return Err(Errno::EOPNOTSUPP);
    }
    if new.has(SCHED_FLAG_KEEP_PARAMS) {
        (new.nice, new.priority) = (old.nice, old.priority);
    }
    if new.has(SCHED_FLAG_KEEP_POLICY) {
        (new.policy, new.flags) = (old.policy, old.flags);
    }
    new.apply(task, &thread)
}

/// A size that will not do is replaced by one that would.
fn read_attributes(given: UserAddress) -> Result<Attributes> {
    let attributes = match given.cast::<u32>().read()? {
        0 => given.read_extensible(FIRST_ATTRIBUTES_SIZE as usize),
        1..FIRST_ATTRIBUTES_SIZE => Err(Errno::E2BIG),
        size => given.read_extensible(size as usize),
    };
    if matches!(attributes, Err(Errno::E2BIG)) {
        given.cast().write(&(size_of::<Attributes>() as u32))?;
    }
    attributes
}
