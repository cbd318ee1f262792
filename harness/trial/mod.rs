//! One trial: launch a target, attach the subject at each checkpoint, and judge what it says and does.

mod attach;
mod blame;
mod case;
mod channel;
mod command;
mod health;
mod invocation;
mod judge;
mod launch;
mod printed;
mod run;
mod sampler;
mod script;
mod session;
mod trouble;
mod truth;

pub use case::{Case, Plan};
pub use trouble::Held;
pub use truth::{Thread as TrueThread, Truth};

use crate::diagnosis::{FailureSnapshot, Handlers};
use crate::error::{Error, Result};
use crate::evidence::View;
use crate::os::Finished;
use crate::outcome::Failure;
use crate::stats::Rate;
use crate::subject::Stack;
use serde::{Deserialize, Serialize};
use session::Session;
use std::time::Duration;

/// What may differ between two trials of one case.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    pub seed: u64,
    /// Overrides the scenario's.
    pub timeout: Option<Duration>,
    /// Overrides the scenario's.
    pub attaches: Option<u32>,
    /// Whether to take the evidence that only a bundle has a use for, such as native stacks.
    pub thorough: bool,
    /// Whether a launch that fails is kept alive.
    pub hold: bool,
}

/// How many answers or samples were wrong, and how many failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Rates {
    pub wrong: Rate,
    pub error: Rate,
}

#[derive(Debug, Default)]
pub struct Trial {
    /// `None` is a pass.
    pub failure: Option<Failure>,
    pub attaches: u64,
    /// Only for a racy scenario or a sampler.
    pub rates: Rates,
    pub evidence: Evidence,
    pub duration: Duration,
    pub held: Option<Held>,
}

/// What was seen of a failure.
#[derive(Debug, Default)]
pub struct Evidence {
    pub last_good: Option<View>,
    pub failing: Option<View>,
    pub snapshot: Option<Vec<u8>>,
    pub exchange: Option<Exchange>,
    pub target: Finished,
    pub scene: FailureSnapshot,
    pub handlers: Handlers,
}

/// One run of the subject.
#[derive(Clone, Debug, Default)]
pub struct Exchange {
    pub pid: u32,
    pub command: Vec<String>,
    pub finished: Finished,
    pub truth: Truth,
    pub reported: Vec<Stack>,
}

/// Why a trial ends early.
enum Stop {
    Failure(Failure),
    Error(Error),
}

type Flow<T> = std::result::Result<T, Stop>;

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failure(failure)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl Plan {
    pub fn trial(&self, settings: Settings) -> Result<Trial> {
        let (mut trial, course) = Session::attached(self, settings)?;
        if let Some(failure) = &mut trial.failure {
            blame::assign(self, Settings { thorough: false, hold: false, ..settings }, &course, failure)?;
        }
        Ok(trial)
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
        match launch.next_event() {
            Ok(_) => Ok(launch.view(0, "a fresh launch that has run no step")),
            Err(Stop::Failure(_)) => Ok(None),
            Err(Stop::Error(error)) => Err(error),
        }
    }
}
