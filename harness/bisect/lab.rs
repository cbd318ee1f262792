//! Real trials for the search: it installs a build when that is first wanted, and records what comes of each launch.

use super::Request;
use super::history::{Build, History};
use super::journal::{Journal, Record};
use super::search::Tally;
use crate::bundle;
use crate::error::{Cause, Error, Result};
use crate::evidence::View;
use crate::model::{Outcome, Phase, Signature};
use crate::os::interrupt;
use crate::subject::Subject;
use crate::text::{count, one_line};
use crate::trial::{Case, Plan, Settings};
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// After this many launches in a row that say nothing of the failure, a build is stepped over.
const MAX_INCONCLUSIVE: u32 = 3;
const MAX_SIGNATURES: usize = 5;
const LOG_INTERVAL: Duration = Duration::from_secs(10);

pub struct Lab<'a> {
    request: &'a Request<'a>,
    history: &'a History,
    pub journal: Journal,
    plans: HashMap<String, Plan>,
    /// In this run, those that said nothing too.
    pub launched: u64,
    last_heard: Instant,
}

fn key(build: &Build) -> String {
    format!("{} {}", build.python, build.subject)
}

fn is_target_s_own(signature: &Signature) -> bool {
    matches!(signature.outcome, Outcome::TargetCrash | Outcome::TargetHang)
}

impl<'a> Lab<'a> {
    pub fn new(request: &'a Request<'a>, history: &'a History, journal: Journal) -> Self {
        Self { request, history, journal, plans: HashMap::new(), launched: 0, last_heard: Instant::now() }
    }

    pub fn record(&self, build: &Build) -> Record {
        self.journal.record(&key(build))
    }

    pub fn tallies(&self) -> Vec<Tally> {
        let tally = |record: Record| Tally { failed: record.failed, stepped_over: record.stepped_over.is_some() };
        self.history.builds.iter().map(|build| tally(self.record(build))).collect()
    }

    /// One trial. The inner error is why the build cannot be tried, which is also recorded.
    pub fn try_once(&mut self, build: &Build) -> Result<std::result::Result<(), Error>> {
        interrupt::check()?;
        let mut record = self.record(build);
        let tried = match self.plan(build) {
            Ok(plan) => self.launch(&plan, &mut record)?,
            Err(error) if error.cause == Cause::Interrupted => return Err(error),
            Err(lack) => Err(lack),
        };
        record.stepped_over = tried.as_ref().err().map(Error::with_remedy);
        self.announce(build, &record);
        self.journal.store(&key(build), record).map(|()| tried)
    }

    /// A target of this build that has run no step.
    pub fn view(&mut self, build: &Build) -> Result<Option<View>> {
        let plan = self.plan(build)?;
        Ok(plan.fresh_view(self.request.settings)?.map(|view| View { label: plan.python.label.clone(), ..view }))
    }

    fn plan(&mut self, build: &Build) -> Result<Plan> {
        if let Some(plan) = self.plans.get(&key(build)) {
            return Ok(plan.clone());
        }
        let Request { scenario, supplier, .. } = self.request;
        let (python, subject) = (build.python.resolve(supplier)?, Subject::resolve(&build.subject, supplier)?);
        let plan = Case { scenario: scenario.clone(), python, subject }.prepare(supplier)??;
        self.plans.insert(key(build), plan.clone());
        Ok(plan)
    }

    fn launch(&mut self, plan: &Plan, record: &mut Record) -> Result<std::result::Result<(), Error>> {
        let mut inconclusive = 0;
        loop {
            let seed = self.request.settings.seed.wrapping_add(self.journal.launches() + u64::from(inconclusive));
            let settings = Settings { seed, thorough: record.bundle.is_none(), ..self.request.settings };
            let trial = plan.trial(settings)?;
            self.launched += 1;
            let signature = trial.failure.as_ref().map(|failure| &failure.signature);
            if let Some(signature) = signature.filter(|signature| self.says_nothing(signature)) {
                inconclusive += 1;
                if inconclusive < MAX_INCONCLUSIVE && signature.outcome != Outcome::Skip {
                    continue;
                }
                return Ok(Err(Error::unable(signature)));
            }
            let sought = signature.filter(|signature| self.matches(signature));
            record.failed.record(sought.is_some());
            if let Some(new) = sought.filter(|new| !record.failures.contains(new)) {
                record.failures.extend((record.failures.len() < MAX_SIGNATURES).then(|| new.clone()));
                if record.bundle.is_none() {
                    let launches = record.failed.of;
                    record.bundle = Some(bundle::write(&self.journal.folder, plan, settings, &trial, launches)?);
                }
            }
            return Ok(Ok(()));
        }
    }

    fn matches(&self, signature: &Signature) -> bool {
        self.request.matching.is_none_or(|text| signature.to_string().to_lowercase().contains(&text.to_lowercase()))
    }

    /// A target that dies by itself shows nothing of the subject, unless such a death is the failure being sought.
    fn says_nothing(&self, signature: &Signature) -> bool {
        let ends = self.history.builds.first().into_iter().chain(self.history.builds.last());
        let ends: Vec<_> = ends.map(|end| self.record(end)).collect();
        let at_ends: Vec<_> = ends.iter().flat_map(|end| &end.failures).collect();
        let is_another_matter = !at_ends.is_empty()
            && ends.iter().all(|end| end.failed.of > 0)
            && !at_ends.into_iter().any(is_target_s_own);
        matches!(signature.outcome, Outcome::Skip | Outcome::Unmet)
            || signature.phase == Phase::Start
            || (is_target_s_own(signature) && (is_another_matter || !self.matches(signature)))
    }

    /// Says what is news about a build, and now and then that the search is still going.
    fn announce(&mut self, build: &Build, record: &Record) {
        let had_failed = self.record(build).failed.count > 0;
        let news = match (&record.stepped_over, record.failures.first()) {
            (Some(reason), _) => format!("cannot be tried: {reason}"),
            (None, Some(signature)) if !had_failed => signature.to_string(),
            (None, None) if record.failed.of == 1 => "pass".into(),
            _ if self.last_heard.elapsed() < LOG_INTERVAL => return,
            _ => {
                let total = count(self.journal.launches() + 1, "launch");
                format!("{} of {} failed; {total} in all", record.failed.count, record.failed.of)
            }
        };
        self.last_heard = Instant::now();
        (self.request.note)(&one_line(&format!("{}: {news}", build.name)));
    }
}
