//! Real trials for the search: it installs a build when that is first wanted, and records what comes of each launch.

use super::history::{Build, History};
use super::inputs::Input;
use super::journal::{Journal, Record};
use super::program::with_package;
use super::request::Request;
use super::strategy::BuildCounts;
use crate::output::bundle;
use crate::search::package_use::PackageWatch;
use crate::search::progress::ProgressNotes;
use crate::search::question::{Doubt, Sought, caused_by_subject};
use crate::search::repeat::{Goal, Launched, Runner, Series};
use crate::trial::evidence::View;
use crate::trial::model::Signature;
use crate::trial::project::{Environment, Watch};
use crate::trial::scenario::Scenario;
use crate::trial::subject::Subject;
use crate::trial::{Case, Plan, Settings};
use latchrig_base::error::{Cause, Error, Result};
use latchrig_base::text::count;
use std::collections::HashMap;
use std::sync::Arc;

/// After this many unknowns in a row, a build is stepped over. One that answers half the time is, once in 32.
const MAX_UNKNOWNS: u64 = 5;
/// The same for a build that has given an answer before. One that answers once in 5 is stepped over once in 800.
const MAX_UNKNOWNS_AFTER_AN_ANSWER: u64 = 30;
const MAX_SIGNATURES: usize = 5;

pub struct BuildTrials<'a> {
    request: &'a Request<'a>,
    /// As it runs on each build.
    scenario: Scenario,
    history: &'a History,
    pub journal: Journal,
    plans: HashMap<String, Plan>,
    pub runner: Runner,
    progress: ProgressNotes<'a>,
}

fn add_new<'a>(known: &mut Vec<Signature>, launches: impl IntoIterator<Item = &'a Launched>) {
    for fault in launches.into_iter().filter_map(Launched::signature) {
        if known.len() < MAX_SIGNATURES && !known.iter().any(|known| fault.is_same(known)) {
            known.push(fault.clone());
        }
    }
}

impl<'a> BuildTrials<'a> {
    pub fn new(request: &'a Request<'a>, scenario: Scenario, history: &'a History, journal: Journal) -> Self {
        let progress = ProgressNotes::new(request.note);
        Self { request, scenario, history, journal, plans: HashMap::new(), runner: Runner::default(), progress }
    }

    pub fn record(&self, build: &Build) -> Record {
        self.journal.record(&build.key())
    }

    pub fn counts(&self) -> Vec<BuildCounts> {
        let tally = |record: Record| BuildCounts { failed: record.failed, stepped_over: record.stepped_over.is_some() };
        self.history.builds.iter().map(|build| tally(self.record(build))).collect()
    }

    /// One trial. The inner error is why the build cannot be tried, which is also recorded.
    pub fn try_once(&mut self, build: &Build) -> Result<std::result::Result<(), Error>> {
        let mut record = self.record(build);
        // One launch that uses a release shows that the others get it too.
        let unconfirmed = build.package.as_ref().filter(|_| record.failed.of == 0);
        let prepared = self.plan(build).and_then(|plan| {
            let watch = unconfirmed.map(|package| PackageWatch::start(&plan, package)).transpose()?;
            Ok((plan, watch.flatten()))
        });
        let tried = match prepared {
            Ok((plan, package)) => {
                let files = Watch::begin(Environment { scenario: &plan.case.scenario, python: plan.python.plain() });
                files.iter().for_each(|files| files.follow(std::process::id()));
                let tried = self.launch(&plan, package, &mut record)?;
                self.journal.depend_on(Input::of_usage(&self.scenario, files.map(|files| files.usage())));
                tried
            }
            Err(error) if error.cause == Cause::Interrupted => return Err(error),
            Err(lack) => Err(lack),
        };
        record.stepped_over = tried.as_ref().err().map(Error::with_remedy);
        log::debug!("build {}: {} and {} unknown", build.name, record.failed, record.unknown);
        self.announce(build, &record);
        self.journal.store(&build.key(), record)?;
        // Data is not checked here, since a launch may well rewrite its own.
        if let Some(note) = self.journal.drop_if_stale(Input::is_source_file) {
            self.progress.say(&note);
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
        let python = build.python.resolve(supplier)?;
        let subject = Subject::resolve(&build.subject, supplier)?;
        let plan =
            Case { scenario: Arc::new(with_package(&self.scenario, build)), python, subject }.prepare(supplier)??;
        self.journal.depend_on(Input::of_plan(&plan)?);
        self.plans.insert(build.key(), plan.clone());
        Ok(plan)
    }

    /// Launches until there is a yes or a no. The inner error is why there was neither.
    fn launch(
        &self,
        plan: &Plan,
        package: Option<PackageWatch>,
        record: &mut Record,
    ) -> Result<std::result::Result<(), Error>> {
        let seed = self.request.settings.seed.wrapping_add(self.journal.launches() + record.unknown);
        let sought = self.request.matching.map_or(Sought::AnyFailure, Sought::Matching);
        let mut series = Series::new(&self.runner, sought, seed);
        series.question.package = package;
        series.question.is_about_subject = self.is_about_subject();
        let max_unknowns = if record.failed.of == 0 { MAX_UNKNOWNS } else { MAX_UNKNOWNS_AFTER_AN_ANSWER };
        let settings = Settings { thorough: record.bundle.is_none(), ..self.request.settings };
        let mut tally = series.repeat(plan, settings, Goal::launches(1))?;
        // A build that skips the scenario will do so again.
        let is_skipped = matches!(series.doubt, Some(Doubt::CannotRun(_)));
        if tally.unknown > 0 && !is_skipped {
            tally.add(series.repeat(plan, settings, Goal::Answer { max_unknowns: max_unknowns - 1 })?);
        }

        record.failed.add(tally.rate());
        record.unknown += tally.unknown;
        add_new(&mut record.failures, &series.sighting);
        add_new(&mut record.other_failures, &series.others);
        if let Some(Launched { settings, trial, .. }) = series.sighting.filter(|_| record.bundle.is_none()) {
            record.bundle = Some(bundle::write(&self.journal.folder, plan, settings, &trial, record.failed.of)?);
        }
        let Some(doubt) = series.doubt.filter(|_| tally.rate().of == 0) else { return Ok(Ok(())) };
        let help = "it comes through PYTHONPATH, which `-I`, `-E` or a copy of the package in the project passes by";
        Ok(Err(Error::unable(&doubt).help(matches!(doubt, Doubt::PackageUnused(_)).then(|| help.to_owned()))))
    }

    /// Whether the ends show only failures of the subject. A target that dies by itself then shows nothing.
    fn is_about_subject(&self) -> bool {
        let builds = &self.history.builds;
        let ends = [&builds[0], &builds[builds.len() - 1]].map(|end| self.record(end));
        let faults: Vec<_> = ends.iter().flat_map(|end| &end.failures).collect();
        let have_answered = ends.iter().all(|end| end.failed.of > 0);
        have_answered && !faults.is_empty() && faults.iter().all(|fault| caused_by_subject(fault.outcome))
    }

    /// Says what is news about a build, and now and then that the search is still going.
    fn announce(&mut self, build: &Build, record: &Record) {
        let had_failed = self.record(build).failed.count > 0;
        let news = match (&record.stepped_over, record.failures.first()) {
            (Some(reason), _) => format!("cannot be tried: {reason}"),
            (None, Some(signature)) if !had_failed => signature.to_string(),
            (None, None) if record.failed.of == 1 => "pass".into(),
            _ if !self.progress.is_due() => return,
            _ => {
                let total = count(self.journal.launches() + 1, "launch");
                format!("{} of {} failed; {total} in all", record.failed.count, record.failed.of)
            }
        };
        self.progress.say(&format!("{}: {news}", build.name));
    }
}
