//! Real trials of candidates.

use super::candidate::Candidate;
use super::exceptions::{KnownExceptions, new_connection_error};
use super::search::Oracle;
use super::source::Statement;
use super::store::{Store, Witness};
use super::test_runner::Collected;
use super::{Request, probes};
use crate::bundle::Bundle;
use crate::cache;
use crate::error::{Error, Result};
use crate::model::{Outcome, Phase, Program, Signature};
use crate::os::{Finished, interrupt};
use crate::project::Project;
use crate::scenario::Scenario;
use crate::scratch::Scratch;
use crate::search::question::{Answer, Sought};
use crate::search::runner::{Answered, TrialRunner};
use crate::stats::Rate;
use crate::text::count;
use crate::trial::{Case, Plan, Settings, confinement_of};
use crate::values::Period;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub const OUT_OF_TIME: &str = "out-of-time";
/// A script that never ends is watched for this many times as long as the failure has ever taken, and at least so long.
const WATCH: (u32, Duration) = (3, Duration::from_millis(500));
/// The same for how long a candidate may stay silent: a removed line easily makes an endless loop.
const SILENCE: (u32, Duration) = (4, Duration::from_secs(2));
/// A parsed file is kept until this many others have been.
const MAX_PARSED: usize = 200;

/// What the launches are for.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// A rate to report: the bundle's own limits, and new seeds.
    Measuring,
    /// The same, with the bundle's seed each time.
    Seeded,
    /// With limits cut to fit the failure, and perhaps the bundle's seed each time.
    Searching { holds_seed: bool },
}

pub struct CandidateTrials<'a> {
    request: &'a Request<'a>,
    bundle: &'a Bundle,
    original: String,
    /// That of the last candidate. Its copies share what the controls have found, which spares running them again.
    plan: Plan,
    pub store: Store,
    scratch: &'a Scratch,
    pub mode: Mode,
    deadline: Instant,
    pub runner: TrialRunner<'a>,
    /// Why some candidates could not be launched.
    pub lacks: BTreeSet<String>,
    /// The longest that a launch took to show the failure.
    slowest: Duration,
    /// The other ways in which the original fails.
    pub background: HashSet<Signature>,
    /// How many of its launches failed in those ways.
    pub failed_otherwise: u64,
    /// The error of a connection that confinement kept the original from making.
    pub refused_connection: Option<&'static str>,
    /// What the launch that was recorded in the bundle printed.
    recorded_output: Finished,
    exceptions: KnownExceptions,
    witnesses: HashMap<String, Witness>,
    loaded: HashMap<String, Vec<String>>,
    parsed: HashMap<Vec<u8>, Rc<Vec<Statement>>>,
}

fn is_hang(outcome: Outcome) -> bool {
    matches!(outcome, Outcome::Hang | Outcome::TargetHang | Outcome::Harm)
}

/// Whether it is what cutting a program up does to it, and so no finding.
fn is_breakage(signature: &Signature) -> bool {
    signature.phase == Phase::Start
        || matches!(signature.outcome, Outcome::Skip | Outcome::Unmet | Outcome::TargetHang)
        || (signature.outcome == Outcome::TargetCrash && signature.message.contains("exited with status"))
}

fn recorded_output(bundle: &Bundle) -> Finished {
    let read =
        |name| String::from_utf8_lossy(&std::fs::read(bundle.folder.join(name)).unwrap_or_default()).into_owned();
    Finished { stdout: read("target.stdout"), stderr: read("target.stderr"), ..Finished::default() }
}

/// The scenario that runs a candidate: over the user's project, or in `copy` if that is gone or would not be safe.
pub fn stage(candidate: &Candidate, request: &Request, copy: &Path) -> Result<Scenario> {
    let Candidate { scenario, project, .. } = candidate;
    if request.unconfined {
        return Project { command_folder: None, ..project.clone() }.stage_in(copy, scenario);
    }
    match project.original() {
        Some(root) => Ok(project.stage_over(root, scenario)),
        None => project.stage_in(copy, scenario),
    }
}

impl<'a> CandidateTrials<'a> {
    pub fn new(
        request: &'a Request<'a>,
        bundle: &'a Bundle,
        original: &Candidate,
        plan: Plan,
        store: Store,
        scratch: &'a Scratch,
    ) -> Self {
        Self {
            request,
            bundle,
            original: original.identity(),
            plan,
            store,
            scratch,
            mode: Mode::Measuring,
            deadline: Instant::now() + request.budget,
            runner: TrialRunner::new(Sought::Recorded(&bundle.index.failure.signature), request.note),
            lacks: BTreeSet::new(),
            slowest: Duration::ZERO,
            background: HashSet::new(),
            failed_otherwise: 0,
            refused_connection: None,
            recorded_output: recorded_output(bundle),
            exceptions: KnownExceptions::default(),
            witnesses: HashMap::new(),
            loaded: HashMap::new(),
            parsed: HashMap::new(),
        }
    }

    fn sought(&self) -> &'a Signature {
        &self.bundle.index.failure.signature
    }

    pub fn begin(&mut self, mode: Mode, deadline: Instant) {
        (self.mode, self.deadline) = (mode, deadline);
        self.witnesses.clear();
    }

    fn is_searching(&self) -> bool {
        matches!(self.mode, Mode::Searching { .. })
    }

    fn check_time(&self) -> Result<()> {
        interrupt::check()?;
        let out_of_time = || Error { kind: OUT_OF_TIME, ..Error::unable("the time ran out") };
        if Instant::now() < self.deadline { Ok(()) } else { Err(out_of_time()) }
    }

    /// `None` if the scenario cannot run here. With `anew`, nothing that was learnt of other candidates is kept.
    fn plan_for(&mut self, candidate: &Candidate, copy: &Path, anew: bool) -> Result<Option<Plan>> {
        let case = Case { scenario: Arc::new(stage(candidate, self.request, copy)?), ..self.plan.case.clone() };
        if !anew && case.scenario.requires == self.plan.case.scenario.requires {
            self.plan.confinement = confinement_of(&case.scenario, &self.plan.python);
            self.plan.case = case;
        } else {
            match case.prepare(self.request.supplier)? {
                Ok(plan) => self.plan = plan,
                Err(lack) => {
                    self.lacks.insert(lack.message);
                    return Ok(None);
                }
            }
        }
        let mut plan = self.plan.clone();
        plan.scratch = Some(self.scratch.path().into());
        // Even if the plan has no confinement, this says that the program's files are known, and need no watching.
        Arc::make_mut(&mut plan.case.scenario).confined = true;
        Ok(Some(plan))
    }

    /// The plan and settings to launch with. A candidate that passes would otherwise use up every limit in full.
    fn hurried(&self, plan: &Plan) -> (Plan, Settings) {
        let (mut plan, mut settings) = (plan.clone(), self.bundle.index.settings());
        if !self.is_searching() {
            return (plan, settings);
        }
        let limit = |(factor, least): (u32, Duration)| (self.slowest * factor).max(least);
        let scenario = Arc::make_mut(&mut plan.case.scenario);
        // A rate needs all its attaches, and a hang all its time.
        if scenario.racy.is_none() && !is_hang(self.sought().outcome) {
            if let Program::Script(script) = &mut scenario.program {
                let given = script.duration.map_or(Duration::from_secs(3), |period| period.0);
                script.duration = Some(Period(given.min(limit(WATCH))));
            }
            let given = settings.timeout.or(scenario.timeout.map(|period| period.0));
            settings.timeout = given.into_iter().chain([limit(SILENCE)]).min();
        }
        (plan, settings)
    }

    /// For the launch that has `ahead` others before it in its batch.
    fn seed(&self, ahead: u64) -> u64 {
        let index = &self.bundle.index;
        let holds_seed = matches!(self.mode, Mode::Seeded | Mode::Searching { holds_seed: true });
        index.seed.wrapping_add(if holds_seed { 0 } else { index.launches + self.runner.launches() + ahead + 1 })
    }

    /// The trial's answer, as a reduction must take it. A candidate is kept for how often it shows the failure, so one
    /// that runs properly and fails in another way counts against it, as a pass does.
    fn judge(
        &mut self,
        candidate: &Candidate,
        identity: &str,
        witness: Witness,
        answer: Answer,
        took: Duration,
    ) -> Result<Answer> {
        let Some(signature) = witness.trial.failure.as_ref().map(|failure| &failure.signature) else {
            return Ok(answer);
        };
        let output = &witness.trial.evidence.target;
        if identity == self.original {
            let refusal = new_connection_error(&self.recorded_output, output).filter(|_| self.request.is_offline());
            self.refused_connection = self.refused_connection.or(refusal);
            if refusal.is_some() && !KnownExceptions::of(&self.recorded_output).cover(output) {
                // It may have the bundle's signature, such as the same failing test, but it has another cause.
                self.failed_otherwise += 1;
                return Ok(Answer::Unknown);
            }
            self.exceptions.learn(output);
        } else if !self.exceptions.cover(output) {
            return Ok(Answer::Unknown);
        }
        if answer == Answer::Yes {
            self.slowest = self.slowest.max(took);
            // With the bundle's seed the failure may be sure to show, which makes for the better bundle.
            if self.mode == Mode::Seeded || !self.witnesses.contains_key(identity) {
                self.witnesses.insert(identity.into(), witness);
            }
            return Ok(Answer::Yes);
        }
        if identity == self.original {
            self.background.insert(signature.clone());
            self.failed_otherwise += 1;
        }
        if is_breakage(signature) && !self.background.contains(signature) {
            return Ok(Answer::Unknown);
        }
        // Under a shortened timeout, a subject that is only slow looks like one that hangs.
        let may_be_slowness = self.is_searching() && signature.outcome == Outcome::Hang;
        if signature.outcome.is_failure() && !may_be_slowness && self.store.add_other(candidate, &witness)? {
            self.runner.say(&format!("met another failure: {signature}"));
        }
        Ok(Answer::No)
    }
}

impl Oracle for CandidateTrials<'_> {
    fn launch(&mut self, candidate: &Candidate, most: u64) -> Result<Vec<Answer>> {
        self.check_time()?;
        if self.runner.has_been_silent() {
            let launches = count(self.runner.launches(), "launch");
            self.runner.say(&format!("{launches} so far"));
        }
        let identity = candidate.identity();
        // Whether the subject is to blame for a death must be found out for each candidate by its own controls.
        let mut anew = self.sought().outcome == Outcome::Harm && !self.witnesses.contains_key(&identity);
        let thorough = self.mode == Mode::Measuring && !self.witnesses.contains_key(&identity);
        let (mut batch, mut unhurried) = (Vec::new(), Vec::new());
        for ahead in 0..most.clamp(1, self.request.jobs as u64) {
            // Each has a copy of its own, since a script may write beside itself.
            let copy = self.scratch.subfolder()?;
            let Some(plan) = self.plan_for(candidate, copy.path(), anew)? else { return Ok(vec![Answer::Unknown]) };
            anew = false;
            let (hurried, settings) = self.hurried(&plan);
            let (seed, chaos) = (self.seed(ahead), candidate.chaos.into());
            batch.push((hurried, Settings { seed, thorough, chaos, ..settings }));
            unhurried.push((plan, Settings { seed, chaos, ..self.bundle.index.settings() }, copy));
        }
        let answered = self.runner.run_together(&batch)?;
        let mut answers = Vec::new();
        for ((plan, settings, copy), Answered { trial, answer, took }) in unhurried.into_iter().zip(answered) {
            // Nor may one verdict of harm, which controls give by chance now and then, stand for all later launches.
            let is_harm = trial.failure.as_ref().is_some_and(|failure| failure.outcome() == Outcome::Harm);
            if is_harm && self.sought().outcome != Outcome::Harm {
                self.plan_for(candidate, copy.path(), true)?;
            }
            answers.push(self.judge(candidate, &identity, Witness { plan, settings, trial }, answer, took)?);
        }
        Ok(answers)
    }

    fn parse(&mut self, code: &[u8]) -> Result<Rc<Vec<Statement>>> {
        if self.parsed.len() >= MAX_PARSED {
            self.parsed.clear();
        }
        if !self.parsed.contains_key(code) {
            let statements = probes::parse(&self.plan.python.plain().path, code, self.scratch.path())?;
            self.parsed.insert(code.into(), Rc::new(statements));
        }
        Ok(self.parsed[code].clone())
    }

    fn collect(&mut self, candidate: &Candidate, first: usize) -> Result<Collected> {
        let options = ["--collect-only", "-p", "latchrig_collect"].map(String::from);
        let words = candidate.scenario.command_words();
        let listing = candidate.with_command([&words[..first], &options, &words[first..]].concat());
        let (copy, own_folder) = (self.scratch.subfolder()?, self.scratch.subfolder()?);
        let Some(plan) = self.plan_for(&listing, copy.path(), false)? else { return Ok(Collected::default()) };
        probes::collect(&plan, own_folder.path())
    }

    fn loaded_by(&mut self, candidate: &Candidate, statement: &str) -> Result<Vec<String>> {
        self.check_time()?;
        let modules = candidate.project.files.iter().filter(|(path, _)| Some(&***path) != candidate.script_name());
        let question = cache::digest(modules.map(|(_, file)| &*file.contents).chain([statement.as_bytes()]));
        if let Some(known) = self.loaded.get(&question) {
            return Ok(known.clone());
        }
        let (copy, own_folder) = (self.scratch.subfolder()?, self.scratch.subfolder()?);
        let Some(plan) = self.plan_for(candidate, copy.path(), false)? else { return Ok(Vec::new()) };
        let modules = probes::loaded_by(&plan, statement, own_folder.path())?;
        self.loaded.insert(question, modules.clone());
        Ok(modules)
    }

    fn keep(&mut self, best: &Candidate, rate: Rate, how: &str) -> Result<()> {
        let Some(witness) = std::mem::take(&mut self.witnesses).remove(&best.identity()) else {
            return Err(Error::unable("the failure has stopped showing, in the original too"));
        };
        self.store.replace_best(best, &witness, rate.of.div_ceil(rate.count.max(1)))?;
        self.runner.say(&format!("{}: {how}", best.size()));
        Ok(())
    }
}
