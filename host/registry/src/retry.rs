//! When to try again, and when to give up.

use std::thread;
use std::time::{Duration, Instant};

use crate::Error;
use crate::limits::{FIRST_PAUSE, MAX_ATTEMPTS, MAX_RETRY_AFTER};

const NAP: Duration = Duration::from_millis(50);

pub struct Retries {
    failures: u32,
    was_corrupt: bool,
    report: fn(&str),
}

impl Retries {
    pub fn new(report: fn(&str)) -> Self {
        Self { failures: 0, was_corrupt: false, report }
    }

    pub fn forgive(&mut self) {
        self.failures = 0;
    }

    /// Waits until it is time for the next attempt, or gives the error that ends them.
    pub fn after(&mut self, error: Error, is_abandoned: impl Fn() -> bool) -> Result<(), Error> {
        // Bytes that are wrong twice are wrong at the source, and a layer is costly to fetch.
        let is_corrupt = matches!(error, Error::WrongDigest { .. } | Error::WrongSize { .. });
        if !error.is_transient() || (is_corrupt && self.was_corrupt) || is_abandoned() {
            return Err(error);
        }
        self.was_corrupt |= is_corrupt;
        let mut pause = FIRST_PAUSE * (1 << self.failures);
        self.failures += 1;
        if let Error::Status { retry_after: Some(asked), .. } = error {
            if asked > MAX_RETRY_AFTER {
                return Err(Error::LongWait(error.into(), asked.as_secs()));
            }
            pause = pause.max(asked);
        }
        if self.failures == MAX_ATTEMPTS {
            return Err(Error::GaveUp(error.into()));
        }
        (self.report)(&format!("{error}; trying again in {:.2} s", pause.as_secs_f64()));
        let start = Instant::now();
        while start.elapsed() < pause {
            if is_abandoned() {
                return Err(Error::Abandoned);
            }
            thread::sleep(NAP);
        }
        Ok(())
    }
}
