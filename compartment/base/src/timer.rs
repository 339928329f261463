//! Timers. The compartment's event thread runs those that are due.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::sync::{Arc, Weak};

use crate::clock::{Timespec, monotonic};
use crate::{Deadline, Mutex, Result, platform};

/// A shorter interval is counted in full, but acted on only this often.
const SHORTEST_DELAY: u64 = 50_000;

pub trait Alarm: Send + Sync {
    /// The clock that the timer's setting is on.
    fn now(&self) -> u64 {
        monotonic()
    }

    /// How long to leave the clock alone when it has `remaining` to go.
    fn delay(&self, remaining: u64) -> u64 {
        remaining
    }

    /// `count` is more than one if whole intervals were missed. The timer is locked meanwhile, so
    /// that it never rings after it has been turned off.
    fn ring(&self, count: u64);
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Setting {
    /// `None` while the timer is off.
    pub due: Option<u64>,
    pub interval: u64,
}

/// A `struct itimerspec`: the interval, and what is left to go.
pub type Schedule = [Timespec; 2];

/// Dropping it turns it off.
pub struct Timer {
    alarm: Box<dyn Alarm>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    setting: Setting,
    queued_for: Option<Deadline>,
}

/// Timers with one deadline are told apart by their addresses. Locked after a timer's state.
static QUEUE: Mutex<BTreeMap<(Deadline, usize), Weak<Timer>>> = Mutex::new(BTreeMap::new());

impl Timer {
    pub fn new(alarm: impl Alarm + 'static) -> Arc<Self> {
        Arc::new(Timer { alarm: Box::new(alarm), state: Mutex::default() })
    }

    pub fn now(&self) -> u64 {
        self.alarm.now()
    }

    pub fn setting(&self) -> Setting {
        self.state.lock().setting
    }

    /// What is left to go. It is zero only for a timer that is off.
    pub fn remaining(&self, setting: Setting) -> u64 {
        setting.due.map_or(0, |due| due.saturating_sub(self.now()).max(1))
    }

    pub fn schedule(&self, setting: Setting) -> Schedule {
        [setting.interval, self.remaining(setting)].map(Timespec::from_nanoseconds)
    }

    /// The setting that a program asks for.
    pub fn setting_for(&self, schedule: Schedule, is_absolute: bool) -> Result<Setting> {
        let (interval, value) = (schedule[0].nanoseconds()?, schedule[1].nanoseconds()?);
        let start = if is_absolute { 0 } else { self.now() };
        Ok(Setting { due: (value != 0).then(|| start.saturating_add(value)), interval })
    }

    /// Returns the old setting.
    pub fn set(self: &Arc<Self>, setting: Setting) -> Setting {
        let mut state = self.state.lock();
        let old = core::mem::replace(&mut state.setting, setting);
        if self.requeue(&mut state, 0) {
            platform::wake_event_thread();
        }
        old
    }

    /// Returns whether this is now the first in the queue.
    fn requeue(self: &Arc<Self>, state: &mut State, at_least: u64) -> bool {
        let delay = |due: u64| self.alarm.delay(due.saturating_sub(self.now())).max(at_least);
        let next = state.setting.due.map(|due| Deadline::after(delay(due)));
        let (mut queue, address) = (QUEUE.lock(), Arc::as_ptr(self).addr());
        if let Some(old) = core::mem::replace(&mut state.queued_for, next) {
            queue.remove(&(old, address));
        }
        next.is_some_and(|next| {
            queue.insert((next, address), Arc::downgrade(self));
            queue.keys().next() == Some(&(next, address))
        })
    }

    fn check(self: &Arc<Self>) {
        let mut state = self.state.lock();
        let Setting { due, interval } = state.setting;
        let late = due.and_then(|due| self.now().checked_sub(due));
        let count = late.map(|late| 1 + late.checked_div(interval).unwrap_or(0));
        if let (Some(due), Some(count)) = (due, count) {
            state.setting.due =
                (interval > 0).then(|| due.saturating_add(interval.saturating_mul(count)));
        }
        self.requeue(&mut state, SHORTEST_DELAY);
        count.inspect(|&count| self.alarm.ring(count));
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        if let Some(deadline) = self.state.get_mut().queued_for {
            QUEUE.lock().remove(&(deadline, (&raw const *self).addr()));
        }
    }
}

/// Runs the timers that are due, and returns when to call this again.
pub fn run_due() -> Deadline {
    let mut now = None;
    loop {
        let mut queue = QUEUE.lock();
        let Some(first) = queue.first_entry() else { return Deadline::NEVER };
        if first.key().0.0 > *now.get_or_insert_with(monotonic) {
            return first.key().0;
        }
        let timer = first.remove();
        drop(queue);
        timer.upgrade().inspect(|timer| timer.check());
    }
}

#[cfg(test)]
mod tests {
    use core::sync::atomic::{AtomicU64, Ordering::SeqCst};

    use super::*;

    #[derive(Default)]
    struct Manual {
        now: AtomicU64,
        rung: AtomicU64,
    }

    impl Alarm for Arc<Manual> {
        fn now(&self) -> u64 {
            self.now.load(SeqCst)
        }

        fn ring(&self, count: u64) {
            self.rung.fetch_add(count, SeqCst);
        }
    }

    #[test]
    fn missed_intervals_are_counted_and_a_dropped_timer_leaves_the_queue() {
        let clock = Arc::new(Manual::default());
        let timer = Timer::new(clock.clone());
        timer.set(Setting { due: Some(100), interval: 10 });
        timer.check();
        assert_eq!(clock.rung.load(SeqCst), 0);
        clock.now.store(135, SeqCst);
        timer.check();
        assert_eq!((clock.rung.load(SeqCst), timer.remaining(timer.setting())), (4, 5));
        drop(timer);
        assert_eq!(run_due(), Deadline::NEVER);
    }
}
