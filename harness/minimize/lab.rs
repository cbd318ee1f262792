//! Real launches for a reduction.

use super::Request;
use super::candidate::Candidate;
use super::search::{Oracle, Seen};
use super::store::Store;
use crate::bundle::Bundle;
use crate::campaign::in_parallel;
use crate::error::{Context, Error, Result};
use crate::model::Program;
use crate::model::{Outcome, Phase, Signature};
use crate::os::{Launcher, interrupt};
use crate::scenario::Scenario;
use crate::stats::Rate;
use crate::text::{complaint, count, one_line};
use crate::trial::{Case, Plan, Settings, Trial};
use crate::values::Period;
use crate::{cache, embedded};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tempfile::TempDir;

pub const OUT_OF_TIME: &str = "out-of-time";
const LOG_INTERVAL: Duration = Duration::from_secs(10);
/// A script that never ends is watched for this many times as long as the failure has ever taken, and at least so long.
const WATCH: (u32, Duration) = (3, Duration::from_millis(500));
/// The same for how long a candidate may stay silent: a removed line easily makes an endless loop.
const SILENCE: (u32, Duration) = (4, Duration::from_secs(2));
const IMPORT_PATIENCE: Duration = Duration::from_secs(30);
const MAX_IMPORT_OUTPUT: usize = 8 << 20;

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

/// A launch that showed the failure, with all that its bundle needs.
struct Witness {
    plan: Plan,
    seed: u64,
    trial: Trial,
    _folder: Arc<TempDir>,
}

pub struct Lab<'a> {
    request: &'a Request<'a>,
    bundle: &'a Bundle,
    original: String,
    /// That of the last candidate. Its copies share what the controls have found, which spares running them again.
    plan: Plan,
    pub store: Store,
    pub mode: Mode,
    deadline: Instant,
    pub launches: u64,
    /// Why some candidates could not be launched.
    pub lacks: BTreeSet<String>,
    /// The longest that a launch took to show the failure.
    slowest: Duration,
    /// The other ways in which the original fails.
    background: HashSet<Signature>,
    /// The kinds of exception that it prints.
    exceptions: HashSet<String>,
    witnesses: HashMap<String, Witness>,
    loaded: HashMap<String, Vec<String>>,
    last_heard: Instant,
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

/// The kind of the last exception that a target printed.
fn exception_in(stderr: &str) -> Option<String> {
    let has_one = stderr.contains("Traceback (most recent call last):") || stderr.contains("\nSyntaxError:");
    Some(complaint(stderr).filter(|_| has_one)?.split(':').next()?.to_owned())
}

impl<'a> Lab<'a> {
    pub fn new(request: &'a Request<'a>, bundle: &'a Bundle, original: &Candidate, plan: Plan, store: Store) -> Self {
        Self {
            request,
            bundle,
            original: original.identity(),
            plan,
            store,
            mode: Mode::Measuring,
            deadline: Instant::now() + request.budget,
            launches: 0,
            lacks: BTreeSet::new(),
            slowest: Duration::ZERO,
            background: HashSet::new(),
            exceptions: HashSet::new(),
            witnesses: HashMap::new(),
            loaded: HashMap::new(),
            last_heard: Instant::now(),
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
    fn plan_for(&mut self, scenario: Scenario, anew: bool) -> Result<Option<Plan>> {
        let case = Case { scenario: Arc::new(scenario), ..self.plan.case.clone() };
        if !anew && case.scenario.requires == self.plan.case.scenario.requires {
            self.plan.case = case;
            return Ok(Some(self.plan.clone()));
        }
        match case.prepare(self.request.supplier)? {
            Ok(plan) => self.plan = plan,
            Err(lack) => {
                self.lacks.insert(lack.message);
                return Ok(None);
            }
        }
        Ok(Some(self.plan.clone()))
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

    fn unpacked(&self, candidate: &Candidate) -> Result<(Arc<TempDir>, Scenario)> {
        let folder = tempfile::Builder::new().prefix("latchrig-").tempdir().doing("make a temporary folder")?;
        let mut scenario = candidate.unpack(folder.path())?;
        // A command whose own folder is gone would run in the bundle's.
        if let Program::Command(command) = &mut scenario.program {
            let is_in_bundle = self.bundle.folder.canonicalize().is_ok_and(|bundle| command.folder.starts_with(bundle));
            if is_in_bundle || self.request.unconfined {
                command.folder = folder.path().into();
            }
        }
        Ok((Arc::new(folder), scenario))
    }

    fn next_seed(&mut self) -> u64 {
        self.launches += 1;
        let holds_seed = matches!(self.mode, Mode::Seeded | Mode::Searching { holds_seed: true });
        self.bundle.index.seed.wrapping_add(if holds_seed { 0 } else { self.launches + self.bundle.index.launches })
    }

    fn judge(&mut self, identity: &str, witness: Witness, took: Duration) -> Result<Seen> {
        let Some(signature) = witness.trial.failure.as_ref().map(|failure| &failure.signature) else {
            return Ok(Seen::Different);
        };
        // A thread that died of a NameError may cause the same hang, and a traceback may quote the line that is sought.
        if let Some(kind) = exception_in(&witness.trial.evidence.target.stderr) {
            if identity == self.original {
                self.exceptions.insert(kind);
            } else if !self.exceptions.contains(&kind) {
                return Ok(Seen::Broken);
            }
        }
        if signature.matches(self.sought()) {
            self.slowest = self.slowest.max(took);
            // With the bundle's seed the failure may be sure to show, which makes for the better bundle.
            if self.mode == Mode::Seeded || !self.witnesses.contains_key(identity) {
                self.witnesses.insert(identity.into(), witness);
            }
            return Ok(Seen::Same);
        }
        if identity == self.original {
            self.background.insert(signature.clone());
        }
        if is_breakage(signature) && !self.background.contains(signature) {
            return Ok(Seen::Broken);
        }
        // Under a shortened timeout, a subject that is only slow looks like one that hangs.
        if signature.outcome.is_failure() && !(self.is_searching() && signature.outcome == Outcome::Hang) {
            let settings = Settings { seed: witness.seed, ..self.bundle.index.settings() };
            if self.store.add_other(&witness.plan, settings, &witness.trial)? {
                self.say(&format!("met another failure: {signature}"));
            }
        }
        Ok(Seen::Different)
    }

    pub fn say(&mut self, line: &str) {
        self.last_heard = Instant::now();
        (self.request.note)(&one_line(line));
    }
}

impl Oracle for Lab<'_> {
    fn launch(&mut self, candidate: &Candidate, most: u64) -> Result<Vec<Seen>> {
        self.check_time()?;
        if self.last_heard.elapsed() > LOG_INTERVAL {
            self.say(&format!("{} so far", count(self.launches, "launch")));
        }
        let (identity, mut launches) = (candidate.identity(), Vec::new());
        // Whether the subject is to blame for a death must be found out for each candidate by its own controls.
        let mut anew = self.sought().outcome == Outcome::Harm && !self.witnesses.contains_key(&identity);
        let thorough = self.mode == Mode::Measuring && !self.witnesses.contains_key(&identity);
        for _ in 0..most.clamp(1, self.request.jobs as u64) {
            // Each has a folder of its own, since a script may write beside itself.
            let (folder, scenario) = self.unpacked(candidate)?;
            let Some(plan) = self.plan_for(scenario, std::mem::take(&mut anew))? else { return Ok(vec![Seen::Broken]) };
            let (hurried, settings) = self.hurried(&plan);
            launches.push((plan, folder, hurried, Settings { seed: self.next_seed(), thorough, ..settings }));
        }
        let trials = in_parallel(&launches, launches.len(), |(.., hurried, settings)| {
            let start = Instant::now();
            hurried.trial(*settings).map(|trial| (trial, start.elapsed()))
        });
        let mut seen = Vec::new();
        for ((plan, folder, _, settings), trial) in launches.into_iter().zip(trials) {
            let (trial, took) = trial?;
            // Nor may one verdict of harm, which controls give by chance now and then, stand for all later launches.
            let is_harm = trial.failure.as_ref().is_some_and(|failure| failure.outcome() == Outcome::Harm);
            if is_harm && self.sought().outcome != Outcome::Harm {
                self.plan_for((*plan.case.scenario).clone(), true)?;
            }
            seen.push(self.judge(&identity, Witness { plan, seed: settings.seed, trial, _folder: folder }, took)?);
        }
        Ok(seen)
    }

    fn loaded_by(&mut self, candidate: &Candidate, statement: &str) -> Result<Vec<String>> {
        self.check_time()?;
        let modules = candidate.files.iter().filter(|(path, _)| Some(&***path) != candidate.script_name());
        let question = cache::digest(modules.map(|(_, file)| &*file.text).chain([statement]));
        if let Some(known) = self.loaded.get(&question) {
            return Ok(known.clone());
        }
        let (folder, scenario) = self.unpacked(candidate)?;
        let Some(plan) = self.plan_for(scenario, false)? else { return Ok(Vec::new()) };
        let mut command = Command::new(&plan.python.plain().path);
        let own_path = plan.case.scenario.env.get("PYTHONPATH").into_iter().flat_map(std::env::split_paths);
        let path = std::env::join_paths(plan.packages.folder.clone().into_iter().chain(own_path));
        command.envs(plan.environment(0)).env("PYTHONPATH", path.doing("use a folder that has `:` in its name")?);
        command.args(["-c", embedded::fixture_text("minimize/imports.py"), statement]).current_dir(folder.path());
        let launcher = Launcher {
            folder: Some(folder.path()),
            confinement: plan.confinement.as_deref(),
            stdout_limit: Some(MAX_IMPORT_OUTPUT),
            ..Launcher::default()
        };
        let output = launcher.run(command, IMPORT_PATIENCE)?.stdout;
        let is_module = |name: &&str| name.split('.').all(is_identifier);
        let said =
            |word: &'static str| output.lines().filter_map(move |line| line.strip_prefix(word)).filter(is_module);
        let mut modules: Vec<_> = said("latchrig loaded ").map(String::from).collect();
        if modules.is_empty() {
            modules.extend(said("latchrig began ").rev().map(String::from));
        }
        self.loaded.insert(question, modules.clone());
        Ok(modules)
    }

    fn keep(&mut self, best: &Candidate, rate: Rate, how: &str) -> Result<()> {
        let Some(Witness { plan, seed, trial, _folder }) = std::mem::take(&mut self.witnesses).remove(&best.identity())
        else {
            return Err(Error::unable("the failure has stopped showing, in the original too"));
        };
        let settings = Settings { seed, ..self.bundle.index.settings() };
        self.store.replace_best(best, &plan, settings, &trial, rate.of.div_ceil(rate.count.max(1)))?;
        self.say(&format!("{}: {how}", best.size()));
        Ok(())
    }
}

fn is_identifier(word: &str) -> bool {
    word.starts_with(|first: char| !first.is_ascii_digit()) && word.chars().all(|c| c.is_alphanumeric() || c == '_')
}
