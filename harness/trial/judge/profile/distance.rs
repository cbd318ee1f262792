//! The total variation distance between a sampled profile and the true one, and how much of it is chance.
//!
//! The distance is the share of samples that would have to move to another stack for the two to agree. It is also
//! the sum of what each true stack is short of, which is how it is computed here.

use std::collections::BTreeMap;
use std::f64::consts::TAU;

const MAX_NOISE: f64 = 0.2;

/// The true profile, as estimated from the ticks of a timer.
#[derive(Debug)]
pub struct Reference<Stack> {
    shares: BTreeMap<Stack, f64>,
    ticks: f64,
    /// The variance between slices of time, over what independent ticks would give. At least 1.
    dispersion: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Distance {
    pub total: f64,
    /// The mean of `total` for a perfect sampler.
    pub noise: f64,
    /// A bound on the standard deviation of `total`.
    pub deviation: f64,
}

impl Distance {
    /// Whether there is so much noise that it could hide a false profile.
    pub fn is_too_noisy(self) -> bool {
        self.noise > MAX_NOISE
    }

    pub fn over_noise(self) -> f64 {
        (self.total - self.noise).max(0.0)
    }
}

impl<Stack: Ord> Reference<Stack> {
    /// From each stack's ticks in each slice of time. `None` if there is no tick.
    pub fn new(ticks_by_stack: BTreeMap<Stack, Vec<f64>>) -> Option<Self> {
        let slice_count = ticks_by_stack.values().map(Vec::len).max()?;
        let slice_total = |slice: usize| ticks_by_stack.values().filter_map(|ticks| ticks.get(slice)).sum();
        let slice_totals: Vec<f64> = (0..slice_count).map(slice_total).collect();
        let ticks: f64 = slice_totals.iter().sum();
        if ticks == 0.0 {
            return None;
        }
        let mut shares = BTreeMap::new();
        let mut observed_variance = 0.0;
        let mut expected_variance = 0.0;
        for (stack, slices) in ticks_by_stack {
            let share = slices.iter().sum::<f64>() / ticks;
            for (count, total) in slices.iter().zip(&slice_totals) {
                observed_variance += (count - share * total).powi(2);
                expected_variance += total * share * (1.0 - share) * (1.0 - total / ticks);
            }
            shares.insert(stack, share);
        }
        let dispersion = if expected_variance > 0.0 { observed_variance / expected_variance } else { 1.0 };
        Some(Self { shares, ticks, dispersion: dispersion.max(1.0) })
    }

    /// Compares samples that were taken over `time_ratio` times as long as the ticks.
    ///
    /// `undisturbed` is the share of the time in which the program ran as it did under the timer. The other samples
    /// may rightly be anywhere, so below 1 the result is the least distance that the undisturbed ones can have.
    pub fn distance(&self, samples: &BTreeMap<Stack, f64>, time_ratio: f64, undisturbed: f64) -> Distance {
        let counted = samples.values().sum::<f64>() * undisturbed;
        if counted < 1.0 {
            return Distance { total: 1.0, noise: 1.0, deviation: 1.0 };
        }
        // A program that stays long in one place has shares that vary by themselves, in both spans of time.
        let own_variance = (self.dispersion - 1.0) / self.ticks * (1.0 + 1.0 / time_ratio);
        let variance = 1.0 / counted + 1.0 / self.ticks + own_variance;
        let mut total = 0.0;
        let mut noise = 0.0;
        for (stack, &share) in &self.shares {
            let sampled_share = samples.get(stack).map_or(0.0, |count| count / counted);
            total += (share - sampled_share).max(0.0);
            // The mean shortfall of a normal variable. No stack can be short of more than all of its share.
            noise += (share * (1.0 - share) * variance / TAU).sqrt().min(share);
        }
        Distance { total, noise, deviation: variance.sqrt() / 2.0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    const SLICES: usize = 10;

    /// Draws `count` of `stacks` stacks, the first ones far more often. Each draw is repeated `run` times.
    fn draw(random: &mut fastrand::Rng, stacks: usize, count: usize, run: usize) -> BTreeMap<usize, f64> {
        let mut counts = BTreeMap::new();
        for _ in 0..count / run {
            let stack = ((stacks + 1) as f64).powf(random.f64()) as usize;
            *counts.entry(stack).or_default() += run as f64;
        }
        counts
    }

    fn timed(random: &mut fastrand::Rng, stacks: usize, run: usize) -> Reference<usize> {
        let mut ticks = BTreeMap::new();
        for slice in 0..SLICES {
            for (stack, count) in draw(random, stacks, 200, run) {
                ticks.entry(stack).or_insert(vec![0.0; SLICES])[slice] = count;
            }
        }
        Reference::new(ticks).unwrap()
    }

    fn steady(shares: &[f64]) -> Reference<usize> {
        Reference::new(shares.iter().map(|share| vec![share * 200.0; SLICES]).enumerate().collect()).unwrap()
    }

    fn counts(counts: &[f64]) -> BTreeMap<usize, f64> {
        counts.iter().copied().enumerate().collect()
    }

    #[rstest]
    #[case::the_same(&[600.0, 400.0], 0.0)]
    #[case::shifted(&[400.0, 600.0], 0.2)]
    #[case::one_stack_only(&[1000.0], 0.4)]
    #[case::a_tenth_is_invented(&[540.0, 360.0, 100.0], 0.1)]
    #[case::nothing_in_common(&[0.0, 0.0, 1000.0], 1.0)]
    fn the_distance_is_the_share_of_misplaced_samples(#[case] sampled: &[f64], #[case] expected: f64) {
        let distance = steady(&[0.6, 0.4]).distance(&counts(sampled), 1.0, 1.0);
        assert!((distance.total - expected).abs() < 1e-9, "{distance:?}");
    }

    #[rstest]
    fn the_noise_is_within_two_points_of_what_a_perfect_sampler_has(
        #[values(2, 8, 80, 400)] stacks: usize,
        #[values(250, 1000)] samples: usize,
    ) {
        const RUNS: usize = 100;
        let mut random = fastrand::Rng::with_seed(1);
        let mut sum_of_errors = 0.0;
        for _ in 0..RUNS {
            let distance = timed(&mut random, stacks, 1).distance(&draw(&mut random, stacks, samples, 1), 2.5, 1.0);
            assert!(distance.over_noise() < 3.0 * distance.deviation, "{distance:?}");
            sum_of_errors += distance.total - distance.noise;
        }
        let bias = sum_of_errors / RUNS as f64;
        assert!(bias.abs() < 0.02, "{bias}");
    }

    #[test]
    fn a_program_that_stays_long_in_one_place_has_more_noise() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..100 {
            // Each stay lasts 8 ms: 40 ticks of the timer, or 8 samples.
            let distance = timed(&mut random, 8, 40).distance(&draw(&mut random, 8, 1000, 8), 2.5, 1.0);
            assert!(distance.noise > 0.1 && distance.over_noise() < 3.0 * distance.deviation, "{distance:?}");
        }
    }

    #[test]
    fn disturbed_time_excuses_its_own_samples_and_no_others() {
        let reference = steady(&[0.6, 0.4]);
        let half_are_elsewhere = reference.distance(&counts(&[300.0, 200.0, 500.0]), 1.0, 0.5);
        assert!(half_are_elsewhere.total < 1e-9, "{half_are_elsewhere:?}");
        let one_stack_is_missing = reference.distance(&counts(&[1000.0]), 1.0, 0.5);
        assert!((one_stack_is_missing.total - 0.4).abs() < 1e-9, "{one_stack_is_missing:?}");
    }

    #[test]
    fn nothing_can_be_said_without_ticks_or_samples() {
        assert!(Reference::new(BTreeMap::from([(0, vec![0.0; SLICES])])).is_none());
        assert_eq!(steady(&[1.0]).distance(&counts(&[]), 1.0, 1.0).over_noise(), 0.0);
    }
}
