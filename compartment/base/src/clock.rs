//! Time. Both clocks count nanoseconds.

use zerocopy::{FromBytes, Immutable, IntoBytes};

pub use crate::platform::{monotonic, realtime_offset};
use crate::{Errno, Result};

pub const SECOND: u64 = 1_000_000_000;

/// Since the Unix epoch.
#[inline]
pub fn realtime() -> u64 {
    monotonic().wrapping_add(realtime_offset())
}

/// A moment on the monotonic clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deadline(pub u64);

impl Deadline {
    pub const NEVER: Deadline = Deadline(bulkhead_abi::call::NEVER);

    pub fn after(nanoseconds: u64) -> Self {
        Self(monotonic().saturating_add(nanoseconds))
    }

    pub fn remaining(self) -> u64 {
        self.0.saturating_sub(monotonic())
    }
}

/// A time in seconds and `PER_SECOND`ths of one.
#[repr(C, packed)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
pub struct Time<const PER_SECOND: u64> {
    pub seconds: i64,
    pub fraction: i64,
}

pub type Timespec = Time<SECOND>;
pub type Timeval = Time<1_000_000>;

impl<const PER_SECOND: u64> Time<PER_SECOND> {
    pub fn from_nanoseconds(nanoseconds: u64) -> Self {
        let fraction = nanoseconds % SECOND / (SECOND / PER_SECOND);
        Self { seconds: (nanoseconds / SECOND) as i64, fraction: fraction as i64 }
    }

    /// Refuses a negative or malformed time, and saturates.
    pub fn nanoseconds(self) -> Result<u64> {
        if self.seconds < 0 || self.fraction as u64 >= PER_SECOND {
            return Err(Errno::EINVAL);
        }
        let fraction = self.fraction as u64 * (SECOND / PER_SECOND);
        Ok((self.seconds as u64).saturating_mul(SECOND).saturating_add(fraction))
    }
}
