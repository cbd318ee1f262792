//! Whether a written scenario already explains a reduced failure.
//!
//! The message alone never decides, since two causes may share one. The written scenario must have all that the
//! reduced one needs, and must fail in the same way for this subject on this interpreter.

use super::launcher::{Launcher, Pace};
use crate::campaign::untried;
use crate::error::Result;
use crate::expectations::Expectations;
use crate::interpreter::Trait;
use crate::model::{Signature, Step};
use crate::scenario::Scenario;
use crate::search::question::{Answer, Sought};
use crate::stats::Rate;

/// Of the scenarios that have all of a cause, only the smallest so many are launched.
const MOST_SCENARIOS: usize = 4;
const MOST_LAUNCHES: u64 = 20;

pub struct Explanations<'a> {
    pub catalog: &'a [Scenario],
    pub expectations: &'a Expectations,
}

impl Explanations<'_> {
    /// The name of the scenario that explains the failure. `rate` is how often `reduced` shows it.
    pub fn find(
        &self,
        launcher: &Launcher,
        reduced: &Scenario,
        signature: &Signature,
        rate: Rate,
    ) -> Result<Option<String>> {
        let is_shared = launcher.python.has(Trait::Shared);
        let mut candidates: Vec<_> =
            self.catalog.iter().filter(|written| covers(written, reduced, is_shared)).collect();
        candidates.sort_by_key(|written| (written.build != reduced.build, size(written)));
        if let Some(name) = self.expected(launcher, candidates.iter().copied().chain([reduced]), signature)? {
            return Ok(Some(name));
        }
        // Enough to see the failure 19 times in 20, if it is as frequent there as here.
        let launches = if rate.count == rate.of { 1 } else { (3 * rate.of / rate.count.max(1)).min(MOST_LAUNCHES) };
        let mut launched_scenarios = 0;
        for written in candidates {
            if launched_scenarios == MOST_SCENARIOS {
                break;
            }
            if launcher.prepare(written.clone())?.is_err() {
                continue;
            }
            launched_scenarios += 1;
            for seed in 0..launches {
                let trial = launcher.launch(written, seed, Pace::Hurried)?.trial;
                if Sought::Recorded(signature).shows_in(&trial) == Answer::Yes {
                    return Ok(Some(written.name.to_string()));
                }
            }
        }
        Ok(None)
    }

    /// The first of these for which the expectations file has this very failure.
    fn expected<'s>(
        &self,
        launcher: &Launcher,
        scenarios: impl Iterator<Item = &'s Scenario>,
        signature: &Signature,
    ) -> Result<Option<String>> {
        for scenario in scenarios.filter(|scenario| self.expectations.mentions(&scenario.name.0)) {
            let result = untried(&launcher.case(scenario.clone()), &launcher.prepare(scenario.clone())?);
            if self.expectations.expects(&result, signature) {
                return Ok(Some(scenario.name.to_string()));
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
    let (mut step, mut wanted) = (normalized(step, is_static), normalized(wanted, is_static));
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
