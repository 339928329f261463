//! What threads and processes have used. See getrusage(2).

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
}

impl From<ThreadUsage> for Usage {
    fn from(counted: ThreadUsage) -> Self {
        Usage {
            user_time: counted.program_time,
            system_time: counted.native_time,
            peak_resident: 0,
            page_faults: counted.page_faults,
            sleeps: counted.sleeps,
            preemptions: counted.preemptions,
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
        }
    }
}
