//! What comes of calls.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    /// A UUID.
    pub request_id: String,
    /// The payload is then in Lambda's error shape, unless the runtime itself chose another.
    pub failed: bool,
    #[serde(with = "serde_bytes")]
    pub payload: Vec<u8>,
    /// The last 4 KiB that the call added to the log.
    #[serde(with = "serde_bytes")]
    pub log_tail: Vec<u8>,
    pub report: Report,
}

/// Nanoseconds on the node's clock, and bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// From the node's hearing of the call until the runtime was handed it.
    pub start_time: u64,
    /// From then until it answered.
    pub run_time: u64,
    /// From the node's hearing of the call until the instance's last page was free. For an instance
    /// that is kept, the sum of the two above.
    pub life: u64,
    pub cpu_time: u64,
    /// What the instance did not share with its template.
    pub peak_memory: u64,
}

/// Why nothing ran, or nothing was deployed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{reason}")]
pub struct Denial {
    pub kind: DenialKind,
    /// Fit to show the user.
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DenialKind {
    Invalid,
    NotFound,
    /// There is a function of that name, or it is not the revision that was expected.
    Conflict,
    TooLarge,
    Overloaded,
}

impl DenialKind {
    pub fn because(self, reason: impl std::fmt::Display) -> Denial {
        Denial { kind: self, reason: format!("{reason:#}") }
    }
}

/// Of [`Activity::durations`].
pub const DURATION_BOUNDS: [Duration; 12] = {
    const fn ms(count: u64) -> Duration {
        Duration::from_millis(count)
    }
    [
        ms(1),
        ms(2),
        ms(5),
        ms(10),
        ms(25),
        ms(50),
        ms(100),
        ms(250),
        ms(1000),
        ms(3000),
        ms(10_000),
        ms(60_000),
    ]
};

/// A function's calls since the node started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Activity {
    /// Those that have ended, and of them those that failed.
    pub calls: u64,
    pub errors: u64,
    pub throttles: u64,
    pub running: u64,
    pub waiting: u64,
    /// Accepted, and not yet over.
    pub events: u64,
    /// The sum of their reports, but the greatest `peak_memory`.
    pub total: Report,
    /// How many had a `life` within each of [`DURATION_BOUNDS`].
    pub durations: [u64; DURATION_BOUNDS.len()],
}

impl Activity {
    pub(crate) fn count(&mut self, Answer { failed, report, .. }: &Answer) {
        let total = &mut self.total;
        (self.calls, self.errors) = (self.calls + 1, self.errors + u64::from(*failed));
        total.start_time = total.start_time.saturating_add(report.start_time);
        total.run_time = total.run_time.saturating_add(report.run_time);
        total.life = total.life.saturating_add(report.life);
        total.cpu_time = total.cpu_time.saturating_add(report.cpu_time);
        total.peak_memory = total.peak_memory.max(report.peak_memory);
        for (count, bound) in self.durations.iter_mut().zip(DURATION_BOUNDS) {
            *count += u64::from(Duration::from_nanos(report.life) <= bound);
        }
    }
}
