//! Launches generated scenarios again and again, for one suspect's fault.

use super::explorer::{Explorer, Pace};
use crate::search::minimize::{Candidate, Oracle};
use crate::search::question::{Answer, Sought};
use crate::search::repeat::{Goal, Launched, Series, Tally};
use crate::trial::model::{Outcome, Signature};
use crate::trial::scenario::Scenario;
use latchrig_base::error::Result;
use latchrig_base::stats::Rate;
use std::time::Duration;

/// A failure that takes this long to show gets one launch where others get several. A usual launch takes 0.1 to 1 s.
const SLOW_LAUNCH: Duration = Duration::from_secs(3);

pub struct Repeats<'a> {
    explorer: &'a Explorer<'a>,
    pub series: Series<'a>,
    /// A launch of the best scenario so far that showed the fault.
    pub witness: Option<Launched>,
}

impl<'a> Repeats<'a> {
    pub fn new(explorer: &'a Explorer<'a>, fault: &'a Signature, first_seed: u64) -> Self {
        Self { explorer, series: Series::new(&explorer.runner, Sought::Recorded(fault), first_seed), witness: None }
    }

    pub fn pursue(&mut self, goal: Goal, scenario: &Scenario, pace: Pace, tally: &mut Tally) -> Result<()> {
        tally.pursue(goal, |most| self.launch_at(pace, scenario, most))
    }

    /// Whether the fault shows within so many launches.
    pub fn shows_within(&mut self, most: u64, scenario: &Scenario) -> Result<bool> {
        let mut tally = Tally::default();
        self.pursue(Goal::sightings(1, most), scenario, Pace::Hurried, &mut tally)?;
        Ok(tally.yes > 0)
    }

    /// Each launch has a plan, and so controls, of its own.
    fn launch_at(&mut self, pace: Pace, scenario: &Scenario, most: u64) -> Result<Vec<Answer>> {
        let explorer = self.explorer;
        self.series.launch(most, explorer.settings(pace, 0), || explorer.prepare(scenario))
    }

    /// The controls of a harm are launches too, so that is always slow.
    pub fn is_slow(&self) -> bool {
        let is_harm = |launched: &Launched| launched.signature().is_some_and(|fault| fault.outcome == Outcome::Harm);
        self.series.sighting.iter().chain(&self.witness).any(|one| one.trial.duration >= SLOW_LAUNCH || is_harm(one))
    }

    /// Makes the latest launch that showed the fault the witness.
    pub fn update_witness(&mut self) {
        self.witness = self.series.sighting.take().or(self.witness.take());
    }
}

/// The code of a condition is kept whole. So a reduced scenario is as valid as a generated one, and needs no confinement.
impl Oracle for Repeats<'_> {
    fn launch(&mut self, candidate: &Candidate, most: u64) -> Result<Vec<Answer>> {
        self.launch_at(Pace::Hurried, &candidate.scenario, most)
    }

    fn keep(&mut self, _: &Candidate, _: Rate, _: &str) -> Result<()> {
        self.update_witness();
        Ok(())
    }
}
