//! How long the uplink waits for ports whose rings are full.
//!
//! A burst from outside often fills a ring only because its reader has not been given a CPU yet. But
//! the uplink is everybody's, so all such waits together take at most a third of its time.

pub const LONGEST_GRACE: u64 = 10_000_000;

#[derive(Default)]
pub struct Grace {
    pub waits_for: Option<usize>,
    left: u64,
    counted_at: u64,
}

impl Grace {
    /// For the start of the uplink's turn, which ends any wait.
    pub fn count(&mut self, now: u64) {
        let elapsed = now.saturating_sub(core::mem::replace(&mut self.counted_at, now));
        self.left = match self.waits_for.take() {
            Some(_) => self.left.saturating_sub(elapsed),
            None => (self.left + elapsed / 2).min(LONGEST_GRACE),
        };
    }

    pub fn is_used_up(&self) -> bool {
        self.left == 0
    }

    /// Returns until when.
    pub fn wait_for(&mut self, number: usize) -> u64 {
        self.waits_for = Some(number);
        self.counted_at + self.left
    }
}
