//! What a thread may ask of the scheduler.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::platform::PLATFORM;
use bulkhead_base::{Errno, Result, UserPointer};
use bulkhead_task::thread;
use linux_raw_sys::general::{CAP_SYS_NICE, PRIO_PGRP, PRIO_PROCESS, PRIO_USER, SCHED_NORMAL};

use super::groups::getpgrp;
use crate::{Resource, Task, Thread, table};

/// `getpriority` and `RLIMIT_NICE` count down from here, so that they need no negative number.
const NICE_BIAS: i32 = 20;

pub fn sched_yield(_: &Task) -> Result<()> {
    thread::yield_now();
    Ok(())
}

pub fn getcpu(_: &Task, cpu: UserPointer<u32>, node: UserPointer<u32>) -> Result<()> {
    cpu.write_optional(&thread::current_cpu())?;
    node.write_optional(&0)
}

pub fn sched_getaffinity(task: &Task, id: u32, size: u32, mask: UserPointer<u64>) -> Result<usize> {
    if size == 0 || !size.is_multiple_of(8) {
        return Err(Errno::EINVAL);
    }
    table::thread_or_own(id, &task.thread)?;
    mask.write(&PLATFORM.cpu_set).map(|()| size_of::<u64>())
}

pub fn sched_getscheduler(task: &Task, id: i32) -> Result<u32> {
    table::thread_or_own(id.try_into().map_err(|_| Errno::EINVAL)?, &task.thread)
        .map(|_| SCHED_NORMAL)
}

pub fn sched_getparam(task: &Task, id: i32, priority: UserPointer<u32>) -> Result<()> {
    let priority = priority.optional().ok_or(Errno::EINVAL)?;
    sched_getscheduler(task, id)?;
    priority.write(&0)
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

// GAP: a nice value is kept and inherited, but the scheduler does not weigh it.
pub fn setpriority(task: &Task, kind: u32, id: u32, nice: i32) -> Result<()> {
    let (nice, own) = (nice.clamp(-NICE_BIAS, NICE_BIAS - 1), task.credentials());
    let set = |thread: &Arc<Thread>| {
        let (user, allowed) =
            (thread.credentials().user, thread.process.limits.get(Resource::NICE).soft);
        if !own.is_capable(CAP_SYS_NICE) {
            if ![user.real, user.effective].contains(&own.user.effective) {
                return Err(Errno::EPERM);
            }
            if nice < thread.nice.load(Relaxed) && (NICE_BIAS - nice) as u64 > allowed {
                return Err(Errno::EACCES);
            }
        }
        thread.nice.store(nice, Relaxed);
        Ok(())
    };
    // A refusal does not stop the rest.
    chosen_threads(task, kind, id)?.iter().map(set).fold(Ok(()), Result::and)
}
