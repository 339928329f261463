//! The timers that send a process signals. Each is made when it is first used.

use alloc::collections::BTreeMap;
use alloc::sync::{Arc, Weak};
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::clock::SECOND;
use bulkhead_base::timer::{Alarm, Setting, Timer};
use linux_raw_sys::general::SIGXCPU;

use crate::calls::Clock;
use crate::life::Status;
use crate::signal::{Info, Overruns};
use crate::{Process, Resource, Signal, Thread};

#[derive(Default)]
pub struct Timers {
    /// By `ITIMER_` number.
    pub interval: [Option<Arc<Timer>>; 3],
    pub posix: BTreeMap<u32, PosixTimer>,
    pub next_id: u32,
    cpu_limit: Option<Arc<Timer>>,
}

#[derive(Clone)]
pub struct PosixTimer {
    pub timer: Arc<Timer>,
    pub overruns: Arc<Overruns>,
}

/// What a timer does when it expires.
pub enum Effect {
    Nothing,
    Signal(Signal),
    /// For one thread, or for any.
    Queue(Info, Arc<Overruns>, Option<Weak<Thread>>),
    EnforceCpuLimit,
}

struct Expiry {
    clock: Clock,
    process: Weak<Process>,
    effect: Effect,
}

impl Alarm for Expiry {
    fn now(&self) -> u64 {
        self.clock.now()
    }

    fn delay(&self, remaining: u64) -> u64 {
        self.clock.delay(remaining)
    }

    fn ring(&self, count: u64) {
        let Some(process) = self.process.upgrade() else { return };
        // A signal is refused only for want of memory. A later expiry then counts this one too.
        let _ = match &self.effect {
            Effect::Nothing => return,
            Effect::Signal(signal) => process.post(None, Info::from_kernel(*signal)),
            Effect::Queue(info, overruns, thread) => {
                let thread = match thread.as_ref().map(Weak::upgrade) {
                    Some(None) => return,
                    thread => thread.flatten(),
                };
                overruns.expiries.fetch_add(count, Relaxed);
                process.post_from(Some(overruns), thread.as_deref(), *info)
            }
            Effect::EnforceCpuLimit => return process.enforce_cpu_limit(),
        };
    }
}

impl Process {
    pub(crate) fn new_timer(self: &Arc<Self>, clock: Clock, effect: Effect) -> Arc<Timer> {
        Timer::new(Expiry { clock, process: Arc::downgrade(self), effect })
    }

    pub(crate) fn delete_timer(&self, PosixTimer { timer, overruns }: PosixTimer) {
        timer.set(Setting::default());
        self.pending.withdraw(&overruns);
        self.state.lock().threads.iter().for_each(|thread| thread.pending.withdraw(&overruns));
    }

    /// A new program keeps the other kinds.
    pub(crate) fn delete_posix_timers(&self) {
        let timers = core::mem::take(&mut self.timers.lock().posix);
        timers.into_values().for_each(|timer| self.delete_timer(timer));
    }

    /// Follows a change to `RLIMIT_CPU`, and the start of a process that has inherited one.
    pub(crate) fn watch_cpu_limit(self: &Arc<Self>) {
        let due = self.limits.get(Resource::CPU_TIME).soft.checked_mul(SECOND);
        let timer = due.map(|due| {
            let clock = Clock::Process(Arc::downgrade(self));
            let timer = self.new_timer(clock, Effect::EnforceCpuLimit);
            timer.set(Setting { due: Some(due), interval: SECOND });
            timer
        });
        self.timers.lock().cpu_limit = timer;
    }

    /// As on Linux, each warning puts the soft limit off by a second.
    fn enforce_cpu_limit(&self) {
        let (seconds, mut state) = (self.cpu_time() / SECOND, self.state.lock());
        let mut limit = self.limits.get(Resource::CPU_TIME);
        if seconds >= limit.hard {
            self.end_locked(&mut state, Status::Killed(Signal::KILL));
        } else if seconds >= limit.soft {
            limit.soft = seconds + 1;
            // Neither can fail: the limit stays within the hard one, and the signal is a plain one.
            let _ = self.limits.set(Resource::CPU_TIME, limit, false);
            drop(state);
            let _ = self.post(None, Info::from_kernel(Signal(SIGXCPU)));
        }
    }
}
