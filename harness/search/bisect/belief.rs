//! What the trials so far say. A build either fails at some unknown rate, or never does.
//!
//! So one failure is proof, and a pass is only evidence: the more, the higher the rate is known to be.

use latchrig_base::stats::Rate;

/// The prior on the rate is Beta(PRIOR_SHAPE, 1). As in Jeffreys's prior, 0.5 leans to rare failures, which makes passes count for less.
const PRIOR_SHAPE: f64 = 0.5;

/// The chance that a build which does fail passes its next trial, after `seen` on builds like it.
fn chance_of_a_pass(seen: Rate) -> f64 {
    ((seen.of - seen.count) as f64 + 1.0) / (seen.of as f64 + 1.0 + PRIOR_SHAPE)
}

/// The chance that a build which does fail passes this many trials in a row.
pub fn chance_of_luck(seen: Rate, passes: u64) -> f64 {
    (0..passes).map(|earlier| chance_of_a_pass(Rate { of: seen.of + earlier, ..seen })).product()
}

fn entropy(chance: f64) -> f64 {
    [chance, 1.0 - chance].iter().filter(|&&part| part > 0.0).map(|part| -part * part.ln()).sum()
}

/// One place where the failing builds may end.
struct Hypothesis {
    chance: f64,
    /// The failure rate to expect, if this is the place.
    rate: f64,
}

/// Where a failure ends, in a row of builds that starts with a failing one.
pub struct Belief {
    /// The last build that was seen to fail.
    pub last_failing: usize,
    /// That the failures end with that build, with the next, and so on. The last says that every build fails.
    hypotheses: Vec<Hypothesis>,
}

impl Belief {
    pub fn new(builds: &[Rate]) -> Self {
        let last_failing = builds.iter().rposition(|build| build.count > 0).unwrap_or(0);
        let mut seen = Rate::default();
        let mut chance = 1.0;
        let mut hypotheses = Vec::new();
        for (index, &build) in builds.iter().enumerate() {
            if index > last_failing {
                chance *= chance_of_luck(seen, build.of);
            }
            seen.add(build);
            if index >= last_failing {
                hypotheses.push(Hypothesis { chance, rate: 1.0 - chance_of_a_pass(seen) });
            }
        }
        // To invent a boundary is the worst mistake, so "none" starts out twice as likely as all of them together.
        if let Some(all_fail) = hypotheses.last_mut() {
            all_fail.chance *= 2.0 * (builds.len() - 1) as f64;
        }
        let total: f64 = hypotheses.iter().map(|one| one.chance).sum();
        hypotheses.iter_mut().for_each(|one| one.chance /= total);
        Self { last_failing, hypotheses }
    }

    /// The chance that `build`, which lies past the last failing one, never fails.
    pub fn is_clean(&self, build: usize) -> f64 {
        self.hypotheses[..build - self.last_failing].iter().map(|one| one.chance).sum()
    }

    /// For each build from the last failing one on, how much one more trial of it would tell, in nats.
    pub fn gains(&self) -> Vec<(usize, f64)> {
        let mut fails = 0.0;
        let mut noise = 0.0;
        let gain = |(offset, one): (usize, &Hypothesis)| {
            fails += one.chance * one.rate;
            noise += one.chance * entropy(one.rate);
            (self.last_failing + offset, entropy(fails) - noise)
        };
        self.hypotheses.iter().enumerate().rev().map(gain).collect()
    }
}
