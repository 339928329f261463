//! Finding room among ranges.

use std::ops::Range;

/// The parts of `0..size` that no range in `taken` covers, in rising order.
pub(super) fn gaps(size: u64, taken: impl IntoIterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut taken: Vec<_> = taken.into_iter().collect();
    taken.sort_by_key(|range| range.start);
    taken.push(size..size);
    let mut gaps = Vec::new();
    let mut start = 0;
    for range in taken {
        if start < range.start {
            gaps.push(start..range.start);
        }
        start = start.max(range.end);
    }
    gaps
}

/// The start of the smallest gap that is large enough, which keeps large gaps for large images.
pub(super) fn best_fit(
    size: u64,
    taken: impl IntoIterator<Item = Range<u64>>,
    needed: u64,
) -> Option<u64> {
    let fitting = gaps(size, taken).into_iter().filter(|gap| gap.end - gap.start >= needed);
    fitting.min_by_key(|gap| gap.end - gap.start).map(|gap| gap.start)
}

pub(super) fn overlap(left: &Range<u64>, right: &Range<u64>) -> bool {
    left.start < right.end && right.start < left.end
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_lie_before_between_and_after_ranges_in_any_order() {
        assert_eq!(gaps(10, [6..8, 1..4, 2..3]), [0..1, 4..6, 8..10]);
        assert_eq!(gaps(10, [0..5, 5..10]), []);
    }

    #[test]
    fn the_smallest_gap_that_fits_is_chosen() {
        assert_eq!(best_fit(20, [5..6, 8..9], 2), Some(6));
        assert_eq!(best_fit(20, [5..6, 8..9], 3), Some(0));
        assert_eq!(best_fit(20, [5..6, 8..9], 12), None);
    }
}
