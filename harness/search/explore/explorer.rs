//! The search for one subject on one interpreter, a round at a time.
//!
//! A round is planned from the journal alone, launched in parallel, and taken in in the order of the plan. So the seed
//! and the subject's answers decide what comes next, and timing does not.

use super::compose::{self, Judging};
use super::condition::Frequency;
use super::coverage::Coverage;
use super::generator::Generator;
use super::journal::{Finding, Journal, JournalFile, Suspect};
use super::knowledge::{Knowledge, Probe};
use super::launcher::{Launched, Launcher, Pace, is_the_subject_s};
use super::vocabulary::{Id, Vocabulary};
use super::{Limits, Request};
use crate::cache;
use crate::campaign::in_parallel;
use crate::error::Result;
use crate::model::Outcome;
use fastrand::Rng;

const ROUND: usize = 24;
/// A build that is slow to make is first tried after this many launches.
const LONG_RUN: u64 = 3000;
/// The share of the launches that do not steer round one of the causes, since another fault may lie behind it.
const UNSTEERED: f64 = 0.05;
const MAX_PROMISING: usize = 64;

pub struct Explorer<'a> {
    pub request: &'a Request<'a>,
    pub launcher: Launcher<'a>,
    pub vocabulary: Vocabulary,
    pub journal: Journal,
    pub file: JournalFile,
    pub coverage: Coverage,
    /// Whether there is nothing left to launch.
    pub is_exhausted: bool,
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

impl Explorer<'_> {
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
        let always_fails = |finding: &Finding| finding.reduced.ids.is_empty() && finding.rate.count == finding.rate.of;
        self.journal.findings.iter().any(always_fails)
    }

    /// Launches at most `most` new scenarios.
    pub fn launch_round(&mut self, most: usize, limits: Limits) -> Result<()> {
        let planned = self.plan(most.min(ROUND));
        self.is_exhausted = planned.is_empty();
        let launched = in_parallel(&planned, self.request.jobs, |one| {
            let scenario = compose::scenario(&self.vocabulary, &one.ids, Judging::EachAnswer);
            (!limits.is_time_up()).then(|| self.launcher.launch(&scenario, one.seed, Pace::Hurried))
        });
        let mut first_error = None;
        for (planned, launched) in planned.into_iter().zip(launched) {
            match launched {
                Some(Ok(launched)) => self.take_in(planned, &launched),
                Some(Err(error)) => _ = first_error.get_or_insert(error),
                None => {}
            }
        }
        first_error.map_or(Ok(()), Err)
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
        let wanted = if steering.open.is_empty() { 0 } else { size - planned.len() };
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
            let is_plain = finding.reduced.judging == Judging::EachAnswer && finding.rate.count == finding.rate.of;
            is_plain && !finding.is_slow && matches!(finding.reduced.signature.outcome, Outcome::Wrong | Outcome::Error)
        };
        let allowable: Vec<_> = self.journal.findings.iter().filter(is_cheap_to_meet).collect();
        let ids = match random.choice(allowable).filter(|_| random.f64() < UNSTEERED) {
            Some(allowed) => self.generator(Some(allowed)).generate(&allowed.reduced.ids, &mut random),
            None => steering.generate(&[], &mut random),
        };
        Planned { ids, purpose: Purpose::Combination, seed: random.u32(..).into() }
    }

    fn take_in(&mut self, planned: Planned, launched: &Launched) {
        let Planned { ids, purpose, seed } = planned;
        let journal = &mut self.journal;
        if purpose == Purpose::Baseline {
            journal.baseline = Some(launched.state().unwrap_or_default());
        }
        let state = launched.state().zip(journal.baseline.as_ref()).map(|(state, baseline)| state.beyond(baseline));
        let why_not_judged = launched.why_not_judged();
        if let Some(reason) = why_not_judged.clone().filter(|_| launched.plan.is_some()) {
            *journal.not_judged.entry(reason).or_default() += 1;
        }
        if let Purpose::Probe(id) = purpose {
            journal.probes[id] = match &why_not_judged {
                Some(reason) => Probe::Unusable(reason.clone()),
                None => Probe::Usable(state.clone().unwrap_or_default()),
            };
        }
        match &launched.trial.failure {
            // A condition that cannot run alone is left out from now on, and needs no reduction.
            Some(failure) if !is_the_subject_s(failure.outcome()) && matches!(purpose, Purpose::Probe(_)) => {}
            Some(failure) => {
                let signature = failure.signature.clone();
                journal.suspects.push(Suspect { ids, judging: Judging::EachAnswer, seed, signature, state });
            }
            None if why_not_judged.is_some() => {}
            None => {
                let features_before = journal.features.len();
                journal.features.extend(state.iter().flat_map(|state| state.features()));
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
}
