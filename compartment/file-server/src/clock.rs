//! The node's clocks, in nanoseconds.

use bulkhead_abi::boot::ClockPage;
use bulkhead_task::{Memory, Result, nanoseconds};
use zerocopy::IntoBytes;

/// The host corrects the offset now and then, so the page is read again after this long.
const PERIOD: u64 = 100_000_000;

pub struct Clock {
    memory: Memory,
    page: ClockPage,
    read_at: u64,
}

impl Clock {
    pub fn new(memory: Memory) -> Result<Self> {
        let mut clock = Clock { memory, page: ClockPage::default(), read_at: 0 };
        clock.read().and(Ok(clock))
    }

    fn read(&mut self) -> Result<()> {
        self.memory.read(0, self.page.as_mut_bytes())?;
        self.read_at = self.monotonic();
        Ok(())
    }

    pub fn monotonic(&self) -> u64 {
        nanoseconds(&self.page.scale)
    }

    pub fn realtime(&mut self) -> Result<u64> {
        let now = self.monotonic();
        if now > self.read_at + PERIOD {
            self.read()?;
        }
        Ok(now.wrapping_add(self.page.realtime_offset))
    }
}
