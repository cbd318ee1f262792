//! Real trials for the search: it installs a build when that is first wanted, and records what comes of each launch.

use super::Request;
use super::history::{Build, History};
use super::inputs::{Input, ProjectReads};
use super::journal::{Journal, Record};
use super::package_use::PackageWatch;
use super::program::with_package;
use super::search::Tally;
use crate::bundle;
use crate::error::{Cause, Error, Result};
use crate::evidence::View;
use crate::model::{Outcome, Signature};
use crate::os::interrupt;
use crate::scenario::Scenario;
use crate::search::question::{Answer, Sought};
use crate::search::runner::{Answered, TrialRunner};
use crate::subject::Subject;
use crate::text::count;
use crate::trial::{Case, Plan, Settings, Trial};
use std::collections::HashMap;
use std::sync::Arc;

/// After this many unknowns in a row, a build is stepped over.
const MAX_UNKNOWNS: u64 = 5;
/// The same for a build that has given an answer before, and so has only been unlucky.
const MAX_UNKNOWNS_AFTER_AN_ANSWER: u64 = 30;
const MAX_SIGNATURES: usize = 5;

pub struct BuildTrials<'a> {
    request: &'a Request<'a>,
    /// As it runs on each build.
    scenario: Scenario,
    history: &'a History,
    pub journal: Journal,
    plans: HashMap<String, Plan>,
    reads: ProjectReads,
    pub runner: TrialRunner<'a>,
}

fn is_target_s_own(signature: &Signature) -> bool {
    matches!(signature.outcome, Outcome::TargetCrash | Outcome::TargetHang)
}

fn add_new(known: &mut Vec<Signature>, signature: Option<&Signature>) {
    let new = signature.filter(|signature| known.len() < MAX_SIGNATURES && !known.contains(signature));
    known.extend(new.cloned());
}

fn why_unknown(trial: &Trial) -> String {
    match &trial.failure {
        Some(failure) if matches!(failure.outcome(), Outcome::Skip | Outcome::Unmet) => failure.signature.to_string(),
        Some(failure) => format!("{}: another failure, which may hide the one sought", failure.signature),
        None => format!("not judged: {}", trial.findings.not_judged.as_deref().unwrap_or_default()),
    }
}

/// `failure` is how the last such launch ended.
fn unused(failure: Option<&Signature>) -> Error {
    let ending = failure.map(|signature| format!(" before it failed ({signature})")).unwrap_or_default();
    let help = "it comes through PYTHONPATH, which `-I`, `-E` or a copy of the package in the project passes by";
    Error::unable(format!("the program read no file of this release{ending}")).help(help.to_owned())
}

impl<'a> BuildTrials<'a> {
    pub fn new(request: &'a Request<'a>, scenario: Scenario, history: &'a History, journal: Journal) -> Self {
        let runner = TrialRunner::new(request.matching.map_or(Sought::AnyFailure, Sought::Matching), request.note);
        Self {
            request,
            reads: ProjectReads::watch(&scenario),
            scenario,
            history,
            journal,
            plans: HashMap::new(),
            runner,
        }
    }

    pub fn record(&self, build: &Build) -> Record {
        self.journal.record(&build.key())
    }

    pub fn tallies(&self) -> Vec<Tally> {
        let tally = |record: Record| Tally { failed: record.failed, stepped_over: record.stepped_over.is_some() };
        self.history.builds.iter().map(|build| tally(self.record(build))).collect()
    }

    /// One trial. The inner error is why the build cannot be tried, which is also recorded.
    pub fn try_once(&mut self, build: &Build) -> Result<std::result::Result<(), Error>> {
        interrupt::check()?;
        let mut record = self.record(build);
        // One launch that uses a release shows that the others get it too.
        let unconfirmed = build.package.as_ref().filter(|_| record.failed.of == 0);
        let prepared = self.plan(build).and_then(|plan| {
            let watch = unconfirmed.map(|package| PackageWatch::start(&plan, package)).transpose()?;
            Ok((plan, watch.flatten()))
        });
        let tried = match prepared {
            Ok((plan, watch)) => self.launch(&plan, watch, &mut record)?,
            Err(error) if error.cause == Cause::Interrupted => return Err(error),
            Err(lack) => Err(lack),
        };
        record.stepped_over = tried.as_ref().err().map(Error::with_remedy);
        self.announce(build, &record);
        self.journal.depend_on(self.reads.take());
        self.journal.store(&build.key(), record)?;
        // Data is not checked here, since a launch may well rewrite its own.
        if let Some(note) = self.journal.drop_if_stale(Input::is_source_file) {
            self.runner.say(&note);
            self.plans.clear();
        }
        Ok(tried)
    }

    /// A target of this build that has run no step.
    pub fn view(&mut self, build: &Build) -> Result<Option<View>> {
        let plan = self.plan(build)?;
        Ok(plan.fresh_view(self.request.settings)?.map(|view| View { label: plan.python.label.clone(), ..view }))
    }

    fn plan(&mut self, build: &Build) -> Result<Plan> {
        if let Some(plan) = self.plans.get(&build.key()) {
            return Ok(plan.clone());
        }
        let supplier = self.request.supplier;
        let (python, subject) = (build.python.resolve(supplier)?, Subject::resolve(&build.subject, supplier)?);
        let plan =
            Case { scenario: Arc::new(with_package(&self.scenario, build)), python, subject }.prepare(supplier)??;
        self.journal.depend_on(Input::of_plan(&plan)?);
        self.plans.insert(build.key(), plan.clone());
        Ok(plan)
    }

    /// Launches until there is a yes or a no. The inner error is why there was neither.
    fn launch(
        &mut self,
        plan: &Plan,
        mut watch: Option<PackageWatch>,
        record: &mut Record,
    ) -> Result<std::result::Result<(), Error>> {
        let most = record.unknown + if record.failed.of == 0 { MAX_UNKNOWNS } else { MAX_UNKNOWNS_AFTER_AN_ANSWER };
        loop {
            let seed = self.request.settings.seed.wrapping_add(self.journal.launches() + record.unknown);
            let settings = Settings { seed, thorough: record.bundle.is_none(), ..self.request.settings };
            let Answered { trial, answer, .. } = self.runner.run(plan, settings)?;
            let signature = trial.failure.as_ref().map(|failure| &failure.signature);
            let is_unused = watch.as_mut().is_some_and(|watch| !watch.has_seen_use());
            if is_unused || answer == Answer::Unknown || signature.is_some_and(|one| self.is_another_matter(one)) {
                record.unknown += 1;
                add_new(&mut record.other_failures, signature.filter(|one| one.outcome.is_failure()));
                let is_skipped = !is_unused && signature.is_some_and(|one| one.outcome == Outcome::Skip);
                if record.unknown >= most || is_skipped {
                    return Ok(Err(if is_unused { unused(signature) } else { Error::unable(why_unknown(&trial)) }));
                }
                continue;
            }
            record.failed.record(answer == Answer::Yes);
            add_new(&mut record.failures, signature);
            if answer == Answer::Yes && record.bundle.is_none() {
                record.bundle = Some(bundle::write(&self.journal.folder, plan, settings, &trial, record.failed.of)?);
            }
            return Ok(Ok(()));
        }
    }

    /// A target that dies by itself shows nothing of the subject, unless such a death is what the ends show.
    fn is_another_matter(&self, signature: &Signature) -> bool {
        let ends = self.history.builds.first().into_iter().chain(self.history.builds.last());
        let ends: Vec<_> = ends.map(|end| self.record(end)).collect();
        let at_ends: Vec<_> = ends.iter().flat_map(|end| &end.failures).collect();
        is_target_s_own(signature)
            && !at_ends.is_empty()
            && ends.iter().all(|end| end.failed.of > 0)
            && !at_ends.into_iter().any(is_target_s_own)
    }

    /// Says what is news about a build, and now and then that the search is still going.
    fn announce(&mut self, build: &Build, record: &Record) {
        let had_failed = self.record(build).failed.count > 0;
        let news = match (&record.stepped_over, record.failures.first()) {
            (Some(reason), _) => format!("cannot be tried: {reason}"),
            (None, Some(signature)) if !had_failed => signature.to_string(),
            (None, None) if record.failed.of == 1 => "pass".into(),
            _ if !self.runner.has_been_silent() => return,
            _ => {
                let total = count(self.journal.launches() + 1, "launch");
                format!("{} of {} failed; {total} in all", record.failed.count, record.failed.of)
            }
        };
        self.runner.say(&format!("{}: {news}", build.name));
    }
}
