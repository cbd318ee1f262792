//! From a failure that was seen once to its cause: confirm it by repeats, reduce it, and measure what is left.

use super::compose::{self, Judging};
use super::explorer::{Explorer, Pace, case_with};
use super::journal::{Finding, Suspect};
use super::property::Property;
use super::reduction::Reduction;
use super::repeats::Repeats;
use super::vocabulary::Id;
use crate::search::question::{Sought, caused_by_subject, is_same_class};
use crate::search::repeat::{Goal, Launched, Tally, unless_cut_short};
use crate::trial::model::Outcome;
use crate::trial::scenario::Scenario;
use latchrig_base::error::{Error, Result};
use latchrig_base::stats::Rate;
use latchrig_base::yaml;

/// A failure that comes back this many times in a row is steady. One of rate 50% does that once in 16 times.
const STEADY_LAUNCHES: u64 = 4;
/// Any other is confirmed if it comes back this often in so many launches, as one of rate 15% does 19 times in 20.
const CONFIRMING: Rate = Rate { count: 2, of: 30 };
/// What a reduction may assume of a steady failure: enough for one pass to refute a candidate.
const STEADY_TALLY: Tally = Tally::new(8, 0);
/// For a slow failure, or one without the threads that move. They show a rate of 40% 19 times in 20.
const FEW_LAUNCHES: u64 = 6;

pub struct Triage<'a> {
    pub explorer: &'a Explorer<'a>,
    pub jobs: usize,
}

pub enum Triaged {
    Confirmed(Box<Confirmed>),
    /// With its repeats, and the reason.
    Unconfirmed(Rate, &'static str),
}

pub struct Confirmed {
    /// It has no files yet.
    pub finding: Finding,
    pub scenario: Scenario,
    /// The conditions before any was exchanged for a simpler one.
    pub pruned: Vec<Id>,
    pub witness: Launched,
    /// The other failures that the reduction met.
    pub others: Vec<Suspect>,
    /// The index of an earlier finding that has the same cause.
    pub duplicate_of: Option<usize>,
}

impl Triage<'_> {
    pub fn run(&self, suspect: &Suspect) -> Result<Triaged> {
        let scenario = self.scenario(suspect);
        let outcome = suspect.signature.outcome;
        let mut repeats = self.repeats(suspect);
        let mut tally = Tally::default();
        // A subject that was only slow passes when it is given the usual time.
        if outcome == Outcome::Hang {
            repeats.pursue(Goal::sightings(1, FEW_LAUNCHES), &scenario, Pace::Thorough, &mut tally)?;
            let refuted = Triaged::Unconfirmed(tally.rate_of_launches(), "it did not come back with the usual timeout");
            return if tally.yes > 0 { self.reduce(suspect, repeats, tally) } else { Ok(refuted) };
        }
        repeats.pursue(Goal::launches(1), &scenario, Pace::Hurried, &mut tally)?;
        if !repeats.is_slow() {
            repeats.pursue(Goal::launches(STEADY_LAUNCHES), &scenario, Pace::Hurried, &mut tally)?;
        }
        if tally.is_steady(1) {
            return self.reduce(suspect, repeats, tally);
        }
        let faults = repeats.series.others.iter().filter_map(Launched::signature);
        let message_varies =
            faults.filter(|fault| is_same_class(fault, &suspect.signature)).count() as u64 == STEADY_LAUNCHES;
        if message_varies {
            log::debug!("each repeat of `{}` had other words, so any of its class will do", suspect.signature);
            repeats.series.question.sought = Sought::Class(&suspect.signature);
            tally = Tally::default();
        } else if matches!(outcome, Outcome::Wrong | Outcome::Error)
            && scenario.racy.is_none()
            && suspect.ids.iter().any(|&id| self.is_in_motion(id))
        {
            return self.run_in_motion(suspect, tally);
        }
        let is_cheap = caused_by_subject(outcome) && outcome != Outcome::Harm && !repeats.is_slow();
        let most = if is_cheap { CONFIRMING.of } else { FEW_LAUNCHES };
        repeats.pursue(Goal::sightings(STEADY_LAUNCHES, most), &scenario, Pace::Hurried, &mut tally)?;
        if tally.yes >= CONFIRMING.count {
            return self.reduce(suspect, repeats, tally);
        }
        let reason = if tally.yes == 0 { "it did not come back" } else { "it came back too seldom to be reduced" };
        Ok(Triaged::Unconfirmed(tally.rate_of_launches(), reason))
    }

    fn repeats<'s>(&'s self, suspect: &'s Suspect) -> Repeats<'s> {
        let mut repeats = Repeats::new(self.explorer, &suspect.signature, suspect.seed.wrapping_add(1));
        repeats.series.jobs = self.jobs;
        repeats.series.deadline = self.explorer.last_moment();
        repeats
    }

    fn scenario(&self, suspect: &Suspect) -> Scenario {
        compose::scenario(&self.explorer.vocabulary, &suspect.ids, suspect.judging)
    }

    fn is_in_motion(&self, id: Id) -> bool {
        let condition = &self.explorer.vocabulary[id];
        condition.has(Property::StartsMovingThreads) || condition.has(Property::SendsSignals)
    }

    /// A tool may misread a moving thread now and then. That counts only if the failure also shows in a target that
    /// stands still, or above the catalog's ceilings.
    fn run_in_motion(&self, suspect: &Suspect, tally: Tally) -> Result<Triaged> {
        let mut still = suspect.clone();
        still.ids.retain(|&id| !self.is_in_motion(id));
        if self.repeats(&still).shows_within(FEW_LAUNCHES, &self.scenario(&still))? {
            return self.run(&still);
        }
        let by_rate = Suspect { judging: Judging::ByRate, ..suspect.clone() };
        let launched = self.explorer.launch(&by_rate.ids, by_rate.judging, by_rate.seed)?;
        match launched.signature().filter(|fault| caused_by_subject(fault.outcome)) {
            Some(fault) => self.run(&Suspect { signature: fault.clone(), ..by_rate }),
            None => {
                let reason = "a thread was moving, and over many attaches the rate is within the catalog's ceilings";
                Ok(Triaged::Unconfirmed(tally.rate_of_launches(), reason))
            }
        }
    }

    fn reduce(&self, suspect: &Suspect, mut repeats: Repeats, mut tally: Tally) -> Result<Triaged> {
        let explorer = self.explorer;
        let judging = suspect.judging;
        repeats.update_witness();
        let others = std::mem::take(&mut repeats.series.others);
        repeats.series.question.usual_faults = others.iter().filter_map(Launched::signature).cloned().collect();
        let is_flaky = !tally.is_steady(1);
        let assumed = if is_flaky { tally } else { STEADY_TALLY };
        let mut reduction = Reduction::new(explorer.knowledge(), &mut repeats, suspect, assumed);
        let is_minimal = unless_cut_short(reduction.run(is_flaky))?.is_some();
        let scenario = reduction.reducer.best.scenario.clone();
        let Reduction { ids, pruned, tried, .. } = reduction;
        let as_suspect = |other: &Launched| {
            let launched = &other.plan.as_ref()?.case.scenario;
            let (ids, _) =
                tried.iter().find(|(_, scenario)| case_with(explorer.case, scenario).scenario == *launched)?;
            explorer.suspect(ids.clone(), judging, other).filter(|other| caused_by_subject(other.signature.outcome))
        };
        let others = repeats.series.others.iter().filter_map(as_suspect).collect();

        // The rate is measured anew, since the reduction took each scenario for having failed.
        let is_slow = repeats.is_slow();
        if scenario != self.scenario(suspect) {
            tally = Tally::default();
        }
        let outcome = suspect.signature.outcome;
        // A bundle needs one thorough launch, which only the confirmation of a hang has made already.
        if caused_by_subject(outcome) && (tally.launches() == 0 || outcome != Outcome::Hang) {
            let one_more = tally.launches() + 1;
            let most = if is_slow { one_more } else { CONFIRMING.of.max(one_more) };
            let goal = Goal::Rate { steady: STEADY_LAUNCHES.max(one_more), least: most, sightings: 0, most };
            repeats.series.sighting = None;
            unless_cut_short(repeats.pursue(goal, &scenario, Pace::Thorough, &mut tally))?;
            repeats.update_witness();
        }
        let lost = || Error::unable("no launch of a confirmed failure was kept");
        let witness = repeats.witness.ok_or_else(lost)?;
        let reduced = explorer.suspect(ids, judging, &witness).ok_or_else(lost)?;
        let scenario = explorer.titled(&scenario, &reduced);
        let finding = Finding {
            is_minimal,
            cause: explorer.knowledge().cause(&reduced.ids, reduced.state.as_ref()),
            scenario: yaml::to_string(&scenario)?,
            steps: scenario.steps().iter().map(ToString::to_string).collect(),
            detail: witness.trial.failure.as_ref().map(|failure| failure.detail.clone()).unwrap_or_default(),
            rate: tally.rate_of_launches(),
            is_slow,
            sightings: 1,
            variants: Vec::from_iter((is_minimal && pruned != reduced.ids).then(|| pruned.clone())),
            known: None,
            bundle: None,
            scenario_file: None,
            reduced,
        };
        Ok(Triaged::Confirmed(Box::new(Confirmed { finding, scenario, pruned, witness, others, duplicate_of: None })))
    }
}
