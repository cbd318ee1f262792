//! The failure that a reproducer is written for.

use super::python;
use crate::bundle::Index;
use crate::model::{Failure, Mismatch, Step};
use crate::project::Project;
use crate::recording::{Attach, Event, TargetFailure};
use crate::scenario::Scenario;
use crate::trial::{Plan, Trial};
use std::path::Path;

/// Why no short script can assert a failure, as a sentence for the user.
#[derive(Debug)]
pub struct Unassertable(pub String);

impl From<&str> for Unassertable {
    fn from(reason: &str) -> Self {
        Self(reason.into())
    }
}

impl From<askama::Error> for Unassertable {
    fn from(error: askama::Error) -> Self {
        Self(format!("The script could not be written: {error}."))
    }
}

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

    pub fn failure(&self) -> &'a Failure {
        &self.index.failure
    }

    pub fn failing_step(&self) -> Option<&'a Step> {
        self.scenario().steps().get(self.failure().step?.checked_sub(1)?)
    }

    pub fn mismatch(&self) -> Option<&'a Mismatch> {
        self.failure().mismatch.as_deref()
    }

    /// The attaches of the step at which the failure showed, in the order of time.
    pub fn attaches(&self) -> Vec<&'a Attach> {
        let entries = self.trial.recording.entries.iter().filter(|entry| entry.step == self.failure().step);
        let attaches = entries.filter_map(|entry| match &entry.event {
            Event::Attach(attach) => Some(&**attach),
            _ => None,
        });
        attaches.collect()
    }

    pub fn target_failure(&self) -> Option<&'a TargetFailure> {
        self.trial.recording.entries.iter().find_map(|entry| match &entry.event {
            Event::TargetFailure(failure) => Some(failure),
            _ => None,
        })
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
