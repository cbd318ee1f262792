//! Whether two things that are seen together are usually seen together.
//!
//! A frame spans cache lines, so even one copy of it is torn now and then, and pairs a line with another line's callee.
//! Such a pair is rare both among the sightings of that line and among those of that callee. A true pair is common at
//! one end at least.

/// However long ago a pair was last seen, a few dozen sightings in a row make it usual.
const LONGEST_GAP: u64 = 64;
/// The averages move an eighth of the way with each sighting, and are kept in eighths.
const INERTIA: u64 = 8;

#[derive(Clone, Copy)]
pub(super) struct Habit {
    /// How often each end had been seen when the pair last was.
    last: [u64; 2],
    /// For each end, a moving average of how many of its sightings pass between two of the pair.
    gaps: [u64; 2],
}

impl Habit {
    /// Of a pair that has not been seen, whose ends have been seen `counts` times.
    pub fn new(counts: [u64; 2]) -> Self {
        Self { last: [0; 2], gaps: counts.map(|count| count.min(LONGEST_GAP) * INERTIA) }
    }

    /// With one more sighting, which `counts` do not yet include.
    #[must_use]
    pub fn seen(self, counts: [u64; 2]) -> Self {
        let last = counts.map(|count| count + 1);
        let gap = |end: usize| {
            self.gaps[end] - self.gaps[end].div_ceil(INERTIA) + (last[end] - self.last[end]).min(LONGEST_GAP)
        };
        Self { last, gaps: [gap(0), gap(1)] }
    }

    /// Whether it makes up so many percent of the sightings of either end.
    pub fn is_usual(self, shares: [u64; 2]) -> bool {
        self.gaps.into_iter().zip(shares).any(|(gap, share)| gap * share <= 100 * INERTIA)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::the_only_callee_of_its_line([1, 50], true)]
    #[case::one_of_many_callees_with_no_other_caller([50, 1], true)]
    #[case::one_of_four_at_both_ends([4, 4], true)]
    #[case::rare_at_both_ends([20, 20], false)]
    fn one_end_is_enough(#[case] gaps: [u64; 2], #[case] is_usual: bool) {
        let sightings = (1..100).map(|round| gaps.map(|gap| gap * round - 1));
        assert_eq!(sightings.fold(Habit::new([0; 2]), Habit::seen).is_usual([16; 2]), is_usual);
    }
}
