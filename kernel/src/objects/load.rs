//! How many of a Budget's threads have wanted a CPU lately.
//!
//! Samples are taken as CPU time is used and not as time passes, so an idle Budget needs no timer.

use bulkhead_kernel_abi::call::{LOAD_PERIODS, LOAD_UNIT};

use crate::arch::{self, Lock};

const SECOND: u64 = 1_000_000_000;

/// The nanoseconds for which threads have wanted a CPU, faded as of the moment beside them.
pub struct Load(Lock<([u64; 3], u64)>);

impl Load {
    /// The CPU time from one sample to the next.
    pub const INTERVAL: u64 = 1 << 26;

    pub fn new() -> Self {
        Load(Lock::new(([0; 3], 0)))
    }

    #[cold]
    pub fn add(&self, nanoseconds: u64) -> [u64; 3] {
        /// `(1 + x / n) ^ -n` stands in for `e ^ -x`.
        const STEPS: u64 = 16;
        let ((sums, as_of), now) = (&mut *self.0.lock(), arch::now());
        let step = now.saturating_sub(core::mem::replace(as_of, now)) / STEPS;
        for (sum, period) in sums.iter_mut().zip(LOAD_PERIODS.map(|period| period * SECOND)) {
            let factor = (u128::from(period) << 64) / u128::from(period + step);
            *sum = (0..STEPS).fold(u128::from(*sum), |sum, _| (sum * factor) >> 64) as u64;
            *sum += nanoseconds;
        }
        *sums
    }

    pub fn averages(&self) -> [u64; 3] {
        let sums = self.add(0);
        core::array::from_fn(|index| sums[index] / (LOAD_PERIODS[index] * SECOND / LOAD_UNIT))
    }
}
