//! What threads and processes have used. See getrusage(2).

use bulkhead_abi::call::ThreadUsage;

// GAP: time in the kernel and the personality counts as user time.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub cpu_time: u64,
    pub peak_resident: u64,
    /// All are minor: nothing is ever read from a disk.
    pub page_faults: u64,
    pub sleeps: u64,
    pub preemptions: u64,
}

impl From<ThreadUsage> for Usage {
    fn from(ThreadUsage { cpu_time, page_faults, sleeps, preemptions }: ThreadUsage) -> Self {
        Usage { cpu_time, peak_resident: 0, page_faults, sleeps, preemptions }
    }
}

impl Usage {
    pub fn and(self, other: Usage) -> Self {
        Usage {
            cpu_time: self.cpu_time + other.cpu_time,
            peak_resident: self.peak_resident.max(other.peak_resident),
            page_faults: self.page_faults + other.page_faults,
            sleeps: self.sleeps + other.sleeps,
            preemptions: self.preemptions + other.preemptions,
        }
    }
}
