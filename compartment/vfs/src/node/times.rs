//! A node's three times.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicI64};

use bulkhead_base::clock;
use bulkhead_image::Timestamp;

const SECOND: i64 = clock::SECOND as i64;

/// Nanoseconds since the Unix epoch. A time outside the years 1678 to 2261 is clamped, as Linux
/// clamps one to a file system's range.
pub(crate) struct Times {
    accessed: AtomicI64,
    modified: AtomicI64,
    changed: AtomicI64,
    /// Whether the node is as the compartment found it. A clock that steps could not tell.
    pristine: AtomicBool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NewTime {
    Unchanged,
    Now,
    At(Timestamp),
}

#[inline]
fn now() -> i64 {
    clock::realtime() as i64
}

fn join(time: Timestamp) -> i64 {
    time.seconds.saturating_mul(SECOND).saturating_add(time.nanoseconds.into())
}

#[inline]
fn split(time: &AtomicI64) -> Timestamp {
    let time = time.load(Relaxed);
    Timestamp { seconds: time.div_euclid(SECOND), nanoseconds: time.rem_euclid(SECOND) as u32 }
}

impl Times {
    pub fn now() -> Self {
        Self::all(now(), false)
    }

    pub fn at(time: Timestamp) -> Self {
        Self::all(join(time), true)
    }

    fn all(time: i64, pristine: bool) -> Self {
        let pristine = pristine.into();
        Self { accessed: time.into(), modified: time.into(), changed: time.into(), pristine }
    }

    pub fn is_pristine(&self) -> bool {
        self.pristine.load(Relaxed)
    }

    pub fn set_pristine(&self, pristine: bool) {
        self.pristine.store(pristine, Relaxed);
    }

    #[inline]
    fn changed_at(&self, time: i64) {
        self.changed.store(time, Relaxed);
        self.pristine.store(false, Relaxed);
    }

    /// Of the last access, modification and change.
    #[inline]
    pub fn get(&self) -> [Timestamp; 3] {
        [split(&self.accessed), split(&self.modified), split(&self.changed)]
    }

    /// In the order of `get`.
    pub fn adopt(&self, times: [Timestamp; 3]) {
        for (own, time) in [&self.accessed, &self.modified, &self.changed].into_iter().zip(times) {
            own.store(join(time), Relaxed);
        }
    }

    pub fn set(&self, accessed: NewTime, modified: NewTime) {
        let now = now();
        for (time, new) in [(&self.accessed, accessed), (&self.modified, modified)] {
            match new {
                NewTime::Unchanged => {}
                NewTime::Now => time.store(now, Relaxed),
                NewTime::At(new) => time.store(join(new), Relaxed),
            }
        }
        self.changed_at(now);
    }

    /// As `relatime`: only the first access after a change counts, so most reads need no clock.
    // GAP: Linux also counts an access when the last one that counted is a day old.
    #[inline]
    pub fn is_access_due(&self) -> bool {
        self.accessed.load(Relaxed) <= self.modified.load(Relaxed).max(self.changed.load(Relaxed))
    }

    pub fn note_access(&self) {
        self.accessed.store(now(), Relaxed);
    }

    #[inline]
    pub fn note_modification(&self) {
        let now = now();
        self.modified.store(now, Relaxed);
        self.changed_at(now);
    }

    pub fn note_change(&self) {
        self.changed_at(now());
    }
}
