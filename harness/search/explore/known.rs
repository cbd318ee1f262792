//! Whether a written scenario already explains a reduced failure.
//!
//! The message alone never decides, since two causes may share one. The written scenario must have all that the
//! reduced one needs, and must fail in the same way for this subject on this interpreter.

use super::explorer::{Explorer, case_with};
use super::repeats::Repeats;
use crate::search::campaign::untried;
use crate::search::repeat::launches_to_see;
use crate::trial::interpreter::Trait;
use crate::trial::model::{Signature, Step};
use crate::trial::scenario::Scenario;
use latchrig_base::error::Result;
use latchrig_base::stats::Rate;

/// Of the scenarios that have all of a cause, only the smallest so many are launched, and each at most so often. That
/// is enough for a rate of 14%, about the lowest that triage confirms.
const MAX_SCENARIOS: usize = 4;
const MAX_LAUNCHES: u64 = 20;
/// The chance of missing the failure in a scenario that has it as often as the reduced one.
const DOUBT: f64 = 0.05;

impl Explorer<'_> {
    /// The name of the scenario that explains the failure. `rate` is how often `reduced` shows it.
    pub fn explain(&self, reduced: &Scenario, signature: &Signature, rate: Rate) -> Result<Option<String>> {
        let catalog = self.request.catalog;
        let expectations = self.request.expectations;
        let is_shared = self.case.python.has(Trait::Shared);
        let mut candidates: Vec<_> = catalog.iter().filter(|written| covers(written, reduced, is_shared)).collect();
        candidates.sort_by_key(|written| (written.build != reduced.build, size(written)));
        for scenario in candidates.iter().copied().chain([reduced]).filter(|one| expectations.mentions(&one.name.0)) {
            if expectations.expects(&untried(&case_with(self.case, scenario), &self.prepare(scenario)?), signature) {
                return Ok(Some(scenario.name.to_string()));
            }
        }
        let launches = launches_to_see(rate.count.max(1) as f64 / rate.of.max(1) as f64, DOUBT).min(MAX_LAUNCHES);
        let can_run = |written: &&Scenario| !matches!(self.prepare(written), Ok(Err(_)));
        for written in candidates.into_iter().filter(can_run).take(MAX_SCENARIOS) {
            if Repeats::new(self, signature, 0).shows_within(launches, written)? {
                return Ok(Some(written.name.to_string()));
            }
        }
        Ok(None)
    }
}

fn size(scenario: &Scenario) -> usize {
    scenario.steps().iter().filter(|step| !step.is_checkpoint()).count() + scenario.requires.packages.len()
}

/// Whether `written` has each step and setting of `reduced`. `is_shared` is said of the interpreter.
pub fn covers(written: &Scenario, reduced: &Scenario, is_shared: bool) -> bool {
    let has_settings = (reduced.build.is_none() || reduced.build == written.build)
        && (written.unprivileged || !reduced.unprivileged)
        && reduced.env.iter().all(|(name, value)| written.env.get(name) == Some(value))
        && reduced.python_args.iter().all(|word| written.python_args.contains(word))
        && reduced.checks.iter().all(|claim| written.checks.contains(claim));
    let is_static = !is_shared && written.build.is_none();
    let has_step = |wanted: &Step| written.steps().iter().any(|step| is_at_least(step, wanted, is_static));
    let is_comparable = written.script().is_none() && !written.is_command() && written.debugger.is_none();
    is_comparable && written.expect.is_none() && has_settings && reduced.steps().iter().all(has_step)
}

/// Whether `step` does what `wanted` does, at the same size or a larger one.
fn is_at_least(step: &Step, wanted: &Step, is_static: bool) -> bool {
    let mut step = normalized(step, is_static);
    let mut wanted = normalized(wanted, is_static);
    for ((_, size), (_, least)) in step.sizes_mut().into_iter().zip(wanted.sizes_mut()) {
        *size = (*size).min(*least);
    }
    step == wanted
}

/// Without the differences of spelling between two steps that do the same.
fn normalized(step: &Step, is_static: bool) -> Step {
    let mut step = step.clone();
    match &mut step {
        Step::Exec { code } => *code = code.trim_end().to_owned(),
        Step::KeepAttached { rate, samples } => (*rate, *samples) = (1, 1),
        Step::MapPage { of, .. } | Step::MapFile { of, .. } | Step::Damage { of, .. }
            if is_static && of == "executable" =>
        {
            *of = "runtime".into();
        }
        _ => {}
    }
    step
}
