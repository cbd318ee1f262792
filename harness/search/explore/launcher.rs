//! Launches generated scenarios for one subject on one interpreter, and counts them.

use super::state::TargetState;
use crate::error::{Error, Result};
use crate::interpreter::{Build, Interpreter, Supplier};
use crate::model::{Effect, Failure, Outcome, Phase, Program, Step};
use crate::os::interrupt;
use crate::scenario::Scenario;
use crate::subject::{Shape, Subject};
use crate::trial::{Case, Plan, Settings, Trial};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

/// The timeout while searching. A hang counts only once it has also outlasted the usual one.
const HURRIED: Duration = Duration::from_secs(10);

pub struct Launcher<'a> {
    pub python: Arc<Interpreter>,
    pub subject: Arc<Subject>,
    pub supplier: &'a Supplier,
    /// The user's, in place of both the usual and the hurried one.
    timeout: Option<Duration>,
    /// The builds that were made, which would otherwise be probed again for each launch.
    builds: Mutex<Vec<(Build, Arc<Interpreter>)>>,
    launches: AtomicU64,
    not_judged: AtomicU64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    Hurried,
    /// With the usual timeouts, and all the evidence that a bundle holds.
    Thorough,
}

pub struct Launched {
    /// `None` if the scenario cannot run here. The trial is then a skip, and nothing was started.
    pub plan: Option<Plan>,
    pub settings: Settings,
    pub trial: Trial,
}

/// Whether the subject is to blame. If not, the scenario could not run, or its target failed with nothing attached.
pub fn is_the_subject_s(outcome: Outcome) -> bool {
    matches!(outcome, Outcome::Wrong | Outcome::Error | Outcome::Crash | Outcome::Hang | Outcome::Harm)
}

impl Launched {
    pub fn state(&self) -> Option<TargetState> {
        self.trial.survey.as_ref().map(TargetState::of)
    }

    /// Why it says nothing about the subject, if so.
    pub fn why_not_judged(&self) -> Option<String> {
        match &self.trial.failure {
            Some(failure) if is_the_subject_s(failure.outcome()) => None,
            Some(failure) => Some(failure.signature.message.clone()),
            None => self.trial.findings.not_judged.clone(),
        }
    }
}

impl<'a> Launcher<'a> {
    pub fn new(case: &Case, supplier: &'a Supplier, timeout: Option<Duration>) -> Self {
        Self {
            python: case.python.clone(),
            subject: case.subject.clone(),
            supplier,
            timeout,
            builds: Mutex::default(),
            launches: AtomicU64::new(0),
            not_judged: AtomicU64::new(0),
        }
    }

    /// How many launches there have been since the last call, and how many of those were not judged.
    pub fn take_counts(&self) -> (u64, u64) {
        (self.launches.swap(0, Relaxed), self.not_judged.swap(0, Relaxed))
    }

    pub fn case(&self, mut scenario: Scenario) -> Case {
        // A subject that lists tasks has nothing to show without some.
        let lacks_tasks =
            self.subject.manifest.output.shape() == Shape::Tasks && !scenario.has_effect(Effect::StartsTasks);
        if let Program::Steps(steps) = &mut scenario.program
            && lacks_tasks
        {
            let last_relaunch = steps.iter().rposition(|step| step.has_effect(Effect::ReplacesProcess));
            steps.insert(last_relaunch.map_or(0, |index| index + 1), Step::Tasks { count: 1, chained: false });
        }
        Case { scenario: Arc::new(scenario), python: self.python.clone(), subject: self.subject.clone() }
    }

    /// The plan, or why the scenario cannot run here.
    pub fn prepare(&self, scenario: Scenario) -> Result<std::result::Result<Plan, Error>> {
        let builds = || self.builds.lock().unwrap_or_else(PoisonError::into_inner);
        let wanted = scenario.build;
        let made = builds().iter().find(|(build, _)| Some(*build) == wanted).map(|(_, python)| python.clone());
        let case = self.case(scenario);
        let prepared =
            Case { python: made.clone().unwrap_or(case.python.clone()), ..case.clone() }.prepare(self.supplier)?;
        Ok(prepared.map(|mut plan| {
            builds().extend(wanted.filter(|_| made.is_none()).map(|build| (build, plan.python.clone())));
            plan.case = case;
            plan
        }))
    }

    pub fn launch(&self, scenario: &Scenario, seed: u64, pace: Pace) -> Result<Launched> {
        interrupt::check()?;
        let timeout = self.timeout.or((pace == Pace::Hurried).then_some(HURRIED));
        let settings =
            Settings { seed, timeout, thorough: pace == Pace::Thorough, surveys: true, ..Settings::default() };
        let plan = match self.prepare(scenario.clone())? {
            Ok(plan) => plan,
            Err(lack) => {
                let failure = Some(Failure::new(Outcome::Skip, Phase::Start, lack.message));
                return Ok(Launched { plan: None, settings, trial: Trial { failure, ..Trial::default() } });
            }
        };
        let trial = plan.trial(settings)?;
        // Ctrl-C may have reached the subject or the target first, and that is no failure of theirs.
        interrupt::check()?;
        let launched = Launched { plan: Some(plan), settings, trial };
        self.launches.fetch_add(1, Relaxed);
        self.not_judged.fetch_add(launched.why_not_judged().is_some().into(), Relaxed);
        Ok(launched)
    }
}
