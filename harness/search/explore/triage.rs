//! From a failure that was seen once to its cause: confirm it by repeats, reduce it, and measure what is left.

use super::compose::{self, Judging};
use super::journal::Suspect;
use super::knowledge::Knowledge;
use super::launcher::{Launched, Launcher, Pace, is_the_subject_s};
use super::property::Property;
use super::reduction::Reduction;
use super::repeats::Repeats;
use super::state::TargetState;
use super::vocabulary::Id;
use crate::error::{Cause, Result};
use crate::model::Outcome;
use crate::scenario::Scenario;
use crate::search::minimize::OUT_OF_TIME;
use crate::stats::Rate;
use std::time::{Duration, Instant};

/// A failure that comes back this many times in a row is steady.
const STEADY: u64 = 4;
/// Any other is confirmed if it comes back this often in so many launches.
const FLAKY: Rate = Rate { count: 2, of: 30 };
/// What a reduction may assume of a steady failure: one pass then refutes a candidate.
const STEADY_RATE: Rate = Rate { count: 8, of: 8 };
/// A failure that takes this long to show gets one launch where others get several.
const SLOW: Duration = Duration::from_secs(3);
/// How many launches a failure gets to show in without the threads that move, or when it is slow.
const FEW: u64 = 6;

pub struct Triage<'a> {
    pub launcher: &'a Launcher<'a>,
    pub knowledge: Knowledge<'a>,
    pub baseline: &'a TargetState,
    pub jobs: usize,
    pub deadline: Option<Instant>,
}

pub enum Verdict {
    Confirmed(Box<Confirmed>),
    Unconfirmed {
        repeats: Rate,
        reason: &'static str,
    },
    /// The run ended before the repeats did.
    CutShort,
}

pub struct Confirmed {
    pub reduced: Suspect,
    pub is_minimal: bool,
    /// The conditions before any was exchanged for a simpler one.
    pub pruned: Vec<Id>,
    pub scenario: Scenario,
    pub rate: Rate,
    pub is_slow: bool,
    pub witness: Launched,
    /// The other failures that the reduction met.
    pub others: Vec<Suspect>,
}

/// `None` if the time ran out or the user interrupted, which is no error here.
fn unless_cut_short<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.cause == Cause::Interrupted || error.kind == OUT_OF_TIME => Ok(None),
        result => result.map(Some),
    }
}

fn is_steady(rate: Rate) -> bool {
    rate.of > 0 && rate.count == rate.of
}

fn is_slow(repeats: &Repeats) -> bool {
    let took_long = |launched: &Launched| launched.trial.duration >= SLOW;
    // The controls of a harm are launches too.
    repeats.signature.outcome == Outcome::Harm || repeats.latest.iter().chain(&repeats.witness).any(took_long)
}

impl<'a> Triage<'a> {
    pub fn run(&self, suspect: &Suspect) -> Result<Verdict> {
        let mut suspect = suspect.clone();
        let mut repeats = self.repeats(&suspect);
        let mut rate = Rate::default();
        match unless_cut_short(self.confirm(&mut suspect, &mut repeats, &mut rate))? {
            None => Ok(Verdict::CutShort),
            Some(Err(reason)) => Ok(Verdict::Unconfirmed { repeats: rate, reason }),
            Some(Ok(())) => self.reduce(suspect, repeats, rate),
        }
    }

    fn repeats(&self, suspect: &Suspect) -> Repeats<'a> {
        let mut repeats = Repeats::new(self.launcher, suspect.signature.clone(), suspect.seed, self.jobs);
        repeats.deadline = self.deadline;
        repeats
    }

    fn scenario(&self, suspect: &Suspect) -> Scenario {
        compose::scenario(self.knowledge.vocabulary, &suspect.ids, suspect.judging)
    }

    /// Gives the reason if it is not confirmed. It may change the suspect to one that shows the failure better.
    fn confirm(
        &self,
        suspect: &mut Suspect,
        repeats: &mut Repeats<'a>,
        rate: &mut Rate,
    ) -> Result<std::result::Result<(), &'static str>> {
        let scenario = self.scenario(suspect);
        // A subject that was only slow passes when it is given the usual time.
        if suspect.signature.outcome == Outcome::Hang {
            repeats.measure(&scenario, rate, FEW, Pace::Thorough, |rate| rate.count > 0)?;
            return Ok(if rate.count > 0 { Ok(()) } else { Err("it did not come back with the usual timeout") });
        }
        repeats.measure(&scenario, rate, 1, Pace::Hurried, |_| false)?;
        let needed = if is_slow(repeats) { 1 } else { STEADY };
        repeats.measure(&scenario, rate, needed, Pace::Hurried, |_| false)?;
        if is_steady(*rate) {
            return Ok(Ok(()));
        }
        if self.is_worded_anew(repeats, *rate) {
            repeats.is_wording_loose = true;
            *rate = Rate::default();
        } else if self.may_be_a_torn_read(suspect) {
            return self.confirm_in_motion(suspect, repeats, rate);
        }
        let most = if is_the_subject_s(suspect.signature.outcome) && !is_slow(repeats) { FLAKY.of } else { FEW };
        repeats.measure(&scenario, rate, most, Pace::Hurried, |rate| rate.count >= STEADY)?;
        if rate.count >= FLAKY.count {
            return Ok(Ok(()));
        }
        Ok(Err(if rate.count == 0 { "it did not come back" } else { "it came back too seldom to be reduced" }))
    }

    /// Whether every repeat failed with the same outcome, and each in other words.
    fn is_worded_anew(&self, repeats: &Repeats, rate: Rate) -> bool {
        let failures = repeats.others.iter().filter_map(|(_, launched)| launched.trial.failure.as_ref());
        let alike = failures.filter(|failure| failure.outcome() == repeats.signature.outcome).count();
        rate.of >= STEADY && alike as u64 == rate.of
    }

    fn is_in_motion(&self, id: Id) -> bool {
        let condition = &self.knowledge.vocabulary[id];
        condition.has(Property::StartsMovingThreads) || condition.has(Property::SendsSignals)
    }

    fn may_be_a_torn_read(&self, suspect: &Suspect) -> bool {
        matches!(suspect.signature.outcome, Outcome::Wrong | Outcome::Error)
            && self.scenario(suspect).racy.is_none()
            && suspect.ids.iter().any(|&id| self.is_in_motion(id))
    }

    /// A tool may misread a moving thread now and then. That counts only above the catalog's ceilings, or if the
    /// failure also shows in a target that stands still.
    fn confirm_in_motion(
        &self,
        suspect: &mut Suspect,
        repeats: &mut Repeats<'a>,
        rate: &mut Rate,
    ) -> Result<std::result::Result<(), &'static str>> {
        let mut still = suspect.clone();
        still.ids.retain(|&id| !self.is_in_motion(id));
        let mut when_still = Rate::default();
        repeats.measure(&self.scenario(&still), &mut when_still, FEW, Pace::Hurried, |rate| rate.count > 0)?;
        if when_still.count > 0 {
            *suspect = still;
            *rate = Rate::default();
            return self.confirm(suspect, repeats, rate);
        }
        let by_rate = Suspect { judging: Judging::ByRate, ..suspect.clone() };
        let launched = self.launcher.launch(&self.scenario(&by_rate), suspect.seed, Pace::Hurried)?;
        let Some(failure) = launched.trial.failure.filter(|failure| is_the_subject_s(failure.outcome())) else {
            return Ok(Err("a thread was moving, and over many attaches the rate is within the catalog's ceilings"));
        };
        *suspect = Suspect { signature: failure.signature, ..by_rate };
        *repeats = self.repeats(suspect);
        *rate = Rate::default();
        self.confirm(suspect, repeats, rate)
    }

    fn reduce(&self, suspect: Suspect, mut repeats: Repeats<'a>, mut rate: Rate) -> Result<Verdict> {
        repeats.witness = repeats.latest.take();
        repeats.others.clear();
        let is_flaky = !is_steady(rate);
        let is_a_finding = is_the_subject_s(suspect.signature.outcome);
        let assumed = if is_flaky { rate } else { STEADY_RATE };
        let mut reduction = Reduction::new(self.knowledge, &mut repeats, &suspect.ids, suspect.judging, assumed);
        let finished = reduction.remove_conditions(is_flaky).and_then(|()| reduction.simplify());
        let is_minimal = unless_cut_short(finished)?.is_some();
        let scenario = reduction.scenario();
        let Reduction { ids, pruned, tried, .. } = reduction;
        let others = self.other_suspects(&mut repeats, &tried, suspect.judging);

        let is_slow = is_slow(&repeats);
        if scenario != self.scenario(&suspect) {
            rate = Rate::default();
        }
        // The rate is measured anew, since the reduction took each scenario for having failed.
        if is_a_finding && (rate.of == 0 || suspect.signature.outcome != Outcome::Hang) {
            let (least, most) = if is_slow { (1, FEW) } else { (STEADY, FLAKY.of) };
            let most = most.max(rate.of + 1);
            let wanted = least.max(rate.of + 1);
            repeats.latest = None;
            let is_enough = |rate: Rate| rate.of >= wanted && (is_steady(rate) || is_slow);
            unless_cut_short(repeats.measure(&scenario, &mut rate, most, Pace::Thorough, is_enough))?;
            repeats.witness = repeats.latest.take().or(repeats.witness.take());
        }
        let Some(witness) = repeats.witness else { return Ok(Verdict::CutShort) };
        let signature = witness.trial.failure.as_ref().map_or(suspect.signature, |failure| failure.signature.clone());
        let state = witness.state().map(|state| state.beyond(self.baseline));
        let reduced = Suspect { ids, judging: suspect.judging, seed: witness.settings.seed, signature, state };
        Ok(Verdict::Confirmed(Box::new(Confirmed {
            reduced,
            is_minimal,
            pruned,
            scenario,
            rate,
            is_slow,
            witness,
            others,
        })))
    }

    fn other_suspects(&self, repeats: &mut Repeats, tried: &[(Vec<Id>, Scenario)], judging: Judging) -> Vec<Suspect> {
        let suspect = |(scenario, launched): (Scenario, Launched)| {
            let (ids, _) = tried.iter().find(|(_, one)| *one == scenario)?;
            let state = launched.state().map(|state| state.beyond(self.baseline));
            let signature = launched.trial.failure?.signature;
            Some(Suspect { ids: ids.clone(), judging, seed: launched.settings.seed, signature, state })
        };
        std::mem::take(&mut repeats.others).into_iter().filter_map(suspect).collect()
    }
}
