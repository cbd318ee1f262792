//! The search for one subject on one interpreter, a round at a time.
//!
//! A round is planned from the journal alone, launched in parallel, and taken in in the order of the plan. So the seed
//! and the subject's answers decide what comes next, and timing does not.

use super::compose::{self, Judging};
use super::condition::Frequency;
use super::coverage::Coverage;
use super::generator::Generator;
use super::journal::{Finding, Journal, Suspect};
use super::knowledge::{Knowledge, Probe};
use super::request::Request;
use super::state::TargetState;
use super::vocabulary::{Id, Vocabulary};
use crate::search::campaign::in_parallel;
use crate::search::journal::JournalFile;
use crate::search::question::{caused_by_subject, why_not_judged};
use crate::search::repeat::{Launched, Prepared, Runner, has_passed};
use crate::trial::model::{Effect, Outcome, Program, Step};
use crate::trial::scenario::Scenario;
use crate::trial::storage::cache;
use crate::trial::subject::Shape;
use crate::trial::{Case, Settings};
use fastrand::Rng;
use latchrig_base::error::Result;
use latchrig_base::text::one_line;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The launches that are planned at once. They keep 24 cores busy, and no more are lost to a fault that all run into.
const ROUND_SIZE: usize = 24;
/// A build that takes minutes to make is first tried after this many launches, which take over half an hour.
const LONG_RUN: u64 = 3000;
/// The share of the launches that do not steer round one of the causes, since another fault may lie behind it. That is
/// about one launch a round.
const UNSTEERED_SHARE: f64 = 0.05;
const MAX_PROMISING: usize = 64;
/// The timeout while searching, a sixth of the usual one. A hang counts only once it has outlasted that too.
const HURRIED_TIMEOUT: Duration = Duration::from_secs(10);
/// A failure that is seen just before the end gets a quarter of the budget on top to be reduced in, and at most this.
const MAX_GRACE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    Hurried,
    /// With the usual timeouts, and all the evidence that a bundle holds.
    Thorough,
}

pub struct Explorer<'a> {
    pub request: &'a Request<'a>,
    /// The subject and the interpreter, with a scenario without steps.
    pub case: &'a Case,
    pub runner: Runner,
    pub vocabulary: Vocabulary,
    pub journal: Journal,
    pub file: JournalFile,
    pub coverage: Coverage,
    /// Whether there is nothing left to launch.
    pub is_exhausted: bool,
    /// No new scenario is launched after this.
    pub deadline: Option<Instant>,
    /// What it has had of this run.
    pub time: Duration,
    pub has_new_finding: bool,
}

/// One launch of a round.
struct Planned {
    ids: Vec<Id>,
    purpose: Purpose,
    seed: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Baseline,
    Probe(Id),
    Combination,
}

/// `case` with another scenario.
pub fn case_with(case: &Case, scenario: &Scenario) -> Case {
    let mut scenario = scenario.clone();
    // A subject that lists tasks has nothing to show without some.
    let lacks_tasks = case.subject.manifest.output.shape() == Shape::Tasks && !scenario.has_effect(Effect::StartsTasks);
    if let Program::Steps(steps) = &mut scenario.program
        && lacks_tasks
    {
        let last_relaunch = steps.iter().rposition(|step| step.has_effect(Effect::ReplacesProcess));
        steps.insert(last_relaunch.map_or(0, |index| index + 1), Step::Tasks { count: 1, chained: false });
    }
    Case { scenario: Arc::new(scenario), ..case.clone() }
}

impl Explorer<'_> {
    pub fn say(&self, line: &str) {
        (self.request.note)(&one_line(&format!("{} on {}: {line}", self.case.subject.label, self.case.python.label)));
    }

    pub fn prepare(&self, scenario: &Scenario) -> Result<Prepared> {
        case_with(self.case, scenario).prepare(self.request.supplier)
    }

    pub fn settings(&self, pace: Pace, seed: u64) -> Settings {
        let timeout = self.request.timeout.or((pace == Pace::Hurried).then_some(HURRIED_TIMEOUT));
        Settings { seed, timeout, thorough: pace == Pace::Thorough, surveys: true, ..Settings::default() }
    }

    pub fn launch(&self, ids: &[Id], judging: Judging, seed: u64) -> Result<Launched> {
        let prepared = self.prepare(&compose::scenario(&self.vocabulary, ids, judging))?;
        self.runner.launch(&prepared, self.settings(Pace::Hurried, seed))
    }

    /// What a launch's steps have added to its target.
    fn state_of(&self, launched: &Launched) -> Option<TargetState> {
        Some(TargetState::of(launched.trial.survey.as_ref()?).beyond(self.journal.baseline.as_ref()?))
    }

    /// `None` if the launch passed.
    pub fn suspect(&self, ids: Vec<Id>, judging: Judging, launched: &Launched) -> Option<Suspect> {
        let signature = launched.signature()?.clone();
        Some(Suspect { ids, judging, seed: launched.settings.seed, signature, state: self.state_of(launched) })
    }

    pub fn knowledge(&self) -> Knowledge<'_> {
        Knowledge { vocabulary: &self.vocabulary, probes: &self.journal.probes }
    }

    /// It steers round every cause but that of `allowed`.
    pub fn generator(&self, allowed: Option<&Finding>) -> Generator<'_> {
        let findings = self.journal.findings.iter();
        let avoided = findings.filter(|&finding| !allowed.is_some_and(|allowed| allowed.cause == finding.cause));
        let causes = avoided.map(|finding| &finding.cause).filter(|cause| !cause.is_empty()).collect();
        Generator::new(self.knowledge(), &self.coverage, causes, &self.journal.promising)
    }

    /// Whether even a target without steps always fails, which hides all else.
    pub fn is_blocked(&self) -> bool {
        let always_fails = |finding: &Finding| finding.reduced.ids.is_empty() && finding.is_steady();
        self.journal.findings.iter().any(always_fails)
    }

    /// Nothing at all is launched after this.
    pub fn last_moment(&self) -> Option<Instant> {
        Some(self.deadline? + MAX_GRACE.min(self.request.duration? / 4))
    }

    pub fn has_suspects(&self) -> bool {
        !self.journal.suspects.is_empty() && !has_passed(self.last_moment())
    }

    /// How many new scenarios it may still launch.
    pub fn launches_left(&self) -> u64 {
        let left = self.request.launches.unwrap_or(u64::MAX).saturating_sub(self.runner.launches());
        if self.is_exhausted || has_passed(self.deadline) { 0 } else { left }
    }

    /// Does some work, and counts its launches and its time even if it ends in an error.
    pub fn take_turn(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let start = Instant::now();
        let launches_before = self.runner.launches();
        let not_judged_before = self.runner.not_judged();
        let result = work(self);
        self.time += start.elapsed();
        self.journal.launches += self.runner.launches() - launches_before;
        self.journal.launches_not_judged += self.runner.not_judged() - not_judged_before;
        self.journal.seconds += start.elapsed().as_secs_f64();
        result
    }

    pub fn save(&self) -> Result<()> {
        self.file.write(&self.journal)
    }

    pub fn launch_round(&mut self) -> Result<()> {
        let planned = self.plan(ROUND_SIZE.min(self.launches_left() as usize));
        self.is_exhausted = planned.is_empty();
        let launched = in_parallel(&planned, self.request.jobs, |one| {
            (!has_passed(self.deadline)).then(|| self.launch(&one.ids, Judging::EachAnswer, one.seed))
        });
        let mut result = Ok(());
        for (planned, launched) in planned.into_iter().zip(launched) {
            result = result.and(launched.map_or(Ok(()), |launched| launched.map(|one| self.record(planned, &one))));
        }
        result
    }

    /// First a target without steps, then each condition alone, then combinations. Costly conditions join one a round.
    fn plan(&mut self, size: usize) -> Vec<Planned> {
        if self.journal.baseline.is_none() {
            return vec![Planned { ids: Vec::new(), purpose: Purpose::Baseline, seed: self.journal.seed }];
        }
        if self.is_blocked() {
            return Vec::new();
        }
        let cheap = self.probes(Frequency::Seldom, size);
        if !cheap.is_empty() {
            return cheap;
        }
        let is_long_run = self.journal.launches >= LONG_RUN;
        let mut planned = self.probes(if is_long_run { Frequency::OnlyInLongRuns } else { Frequency::Rarely }, 1);
        let steering = self.generator(None);
        let wanted = if steering.open.is_empty() { 0 } else { size.saturating_sub(planned.len()) };
        let first = self.journal.generated;
        let combinations: Vec<_> = (first..).take(wanted).map(|number| self.combination(&steering, number)).collect();
        self.journal.generated += combinations.len() as u64;
        planned.extend(combinations);
        planned
    }

    /// At most `most` conditions that are yet to be launched alone.
    fn probes(&mut self, rarest: Frequency, most: usize) -> Vec<Planned> {
        let mut planned = Vec::new();
        for id in self.vocabulary.ids() {
            let is_due = matches!(self.journal.probes[id], Probe::NotYet) && self.vocabulary[id].frequency <= rarest;
            if !is_due || planned.len() == most {
                continue;
            }
            let seed = self.journal.seed.wrapping_add(id as u64 + 1);
            match self.vocabulary.alone(id) {
                Some(ids) => planned.push(Planned { ids, purpose: Purpose::Probe(id), seed }),
                None => self.journal.probes[id] = Probe::Unusable("it needs a condition that is left out".into()),
            }
        }
        planned
    }

    fn combination(&self, steering: &Generator, number: u64) -> Planned {
        let shard = self.request.shard.map_or(1, |shard| shard.index);
        let digest = cache::digest([self.journal.seed, shard, number].map(u64::to_le_bytes));
        let mut random = Rng::with_seed(u64::from_str_radix(&digest, 16).unwrap_or(number));
        let is_cheap_to_meet = |finding: &&Finding| {
            let is_plain = finding.reduced.judging == Judging::EachAnswer && finding.is_steady();
            is_plain && !finding.is_slow && matches!(finding.reduced.signature.outcome, Outcome::Wrong | Outcome::Error)
        };
        let allowable: Vec<_> = self.journal.findings.iter().filter(is_cheap_to_meet).collect();
        let ids = match random.choice(allowable).filter(|_| random.f64() < UNSTEERED_SHARE) {
            Some(allowed) => self.generator(Some(allowed)).generate(&allowed.reduced.ids, &mut random),
            None => steering.generate(&[], &mut random),
        };
        Planned { ids, purpose: Purpose::Combination, seed: random.u32(..).into() }
    }

    fn record(&mut self, Planned { ids, purpose, .. }: Planned, launched: &Launched) {
        if purpose == Purpose::Baseline {
            self.journal.baseline = Some(launched.trial.survey.as_ref().map(TargetState::of).unwrap_or_default());
        }
        let state = self.state_of(launched);
        let why_not_judged = why_not_judged(&launched.trial);
        if let Some(reason) = why_not_judged.clone().filter(|_| launched.plan.is_some()) {
            *self.journal.not_judged.entry(reason).or_default() += 1;
        }
        if let Purpose::Probe(id) = purpose {
            let usable = Probe::Usable(state.clone().unwrap_or_default());
            self.journal.probes[id] = why_not_judged.clone().map_or(usable, Probe::Unusable);
        }
        if let Some(suspect) = self.suspect(ids.clone(), Judging::EachAnswer, launched) {
            // A condition that cannot run alone is left out from now on, and needs no reduction.
            if caused_by_subject(suspect.signature.outcome) || !matches!(purpose, Purpose::Probe(_)) {
                self.journal.suspects.push(suspect);
            }
        } else if why_not_judged.is_none() {
            let journal = &mut self.journal;
            let features_before = journal.features.len();
            journal.features.extend(state.iter().flat_map(TargetState::features));
            if journal.features.len() > features_before && purpose == Purpose::Combination {
                journal.promising.insert(0, ids.clone());
                journal.promising.truncate(MAX_PROMISING);
            }
            if self.coverage.add(&ids) {
                journal.passes.push(ids);
            }
        }
    }
}
