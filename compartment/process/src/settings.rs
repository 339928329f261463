//! What a thread has chosen for itself, and passes on to those that it starts.

use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::platform::PLATFORM;
use bulkhead_base::{Errno, Result};
use bulkhead_memory::Policy;
use linux_raw_sys::general::SCHED_NORMAL;
use linux_raw_sys::prctl::PR_MCE_KILL_DEFAULT;

use crate::Thread;

/// Linux's, in nanoseconds.
const TIMER_SLACK: u64 = 50_000;

// GAP: policies and priorities are kept and inherited, but no scheduler weighs them.
#[derive(Clone, Copy)]
pub struct Settings {
    /// Those that it may run on.
    pub cpus: u64,
    pub policy: u32,
    pub(crate) resets_on_fork: bool,
    pub(crate) io_priority: u16,
    /// How late a timer may be. None is made late on purpose.
    pub timer_slack: u64,
    pub(crate) default_timer_slack: u64,
    /// See personality(2).
    pub persona: u32,
    /// There are no huge pages in any case, and no machine checks.
    pub(crate) refuses_huge_pages: bool,
    pub(crate) machine_check_policy: u32,
    pub(crate) memory_policy: Policy,
    /// Linux's `oom_score_adj`. All of a process's threads have the same.
    pub expendability: i16,
}

impl Settings {
    /// `ADDR_NO_RANDOMIZE`.
    pub(crate) const FIXED_ADDRESSES: u32 = 0x004_0000;
    /// That, `MMAP_PAGE_ZERO`, `ADDR_COMPAT_LAYOUT` and `READ_IMPLIES_EXEC`.
    pub(crate) const UNFIT_FOR_PRIVILEGE: u32 = 0x074_0000;

    pub(crate) fn initial() -> Self {
        Settings {
            cpus: PLATFORM.cpu_set,
            policy: SCHED_NORMAL,
            resets_on_fork: false,
            io_priority: 0,
            timer_slack: TIMER_SLACK,
            default_timer_slack: TIMER_SLACK,
            persona: 0,
            refuses_huge_pages: false,
            machine_check_policy: PR_MCE_KILL_DEFAULT,
            memory_policy: Policy::default(),
            expendability: 0,
        }
    }
}

impl Thread {
    pub fn settings(&self) -> Settings {
        *self.settings.lock()
    }

    /// The settings and the nice value of a thread that this one starts.
    pub(crate) fn bequest(&self) -> (Settings, i32) {
        let (own, nice) = (self.settings(), self.nice.load(Relaxed));
        let theirs =
            Settings { resets_on_fork: false, default_timer_slack: own.timer_slack, ..own };
        (theirs, if own.resets_on_fork { nice.max(0) } else { nice })
    }

    /// Only the compartment's own CPUs count.
    pub(crate) fn bind(&self, cpus: u64) -> Result<()> {
        let (cpus, mut settings) = (cpus & PLATFORM.cpu_set, self.settings.lock());
        if cpus == 0 {
            return Err(Errno::EINVAL);
        }
        settings.cpus = cpus;
        self.running.lock().as_ref().map_or(Ok(()), |running| running.bind(cpus))
    }
}
