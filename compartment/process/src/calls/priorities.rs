//! Nice values and I/O priorities. See getpriority(2) and ioprio_set(2).

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Result};
use linux_raw_sys::general::{CAP_SYS_NICE, PRIO_PGRP, PRIO_PROCESS, PRIO_USER};

use super::groups::getpgrp;
use crate::{Resource, Task, Thread, table};

/// `getpriority` and `RLIMIT_NICE` count down from here, so that they need no negative number.
const NICE_BIAS: i32 = 20;

/// An I/O priority is a class above a level.
const CLASS_SHIFT: u16 = 13;
const LEVELS: u16 = 8;
const NO_CLASS: u16 = 0;
const REAL_TIME: u16 = 1;
const BEST_EFFORT: u16 = 2;
const IDLE: u16 = 3;

pub(super) fn clamp_nice(nice: i32) -> i32 {
    nice.clamp(-NICE_BIAS, NICE_BIAS - 1)
}

impl Task {
    /// Whether it may change how that thread is scheduled.
    pub(super) fn check_manages(&self, thread: &Thread) -> Result<()> {
        let (own, theirs) = (self.credentials(), thread.credentials());
        let is_owner = [theirs.user.real, theirs.user.effective].contains(&own.user.effective);
        let has_no_less = theirs.capabilities.permitted & !own.capabilities.permitted == 0;
        if (is_owner && has_no_less) || own.is_capable(CAP_SYS_NICE) {
            Ok(())
        } else {
            Err(Errno::EPERM)
        }
    }

    /// Whether it may give that thread so high a priority.
    pub(super) fn may_grant(&self, thread: &Thread, nice: i32) -> bool {
        (NICE_BIAS - nice) as u64 <= thread.process.limits.get(Resource::NICE).soft
            || self.credentials().is_capable(CAP_SYS_NICE)
    }
}

/// Fails if there are none.
fn chosen_threads(task: &Task, kind: u32, id: u32) -> Result<Vec<Arc<Thread>>> {
    let id = match (kind, id) {
        (PRIO_PROCESS, _) => return Ok([table::thread_or_own(id, &task.thread)?].into()),
        (PRIO_PGRP, 0) => getpgrp(task)?,
        (PRIO_USER, 0) => task.credentials().user.real,
        (PRIO_PGRP | PRIO_USER, _) => id,
        _ => return Err(Errno::EINVAL),
    };
    let table = table::lock();
    let is_chosen = |thread: &&Arc<Thread>| match kind {
        PRIO_PGRP => table.member(thread.process.id).is_ok_and(|member| member.group == id),
        _ => thread.credentials().user.real == id,
    };
    let threads: Vec<_> = table.threads.values().filter(is_chosen).cloned().collect();
    if threads.is_empty() { Err(Errno::ESRCH) } else { Ok(threads) }
}

pub fn getpriority(task: &Task, kind: u32, id: u32) -> Result<u32> {
    Ok(chosen_threads(task, kind, id)?
        .iter()
        .fold(0, |best, thread| best.max(NICE_BIAS - thread.nice.load(Relaxed))) as u32)
}

pub fn setpriority(task: &Task, kind: u32, id: u32, nice: i32) -> Result<()> {
    let nice = clamp_nice(nice);
    let set = |thread: &Arc<Thread>| {
        task.check_manages(thread)?;
        if nice < thread.nice.load(Relaxed) && !task.may_grant(thread, nice) {
            return Err(Errno::EACCES);
        }
        thread.nice.store(nice, Relaxed);
        Ok(())
    };
    // A refusal does not stop the rest.
    chosen_threads(task, kind, id)?.iter().map(set).fold(Ok(()), Result::and)
}

/// These calls number the same three kinds from one.
fn chosen_for_io(task: &Task, kind: u32, id: u32) -> Result<Vec<Arc<Thread>>> {
    chosen_threads(task, kind.wrapping_sub(1), id)
}

pub fn ioprio_get(task: &Task, kind: u32, id: u32) -> Result<u32> {
    let priority = |thread: &Arc<Thread>| match thread.settings().io_priority {
        // Among several, one that has not chosen goes by its nice value.
        0 if kind != PRIO_PROCESS + 1 => {
            BEST_EFFORT << CLASS_SHIFT | ((thread.nice.load(Relaxed) + NICE_BIAS) / 5) as u16
        }
        chosen => chosen,
    };
    Ok(chosen_for_io(task, kind, id)?.iter().map(priority).min().unwrap_or(0).into())
}

pub fn ioprio_set(task: &Task, kind: u32, id: u32, priority: u32) -> Result<()> {
    let priority = priority as u16;
    match (priority >> CLASS_SHIFT, priority % (1 << CLASS_SHIFT)) {
        (REAL_TIME, _) if !task.credentials().is_capable(CAP_SYS_NICE) => return Err(Errno::EPERM),
        (REAL_TIME | BEST_EFFORT, ..LEVELS) | (IDLE, _) | (NO_CLASS, 0) => {}
        _ => return Err(Errno::EINVAL),
    }
    chosen_for_io(task, kind, id)?.iter().try_for_each(|thread| {
        task.check_manages(thread).map(|()| thread.settings.lock().io_priority = priority)
    })
}
