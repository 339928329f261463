//! Sleeping for a time. See clock_nanosleep(2).

use bulkhead_base::clock::{Timespec, realtime};
use bulkhead_base::{Deadline, Errno, Result, UserPointer};
use linux_raw_sys::general::*;

use super::clocks::{Clock, ClockId};
use crate::Task;

pub(super) fn deadline_at_realtime(time: u64) -> Deadline {
    Deadline::after(time.saturating_sub(realtime()))
}

pub fn nanosleep(
    task: &Task,
    time: UserPointer<Timespec>,
    remaining: UserPointer<Timespec>,
) -> Result<()> {
    clock_nanosleep(task, ClockId(CLOCK_MONOTONIC as i32), 0, time, remaining)
}

pub fn clock_nanosleep(
    task: &Task,
    id: ClockId,
    flags: u32,
    time: UserPointer<Timespec>,
    remaining: UserPointer<Timespec>,
) -> Result<()> {
    let (resumed, is_absolute) = (task.thread.sleeper.take_deadline(), flags & TIMER_ABSTIME != 0);
    let clock = match id.resolve_for_timer(task)? {
        _ if id.0 as u32 == CLOCK_THREAD_CPUTIME_ID => return Err(Errno::EOPNOTSUPP),
        Clock::Thread(thread) if thread.as_ptr() == &raw const *task.thread => {
            return Err(Errno::EINVAL);
        }
        Clock::Realtime if !is_absolute => Clock::Monotonic,
        clock => clock,
    };
    let time = time.read()?.nanoseconds()?;
    // On the chosen clock, which need not be the monotonic one.
    let end = resumed.map_or_else(
        || if is_absolute { time } else { clock.now().saturating_add(time) },
        |deadline| deadline.0,
    );
    while let left @ 1.. = end.saturating_sub(clock.now()) {
        if task.thread.sleeper.sleep(Deadline::after(clock.delay(left))) == Err(Errno::ERESTARTSYS)
        {
            if is_absolute {
                return Err(Errno::ERESTARTNOHAND);
            }
            let left = Timespec::from_nanoseconds(end.saturating_sub(clock.now()));
            task.persist(|| remaining.write_optional(&left))?;
            return Err(task.thread.sleeper.keep_deadline(Deadline(end)));
        }
    }
    Ok(())
}
