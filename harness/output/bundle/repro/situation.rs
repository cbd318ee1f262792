//! The failure that a reproducer is written for.

use super::python;
use crate::output::bundle::Index;
use crate::trial::model::{Outcome, Step};
use crate::trial::project::Project;
use crate::trial::recording::{Attach, Event, TargetFailure};
use crate::trial::scenario::Scenario;
use crate::trial::{Plan, Trial};
use std::path::Path;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Paths {
    /// The script prefers the interpreter, the tool and the packages that the failure was seen with, where they exist.
    Local,
    /// The script has no path of this machine's, for pasting into a report.
    Portable,
}

#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub index: &'a Index,
    /// It has `{env:NAME}` in place of each secret.
    pub plan: &'a Plan,
    pub trial: &'a Trial,
    pub project: &'a Project,
    pub paths: Paths,
}

impl<'a> Situation<'a> {
    pub fn scenario(&self) -> &'a Scenario {
        &self.plan.case.scenario
    }

    pub fn outcome(&self) -> Outcome {
        self.index.failure.outcome()
    }

    /// The last step that the target had begun, counted from 1.
    pub fn step_number(&self) -> Option<usize> {
        self.index.failure.step
    }

    pub fn failing_step(&self) -> Option<&'a Step> {
        self.scenario().steps().get(self.step_number()?.checked_sub(1)?)
    }

    /// Each attach with the number of its step, in the order of time.
    fn attaches(&self) -> impl Iterator<Item = (Option<usize>, &'a Attach)> {
        self.trial.recording.entries.iter().filter_map(|entry| match &entry.event {
            Event::Attach(attach) => Some((entry.step, &**attach)),
            _ => None,
        })
    }

    /// The attach that failed, or the last before the target did.
    pub fn last_attach(&self) -> Option<&'a Attach> {
        Some(self.attaches().last()?.1)
    }

    /// How often the process of the last attach was attached to in the failing step.
    pub fn attaches_to_failing_process(&self) -> usize {
        let pid = |attach: &Attach| attach.windows.first().map(|window| window.pid);
        let last = (self.step_number(), self.last_attach().and_then(pid));
        self.attaches().filter(|&(step, attach)| (step, pid(attach)) == last).count().max(1)
    }

    pub fn target_failure(&self) -> Option<&'a TargetFailure> {
        self.trial.recording.target_failure()
    }

    pub fn local_path(&self, path: &Path) -> Option<String> {
        (self.paths == Paths::Local).then(|| python::string(&path.to_string_lossy()))
    }

    /// An expression for the program at `path` if it is there, and else for `otherwise`.
    pub fn program(&self, path: &Path, otherwise: String) -> String {
        match self.local_path(path) {
            Some(path) => format!("shutil.which({path}) or {otherwise}"),
            None => otherwise,
        }
    }
}
