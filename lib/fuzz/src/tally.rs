//! How deep a run got. A fuzzer whose inputs are all refused at the door proves nothing.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Default)]
pub struct Tally {
    /// Successes and attempts.
    kinds: BTreeMap<String, (u64, u64)>,
    /// It had too few cases to judge.
    pub(crate) is_partial: bool,
}

impl Tally {
    pub(crate) fn add(&mut self, kind: String, succeeded: bool) {
        let (successes, attempts) = self.kinds.entry(kind).or_default();
        (*successes, *attempts) = (*successes + u64::from(succeeded), *attempts + 1);
    }

    fn sums(&self) -> (u64, u64) {
        self.kinds.values().fold((0, 0), |sums, kind| (sums.0 + kind.0, sums.1 + kind.1))
    }

    fn barren(&self) -> Vec<&str> {
        self.kinds.iter().filter(|(_, kind)| kind.0 == 0).map(|(name, _)| &name[..]).collect()
    }

    /// At least `percent` of all attempts have succeeded, and some of at least so many `kinds`.
    #[track_caller]
    pub fn assert_depth(&self, percent: u64, kinds: usize) {
        let (successes, attempts) = self.sums();
        let is_deep = 100 * successes >= percent * attempts
            && self.kinds.len() - self.barren().len() >= kinds;
        assert!(is_deep || self.is_partial, "the fuzzer is too shallow: {self}");
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ((successes, attempts), barren) = (self.sums(), self.barren());
        let kinds = self.kinds.len() - barren.len();
        write!(formatter, "{successes} of {attempts} attempts succeeded, of {kinds} kinds")?;
        if barren.is_empty() { Ok(()) } else { write!(formatter, "; never {}", barren.join(", ")) }
    }
}
