//! Whose fault it is when a target fails after an attach. Controls, with nothing attached, decide.
//!
//! A control clears the subject only by failing in the same way.

use super::controls::Blame;
use super::recorder::{Role, Timing, record};
use super::{Plan, Settings, Trial};
use crate::error::Result;
use crate::model::{Aspect, Effect, Failure, Mismatch, Outcome, Phase, Signature};
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// If the target fails by itself, this many failures fall on the attached side alone less than 1 time in 100.
const CONVINCING: u32 = 8;
const MAX_ROUNDS: u32 = 20;
/// A failure that takes a whole timeout to show is given fewer rounds.
const PATIENCE: Duration = Duration::from_secs(30);
/// For a state that we saw the target left in. Few targets stop or trace themselves.
const ROUNDS_FOR_A_STATE: u32 = 2;
/// How many more launches a change gets to come back in, if a child that ends could also have made it.
const ROUNDS_FOR_A_CHANCE_CHANGE: u32 = 4;

pub fn trial_with_controls(plan: &Plan, settings: Settings) -> Result<Trial> {
    let mut own_changes = plan.controls.learned().own_changes.clone();
    loop {
        let (mut trial, timing) = record(plan, settings, Role::Attached, own_changes.clone())?;
        let Some(failure) = trial.failure.clone().filter(|failure| failure.outcome().is_of_the_target()) else {
            return Ok(trial);
        };
        if trial.attaches == 0 {
            return Ok(trial);
        }
        let settings = Settings { thorough: false, hold: false, ..settings };
        let blame =
            Weighing { plan, settings, timing: &timing, failure: &failure, own_changes: &own_changes }.blame()?;
        // A target may change its own state. That is no failure, so the trial starts again and allows for it.
        if let Some(aspect) = changed_aspect(&failure).filter(|_| !blame.is_the_subject_s)
            && own_changes.insert(aspect)
        {
            plan.controls.learned().own_changes.extend(blame.is_shown_by_control.then_some(aspect));
            continue;
        }
        // A subject's death by a signal counts, whatever the target did.
        let crash = trial.findings.failures.iter().find(|other| other.outcome() == Outcome::Crash);
        trial.failure =
            Some(crash.filter(|_| !blame.is_the_subject_s).cloned().unwrap_or_else(|| assigned(failure, &blame)));
        return Ok(trial);
    }
}

fn changed_aspect(failure: &Failure) -> Option<Aspect> {
    match failure.mismatch.as_deref()? {
        Mismatch::Changed { aspect } => Some(*aspect),
        _ => None,
    }
}

fn assigned(mut failure: Failure, blame: &Blame) -> Failure {
    if blame.is_the_subject_s {
        failure.signature.outcome = Outcome::Harm;
    } else {
        if failure.outcome() == Outcome::Harm {
            failure.signature.outcome = Outcome::TargetHang;
        }
        // When in the trial a target fails by itself is chance.
        failure.signature.phase = Phase::Run;
    }
    failure.detail = format!("{}\n{}", failure.detail, blame.reason).trim_start().to_owned();
    failure
}

/// The question of who is to blame for one failure.
struct Weighing<'a> {
    plan: &'a Plan,
    settings: Settings,
    timing: &'a Timing,
    failure: &'a Failure,
    own_changes: &'a BTreeSet<Aspect>,
}

#[derive(Default)]
struct Counts {
    attached: u32,
    attached_failures: u32,
    controls: u32,
    /// A failure of a control that is not the one in question.
    other_failure: Option<Signature>,
}

impl Weighing<'_> {
    fn blame(&self) -> Result<Blame> {
        let remembered = self.plan.controls.learned().blame.get(&self.failure.signature).cloned();
        let is_a_change = changed_aspect(self.failure).is_some();
        let blame = match remembered {
            // The same change in another launch was no chance after all.
            Some(blame) if is_a_change && !blame.is_shown_by_control => Blame { is_the_subject_s: true, ..blame },
            Some(blame) => blame,
            None => self.weigh()?,
        };
        self.plan.controls.learned().blame.insert(self.failure.signature.clone(), blame.clone());
        Ok(blame)
    }

    /// Whether a launch failed in the same way. When in the trial it did is chance.
    fn is_same(&self, other: &Failure) -> bool {
        let (ours, theirs) = (&self.failure.signature, &other.signature);
        let is_same_place = ours.place.is_none() || theirs.place.is_none() || ours.place == theirs.place;
        ours.outcome == theirs.outcome && ours.message == theirs.message && is_same_place
    }

    fn launch(&self, role: Role) -> Result<Vec<Failure>> {
        Ok(record(self.plan, self.settings, role, self.own_changes.clone())?.0.findings.failures)
    }

    fn weigh(&self) -> Result<Blame> {
        let is_state = self.failure.outcome() == Outcome::Harm;
        // A child may end at any moment, and the handler of SIGCHLD then writes to a parked parent's memory.
        let may_be_chance = matches!(changed_aspect(self.failure), Some(Aspect::Children | Aspect::Memory));
        let start = Instant::now();
        let mut counts = Counts { attached: 1, attached_failures: 1, ..Counts::default() };
        loop {
            counts.controls += 1;
            let failures = self.launch(Role::Control(self.timing))?;
            if failures.iter().any(|failure| self.is_same(failure)) {
                let reason = "it also fails in this way with nothing attached".into();
                return Ok(Blame { is_the_subject_s: false, reason, is_shown_by_control: true });
            }
            counts.other_failure = failures.first().map(|failure| failure.signature.clone()).or(counts.other_failure);
            let is_out_of_time = start.elapsed() >= PATIENCE;
            let needs_repeat = if is_state { may_be_chance && counts.attached_failures == 1 } else { !is_out_of_time };
            if needs_repeat {
                counts.attached += 1;
                counts.attached_failures +=
                    u32::from(self.launch(Role::Attached)?.iter().any(|again| self.is_same(again)));
            }
            let is_settled = if is_state {
                let awaits_repeat = may_be_chance && counts.attached_failures == 1;
                counts.controls >= if awaits_repeat { ROUNDS_FOR_A_CHANCE_CHANGE } else { ROUNDS_FOR_A_STATE }
            } else {
                counts.attached_failures >= CONVINCING
                    || counts.controls >= MAX_ROUNDS
                    || (is_out_of_time && counts.controls >= ROUNDS_FOR_A_STATE)
            };
            if is_settled {
                return Ok(self.conclude(&counts, may_be_chance));
            }
        }
    }

    fn conclude(&self, counts: &Counts, may_be_chance: bool) -> Blame {
        let Counts { attached, attached_failures: failures, controls, .. } = *counts;
        let mut reason =
            format!("it failed in {failures} of {attached} launches with the subject, and in 0 of {controls} without");
        let is_the_subject_s = if self.failure.outcome() == Outcome::Harm {
            !may_be_chance || failures > 1
        } else if failures >= CONVINCING || (failures == attached && attached > 1) {
            true
        } else {
            reason += ": too rare to be sure whose fault it is";
            // A parked target runs nothing of its own, unless it has other threads.
            let was_parked = self.failure.signature.phase != Phase::Run;
            let mut begun = self.plan.case.scenario.steps().iter().take(self.failure.step.unwrap_or(0));
            let was_sampled = begun.any(|step| step.has_effect(Effect::StartsSampler));
            // Twice alone is no sign: a target that fails by itself 1 time in 50 often does that in 20 rounds.
            let is_usual = failures > 1 && failures * 2 > attached;
            was_parked || was_sampled || is_usual
        };
        if let Some(other) = &counts.other_failure {
            reason += &format!("\nwith nothing attached it fails in another way: {other}");
        }
        Blame { is_the_subject_s, reason, is_shown_by_control: false }
    }
}
