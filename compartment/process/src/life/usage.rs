//! What threads and processes have used. See getrusage(2).

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_abi::call::ThreadUsage;

use super::TICK;

// GAP: the time that a page fault takes counts as user time.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub user_time: u64,
    /// In the personality, and in the kernel on its behalf.
    pub system_time: u64,
    pub peak_resident: u64,
    /// All are minor: nothing is ever read from a disk.
    pub page_faults: u64,
    pub sleeps: u64,
    pub preemptions: u64,
    pub reads: Transfers,
    pub writes: Transfers,
}

#[derive(Clone, Copy, Default)]
pub struct Transfers {
    pub calls: u64,
    pub bytes: u64,
}

impl Transfers {
    fn and(self, other: Self) -> Self {
        Transfers { calls: self.calls + other.calls, bytes: self.bytes.wrapping_add(other.bytes) }
    }
}

/// Only its own thread adds to it, which therefore takes no locked instruction.
#[derive(Default)]
pub struct Meter([AtomicU64; 2]);

impl Meter {
    #[inline]
    pub fn add(&self, bytes: usize) {
        for (sum, more) in self.0.iter().zip([1, bytes as u64]) {
            sum.store(sum.load(Relaxed).wrapping_add(more), Relaxed);
        }
    }

    pub fn read(&self) -> Transfers {
        let [calls, bytes] = self.0.each_ref().map(|sum| sum.load(Relaxed));
        Transfers { calls, bytes }
    }
}

impl From<ThreadUsage> for Usage {
    fn from(counted: ThreadUsage) -> Self {
        Usage {
            user_time: counted.program_time,
            system_time: counted.native_time,
            page_faults: counted.page_faults,
            sleeps: counted.sleeps,
            preemptions: counted.preemptions,
            ..Usage::default()
        }
    }
}

impl Usage {
    pub fn cpu_time(self) -> u64 {
        self.user_time + self.system_time
    }

    /// User and system time, as `clock_t`s.
    pub fn ticks(self) -> [u64; 2] {
        [self.user_time / TICK, self.system_time / TICK]
    }

    pub fn and(self, other: Usage) -> Self {
        Usage {
            user_time: self.user_time + other.user_time,
            system_time: self.system_time + other.system_time,
            peak_resident: self.peak_resident.max(other.peak_resident),
            page_faults: self.page_faults + other.page_faults,
            sleeps: self.sleeps + other.sleeps,
            preemptions: self.preemptions + other.preemptions,
            reads: self.reads.and(other.reads),
            writes: self.writes.and(other.writes),
        }
    }
}
