//! Sleeping threads' deadlines, and the CPU's one hardware timer.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bulkhead_kernel_abi::call::NEVER;

use crate::arch::{self, Lock, PerCpu};
use crate::in_batches;
use crate::objects::{Slot, Thread, Waiters};
use crate::pages::Ref;

static TIMERS: PerCpu<Lock<Waiters>> = arch::per_cpu!(Lock::new(Waiters::EMPTY));
static ALARMS: PerCpu<AtomicU64> = arch::per_cpu!(AtomicU64::new(NEVER));

/// Makes sure of an interrupt by `deadline`. Setting the timer is slow in a virtual machine, so it
/// is never put back: an alarm that is no longer needed just goes off.
#[inline]
pub(super) fn alarm_by(deadline: u64) {
    let alarm = ALARMS.mine();
    if deadline < alarm.load(Relaxed) {
        alarm.store(deadline, Relaxed);
        arch::set_timer(deadline.saturating_sub(arch::now()));
    }
}

pub fn add_timer(thread: &Ref<Thread>, deadline: u64) {
    TIMERS.mine().lock().enter(thread, Slot::Timer, (deadline, 0), !0);
    alarm_by(deadline);
}

pub fn cancel_timer(thread: &Thread, cpu: usize) {
    TIMERS.of(cpu).lock().leave(thread, Slot::Timer);
}

/// For when the alarm has gone off.
pub(super) fn expire() {
    ALARMS.mine().store(NEVER, Relaxed);
    let (mut timers, now) = (TIMERS.mine().lock(), arch::now());
    // Whatever a batch leaves is overdue, and sets the alarm off again at once.
    let _ = in_batches(|| {
        let due = timers.first_place().filter(|&(deadline, _)| deadline <= now);
        let thread = due.and_then(|place| timers.take(Slot::Timer, place));
        Ok(thread.map(|thread| thread.wake(false)).is_some())
    });
    timers.first_place().inspect(|&(deadline, _)| alarm_by(deadline));
}
