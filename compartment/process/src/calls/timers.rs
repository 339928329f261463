//! A process's interval timers. See setitimer(2).

use alloc::sync::Arc;

use bulkhead_base::clock::{SECOND, Timeval};
use bulkhead_base::timer::{Setting, Timer};
use bulkhead_base::{Errno, Form, Result, UserPointer, argument, names};
use linux_raw_sys::general::{
    ITIMER_PROF, ITIMER_REAL, ITIMER_VIRTUAL, SIGALRM, SIGPROF, SIGVTALRM,
};

use super::clocks::Clock;
use crate::timers::Effect;
use crate::{Signal, Task};

/// A `struct itimerval`: the interval, and what is left to go.
type Schedule = [Timeval; 2];

#[derive(Clone, Copy)]
pub struct Which(u32);

argument!(Which, Form::Choice(names![ITIMER_REAL, ITIMER_VIRTUAL, ITIMER_PROF]), |value| Which(
    value as u32
));

// GAP: `ITIMER_VIRTUAL` counts system time too.
fn timer(task: &Task, which: Which) -> Result<Arc<Timer>> {
    let process = Arc::downgrade(task.process());
    let (clock, signal) = match which.0 {
        ITIMER_REAL => (Clock::Monotonic, SIGALRM),
        ITIMER_VIRTUAL => (Clock::Process(process), SIGVTALRM),
        ITIMER_PROF => (Clock::Process(process), SIGPROF),
        _ => return Err(Errno::EINVAL),
    };
    let make = || task.process().new_timer(clock, Effect::Signal(Signal(signal)));
    Ok(task.process().timers.lock().interval[which.0 as usize].get_or_insert_with(make).clone())
}

fn start(timer: &Arc<Timer>, delay: u64, interval: u64) -> Setting {
    timer.set(if delay == 0 {
        Setting::default()
    } else {
        Setting { due: Some(timer.now().saturating_add(delay)), interval }
    })
}

fn schedule(timer: &Timer, setting: Setting) -> Schedule {
    // Rounded up, since zero means off.
    [setting.interval, timer.remaining(setting).saturating_add(999)].map(Timeval::from_nanoseconds)
}

pub fn getitimer(task: &Task, which: Which, current: UserPointer<Schedule>) -> Result<()> {
    let timer = timer(task, which)?;
    current.write(&schedule(&timer, timer.setting()))
}

pub fn setitimer(
    task: &Task,
    which: Which,
    new: UserPointer<Schedule>,
    old: UserPointer<Schedule>,
) -> Result<()> {
    let [interval, delay] = new.read_optional()?.unwrap_or_default().map(Timeval::nanoseconds);
    let timer = timer(task, which)?;
    let previous = schedule(&timer, start(&timer, delay?, interval?));
    task.persist(|| old.write_optional(&previous))
}

pub fn alarm(task: &Task, seconds: u32) -> Result<u64> {
    let timer = timer(task, Which(ITIMER_REAL))?;
    let left = timer.remaining(start(&timer, u64::from(seconds) * SECOND, 0));
    Ok((left.saturating_add(SECOND / 2) / SECOND).max((left > 0).into()))
}
