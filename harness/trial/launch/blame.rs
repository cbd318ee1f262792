//! Makes the launches that the judge needs in order to say whose fault a target's failure is.

use super::recorder::{Role, Timing, record};
use super::{Plan, Settings, Trial};
use crate::trial::judge::{self, ControlKind};
use crate::trial::model::{Failure, Fault, Outcome};
use crate::trial::recording::{ControlLaunch, Controls};
use latchrig_base::error::Result;
use latchrig_inspect::os::Aspect;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// A failure that takes a whole timeout to show is given fewer rounds.
const MAX_CONTROL_TIME: Duration = Duration::from_secs(30);

pub fn trial_with_controls(plan: &Plan, settings: Settings) -> Result<Trial> {
    let mut own_changes = plan.learned().own_changes.clone();
    loop {
        let (mut trial, timing) = record(plan, settings, Role::Attached, own_changes.clone())?;
        let first = trial.findings.failures.first().filter(|failure| failure.outcome().is_of_the_target());
        let Some(failure) = first.filter(|_| trial.attaches > 0).cloned() else { return Ok(trial) };
        let settings = Settings { thorough: false, hold: false, ..settings };
        let controls = controls_for(&failure, plan, settings, &timing, &own_changes)?;
        let is_shown_unattached =
            controls.launches.iter().any(|launch| !launch.is_attached && failure.signature.is_among(&launch.failures));
        trial.recording.controls = Some(controls);
        trial.take_verdict();
        // A target may change its own state. That is no failure, so the trial starts again and allows for it.
        if let Fault::Changed(aspect) = failure.signature.fault
            && trial.failure.as_ref().is_some_and(|standing| standing.outcome() != Outcome::Harm)
            && own_changes.insert(aspect)
        {
            plan.learned().own_changes.extend(is_shown_unattached.then_some(aspect));
            continue;
        }
        return Ok(trial);
    }
}

/// They are launched once for each fault of a plan, and not at every launch that has it.
fn controls_for(
    failure: &Failure,
    plan: &Plan,
    settings: Settings,
    timing: &Timing,
    own_changes: &BTreeSet<Aspect>,
) -> Result<Controls> {
    let known = plan.learned().controls.iter().find(|(known, _)| known.is_same(&failure.signature)).cloned();
    if let Some((earlier, mut controls)) = known {
        // The same change in another launch was no chance after all.
        if matches!(earlier.fault, Fault::Changed(_)) {
            controls.launches.push(ControlLaunch { is_attached: true, failures: vec![earlier] });
        }
        return Ok(controls);
    }
    let start = Instant::now();
    let mut controls = Controls::default();
    while let Some(kind) = judge::next_control(failure, &controls) {
        let is_attached = kind == ControlKind::Attached;
        let role = if is_attached { Role::Attached } else { Role::Control(timing) };
        let (trial, _) = record(plan, settings, role, own_changes.clone())?;
        let failures = trial.findings.failures.into_iter().map(|failure| failure.signature).collect();
        controls.launches.push(ControlLaunch { is_attached, failures });
        controls.is_out_of_time = start.elapsed() >= MAX_CONTROL_TIME;
    }
    plan.learned().controls.push((failure.signature.clone(), controls.clone()));
    Ok(controls)
}
