//! One trial: launch a target, attach the subject wherever the program allows, and record what happens.
//!
//! The trial decides nothing. It hands each entry of its recording to the judge, and stops when the judge has found a
//! failure, so that the target is still there to take evidence from.

mod attach;
mod blame;
mod case;
mod channel;
mod command;
mod crash;
mod evidence;
mod failure;
mod follower;
mod held;
mod interference;
mod invocation;
mod job_control;
mod launch;
mod learned;
mod printed;
mod recorder;
mod remark;
mod rigged;
mod sampler;
mod secrets;
mod window;

pub use case::{Case, Plan, confinement_of};
pub use evidence::{Evidence, Exchange, Survey};
pub use held::Held;
pub use interference::VettedTrials;
pub use launch::DEFAULT_TIMEOUT;
use remark::Remark;

use crate::chaos::{self, Chaos};
use crate::error::{Error, Result};
use crate::evidence::View;
use crate::model::{Failure, Findings, Signature};
use crate::recording::{Recording, TargetEvent};
use crate::values::{Period, is_default};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// What may differ between two trials of one case.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    pub seed: u64,
    /// Overrides the scenario's.
    pub timeout: Option<Duration>,
    /// How long a launch may take, even if it gets on.
    pub deadline: Option<Duration>,
    /// Overrides the scenario's.
    pub attaches: Option<u32>,
    /// Whether to survey the target at each checkpoint, even if nothing fails.
    pub surveys: bool,
    /// Whether to take the evidence that only a bundle has a use for, such as native stacks.
    pub thorough: bool,
    /// Whether a launch that fails is kept alive.
    pub hold: bool,
    pub chaos: Chaos,
    /// Without the watch for crashes.
    pub unwatched: bool,
    /// Whether a command gets our own standard input.
    pub passes_input: bool,
}

#[derive(Debug, Default)]
pub struct Trial {
    /// The failure that stands, once controls have shown whose it is. Without one, the trial is a pass unless
    /// `findings.not_judged` says why it is none.
    pub failure: Option<Failure>,
    /// The other tests that failed in the same launch.
    pub further_failures: Vec<Failure>,
    pub findings: Findings,
    pub recording: Recording,
    pub attaches: u64,
    /// Only of a failure.
    pub evidence: Evidence,
    /// Of the latest checkpoint, if the settings ask for it.
    pub survey: Option<Survey>,
    pub duration: Duration,
    pub held: Option<Held>,
    pub chaos: Option<chaos::Applied>,
    pub conditions: Conditions,
}

impl Trial {
    pub fn failures(&self) -> impl Iterator<Item = &Failure> {
        self.failure.iter().chain(&self.further_failures)
    }

    /// Makes the first failure that is wanted the one that the trial is reported with, and its bundle is about.
    pub fn focus_on(&mut self, is_wanted: impl Fn(&Signature) -> bool) {
        let first = self.failure.as_mut().filter(|first| !is_wanted(&first.signature));
        let wanted = self.further_failures.iter_mut().find(|failure| is_wanted(&failure.signature));
        if let Some((first, wanted)) = first.zip(wanted) {
            std::mem::swap(first, wanted);
        }
    }

    fn take_verdict(&mut self) {
        let mut standing = crate::judge::standing_failures(&self.recording, &self.findings).into_iter();
        self.failure = standing.next();
        self.further_failures = standing.collect();
    }
}

/// What a launch found out about how it ran, and a replay must repeat.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Conditions {
    /// The deadline at which it was ended, whether the user gave it or launches that passed did.
    #[serde(skip_serializing_if = "is_default")]
    pub deadline: Option<Period>,
    /// Whether the watch for crashes was given up.
    #[serde(skip_serializing_if = "is_default")]
    pub unwatched: bool,
    /// Whether it read our standard input.
    #[serde(skip_serializing_if = "is_default")]
    pub read_input: bool,
}

/// Why a trial ends early.
enum Stop {
    /// The target failed, and that is yet to be recorded.
    Target(Box<TargetEvent>),
    /// The judge has found a failure in what was recorded.
    Judged,
    Error(Error),
}

type Flow<T> = std::result::Result<T, Stop>;

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl Plan {
    pub fn trial(&self, settings: Settings) -> Result<Trial> {
        let trial = blame::trial_with_controls(self, settings)?;
        if trial.failure.is_none() {
            let mut learned = self.learned();
            learned.longest_pass = learned.longest_pass.max(Some(trial.duration));
        }
        Ok(trial)
    }

    /// What the user should know about the launches so far, a sentence each.
    pub fn remarks(&self) -> Vec<String> {
        let remarks = self.learned().remarks.clone();
        remarks.iter().map(|remark| remark.sentence(&self.case.secrets())).collect()
    }

    /// A target that has run no step, to compare with when a failure had no good attach before it.
    pub fn fresh_view(&self, settings: Settings) -> Result<Option<View>> {
        if self.case.scenario.is_command() {
            return Ok(None);
        }
        let mut bare = self.clone();
        let scenario = std::sync::Arc::make_mut(&mut bare.case.scenario);
        scenario.program = crate::model::Program::Steps(Vec::new());
        scenario.debugger = None;
        let mut launch = launch::Launch::start(&bare, Settings { hold: false, ..settings })?;
        match launch.next_message() {
            Ok(_) => Ok(launch.view(0, "a fresh launch that has run no step")),
            Err(Stop::Target(_) | Stop::Judged) => Ok(None),
            Err(Stop::Error(error)) => Err(error),
        }
    }
}
