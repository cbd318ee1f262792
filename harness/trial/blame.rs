//! Whose fault it is when a target fails after an attach. Controls, with nothing attached, decide.

use super::session::{Course, Session};
use super::{Plan, Settings};
use crate::error::Result;
use crate::outcome::{Failure, Outcome, Phase};
use std::sync::PoisonError;
use std::time::{Duration, Instant};

/// If the target fails by itself, this many failures fall on the attached side alone less than 1 time in 100.
const CONVINCING: u32 = 8;
const MAX_ROUNDS: u32 = 20;
/// A failure that takes a whole timeout to show is given fewer rounds.
const PATIENCE: Duration = Duration::from_secs(30);
/// For a state that we saw the target left in. Few targets stop or trace themselves.
const ROUNDS_FOR_A_STATE: u32 = 2;

pub fn is_target_s_trouble(failure: &Failure) -> bool {
    matches!(failure.outcome(), Outcome::Harm | Outcome::TargetCrash | Outcome::TargetHang)
}

pub fn assign(plan: &Plan, settings: Settings, course: &Course, failure: &mut Failure) -> Result<()> {
    if !course.touched || !is_target_s_trouble(failure) {
        return Ok(());
    }
    let known = || plan.blamed.lock().unwrap_or_else(PoisonError::into_inner);
    let remembered = known().get(&failure.signature).cloned();
    let (outcome, reason) = match remembered {
        Some(verdict) => verdict,
        None => weigh(plan, settings, course, failure)?,
    };
    known().insert(failure.signature.clone(), (outcome, reason.clone()));
    failure.signature.outcome = outcome;
    // When in the trial a target fails by itself is chance.
    if outcome != Outcome::Harm {
        failure.signature.phase = Phase::Run;
    }
    failure.detail = format!("{}\n{reason}", failure.detail).trim_start().to_owned();
    Ok(())
}

fn weigh(plan: &Plan, settings: Settings, course: &Course, failure: &Failure) -> Result<(Outcome, String)> {
    let is_state = failure.outcome() == Outcome::Harm;
    let its_own = if is_state { Outcome::TargetHang } else { failure.outcome() };
    let (start, mut controls, mut attached, mut failures) = (Instant::now(), 0, 1, 1);
    while controls < if is_state { ROUNDS_FOR_A_STATE } else { MAX_ROUNDS } && failures < CONVINCING {
        controls += 1;
        if Session::control(plan, settings, course)?.is_some_and(|control| is_target_s_trouble(&control)) {
            return Ok((its_own, "it also fails with nothing attached".into()));
        }
        if !is_state && start.elapsed() < PATIENCE {
            attached += 1;
            failures += u32::from(
                Session::attached(plan, settings)?.0.failure.is_some_and(|again| is_target_s_trouble(&again)),
            );
        } else if controls >= ROUNDS_FOR_A_STATE && start.elapsed() >= PATIENCE {
            break;
        }
    }
    let counts =
        format!("it failed in {failures} of {attached} launches with the subject, and in 0 of {controls} without");
    if is_state || failures >= CONVINCING || (failures == attached && attached > 1) {
        return Ok((Outcome::Harm, counts));
    }
    // A parked target runs nothing of its own, unless it has other threads.
    let was_parked = failure.signature.phase != Phase::Run;
    let mut begun = plan.case.scenario.steps().iter().take(failure.step.unwrap_or(0));
    let was_sampled = begun.any(|step| step.has_effect(crate::model::Effect::StartsSampler));
    // Twice alone is no sign: a target that fails by itself 1 time in 50 often does that in 20 rounds.
    let is_usual = failures > 1 && failures * 2 > attached;
    Ok((
        if was_parked || was_sampled || is_usual { Outcome::Harm } else { its_own },
        format!("{counts}: too rare to be sure whose fault it is"),
    ))
}
