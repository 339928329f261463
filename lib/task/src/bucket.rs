//! A token bucket, kept as the moment by which the rate will have paid for all that has passed.

/// For how long a rate can be saved up. A wake-up that is late by less costs nothing.
const SAVINGS: u64 = 50_000_000;
/// At a high rate, things pass in groups, so that they do not take a wake-up each.
const SHORTEST_PAUSE: u64 = 1_000_000;

pub struct Bucket {
    /// Bytes a second, or zero for no limit.
    rate: u64,
    paid_up_at: u64,
}

impl Bucket {
    pub fn new(rate: u64) -> Self {
        Bucket { rate, paid_up_at: 0 }
    }

    pub fn is_limited(&self) -> bool {
        self.rate != 0
    }

    /// A thing of any size may pass then, and is paid for afterwards.
    pub fn is_open(&self, now: u64) -> bool {
        self.paid_up_at <= now
    }

    pub fn next_opening(&self, now: u64) -> u64 {
        self.paid_up_at.max(now + SHORTEST_PAUSE)
    }

    #[inline]
    pub fn spend(&mut self, bytes: u32, now: u64) {
        if self.is_limited() {
            let cost = (u64::from(bytes) * 1_000_000_000).div_ceil(self.rate);
            self.paid_up_at = self.paid_up_at.max(now.saturating_sub(SAVINGS)) + cost;
        }
    }
}
