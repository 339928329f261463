//! A process's numbered timers. See timer_create(2).

use alloc::sync::Arc;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::timer::{Schedule, Setting};
use bulkhead_base::{Errno, Result, UserPointer};
use linux_raw_sys::general::*;
use zerocopy::FromBytes;

use super::clocks::ClockId;
use crate::signal::{Info, Overruns};
use crate::timers::{Effect, PosixTimer};
use crate::{Resource, Signal, Task, table};

/// A `struct sigevent`.
#[repr(C)]
#[derive(FromBytes)]
pub struct SignalEvent {
    value: u64,
    signal: u32,
    kind: u32,
    thread: u32,
    rest: [u32; 11],
}

impl SignalEvent {
    fn default_for(id: u32) -> Self {
        Self { value: id.into(), signal: SIGALRM, kind: SIGEV_SIGNAL, thread: 0, rest: [0; 11] }
    }

    fn effect(&self, task: &Task, id: u32, overruns: &Arc<Overruns>) -> Result<Effect> {
        let thread = match self.kind {
            SIGEV_NONE => return Ok(Effect::Nothing),
            // Starting a thread is the C library's job.
            SIGEV_SIGNAL | SIGEV_THREAD => None,
            SIGEV_THREAD_ID => match table::lock().thread(self.thread) {
                Ok(thread) if thread.process.id == task.process().id => {
                    Some(Arc::downgrade(thread))
                }
                _ => return Err(Errno::EINVAL),
            },
            _ => return Err(Errno::EINVAL),
        };
        let info =
            Info::new(Signal(self.signal).checked()?, SI_TIMER, [id.into(), self.value, 0, 0]);
        Ok(Effect::Queue(info, overruns.clone(), thread))
    }
}

/// Each timer can have a signal pending, so they count against that limit.
fn new_id(task: &Task) -> Result<u32> {
    let (process, mut timers) = (task.process(), task.process().timers.lock());
    if timers.posix.len() as u64 >= process.limits.get(Resource::PENDING_SIGNALS).soft {
        return Err(Errno::EAGAIN);
    }
    loop {
        let id = timers.next_id;
        timers.next_id = (id + 1) & i32::MAX as u32;
        if !timers.posix.contains_key(&id) {
            return Ok(id);
        }
    }
}

fn find(task: &Task, id: u32) -> Result<PosixTimer> {
    task.process().timers.lock().posix.get(&id).cloned().ok_or(Errno::EINVAL)
}

pub fn timer_create(
    task: &Task,
    clock: ClockId,
    event: UserPointer<SignalEvent>,
    result: UserPointer<u32>,
) -> Result<()> {
    let (event, clock) = (event.read_optional()?, clock.resolve_for_timer(task)?);
    let (id, overruns) = (new_id(task)?, Arc::default());
    let effect = event.unwrap_or(SignalEvent::default_for(id)).effect(task, id, &overruns)?;
    result.write(&id)?;
    let timer = task.process().new_timer(clock, effect);
    task.process().timers.lock().posix.insert(id, PosixTimer { timer, overruns });
    Ok(())
}

pub fn timer_settime(
    task: &Task,
    id: u32,
    flags: u32,
    new: UserPointer<Schedule>,
    old: UserPointer<Schedule>,
) -> Result<()> {
    let new = new.read_optional()?.ok_or(Errno::EINVAL)?;
    let PosixTimer { timer, overruns } = find(task, id)?;
    let new = timer.setting_for(new, flags & TIMER_ABSTIME != 0)?;
    let previous = timer.schedule(timer.set(Setting::default()));
    overruns.expiries.store(0, Relaxed);
    overruns.last.store(0, Relaxed);
    if new.due.is_some() {
        timer.set(new);
    }
    task.persist(|| old.write_optional(&previous))
}

pub fn timer_gettime(task: &Task, id: u32, current: UserPointer<Schedule>) -> Result<()> {
    let timer = find(task, id)?.timer;
    current.write(&timer.schedule(timer.setting()))
}

pub fn timer_getoverrun(task: &Task, id: u32) -> Result<u32> {
    Ok(find(task, id)?.overruns.last.load(Relaxed))
}

pub fn timer_delete(task: &Task, id: u32) -> Result<()> {
    let timer = task.process().timers.lock().posix.remove(&id).ok_or(Errno::EINVAL)?;
    task.process().delete_timer(timer);
    Ok(())
}
