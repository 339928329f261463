//! Keeps the node's wall clock with the host's.
//!
//! All host times here are wall-clock times. A suspend or a step of the host's clock therefore
//! shows as a check that has grown old.

use std::time::{Duration, SystemTime};

/// How long a check vouches for the clock of a compartment that is about to start.
const FRESH_FOR: Duration = Duration::from_secs(1);

/// An error this small, beyond the round trip, is not worth a jump.
const TOLERANCE: Duration = Duration::from_millis(2);

/// A round trip this slow says little: the node was paused, or the host asleep.
const SLOW: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Clock {
    /// What the node was last told.
    offset: Option<u64>,
    checked: Option<SystemTime>,
    repeating: bool,
}

/// A `Probe` and its answer.
pub struct Sample {
    pub sent: SystemTime,
    pub answered: SystemTime,
    pub node_monotonic: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Keep,
    SetOffset(u64),
    /// Never twice in a row, so that a slow node still starts compartments.
    ProbeAgain,
}

impl Clock {
    pub fn is_fresh(&self, now: SystemTime) -> bool {
        let age = self.checked.and_then(|checked| now.duration_since(checked).ok());
        age.is_some_and(|age| age < FRESH_FOR)
    }

    pub fn judge(&mut self, sample: &Sample) -> Verdict {
        let round_trip = sample.answered.duration_since(sample.sent).ok();
        self.repeating = !self.repeating && round_trip.is_none_or(|time| time > SLOW);
        if self.repeating {
            return Verdict::ProbeAgain;
        }
        let round_trip = round_trip.unwrap_or_default();
        self.checked = Some(sample.answered);

        let midpoint = (sample.answered - round_trip / 2).duration_since(SystemTime::UNIX_EPOCH);
        // The node's clock may be anything at all, so offsets are modulo 2^64.
        let offset =
            (midpoint.unwrap_or_default().as_nanos() as u64).wrapping_sub(sample.node_monotonic);
        let error = |told| Duration::from_nanos((offset.wrapping_sub(told) as i64).unsigned_abs());
        if self.offset.is_some_and(|told| error(told) <= round_trip + TOLERANCE) {
            return Verdict::Keep;
        }
        self.offset = Some(offset);
        Verdict::SetOffset(offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    fn at(milliseconds: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(milliseconds)
    }

    fn sample(sent: u64, answered: u64, node: u64) -> Sample {
        Sample { sent: at(sent), answered: at(answered), node_monotonic: node * MS }
    }

    fn synchronised() -> Clock {
        let mut clock = Clock::default();
        assert_eq!(clock.judge(&sample(10_000, 10_002, 1)), Verdict::SetOffset(10_000 * MS));
        clock
    }

    #[test]
    fn only_an_error_beyond_the_round_trip_is_corrected() {
        let mut clock = synchronised();
        assert_eq!(clock.judge(&sample(12_000, 12_010, 1_995)), Verdict::Keep);
        assert_eq!(clock.judge(&sample(12_000, 12_002, 1_991)), Verdict::SetOffset(10_010 * MS));
    }

    #[test]
    fn a_check_goes_stale_when_the_hosts_clock_moves_either_way() {
        let clock = synchronised();
        assert!(clock.is_fresh(at(10_500)));
        assert!(!clock.is_fresh(at(11_500)));
        assert!(!clock.is_fresh(at(9_000)));
    }

    #[test]
    fn a_slow_round_trip_is_repeated_only_once() {
        let mut clock = synchronised();
        assert_eq!(clock.judge(&sample(11_000, 14_000, 1_000)), Verdict::ProbeAgain);
        assert_eq!(clock.judge(&sample(14_000, 15_000, 1_500)), Verdict::SetOffset(13_000 * MS));
    }

    #[test]
    fn a_node_whose_clock_has_run_past_the_hosts_is_still_set() {
        let offset = (12_000 * MS).wrapping_sub(50_000 * MS);
        let verdict = synchronised().judge(&sample(12_000, 12_000, 50_000));
        assert_eq!(verdict, Verdict::SetOffset(offset));
    }
}
