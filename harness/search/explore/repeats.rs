//! Launches of scenarios that are asked for one failure. This is the world as `minimize`'s search sees it.

use super::launcher::{Launched, Launcher, Pace, is_the_subject_s};
use crate::campaign::in_parallel;
use crate::error::{Error, Result};
use crate::model::Signature;
use crate::scenario::Scenario;
use crate::search::minimize::{Candidate, Collected, OUT_OF_TIME, Oracle, Statement};
use crate::search::question::{Answer, Sought};
use crate::stats::Rate;
use std::rc::Rc;
use std::time::Instant;

pub struct Repeats<'a> {
    launcher: &'a Launcher<'a>,
    jobs: usize,
    pub deadline: Option<Instant>,
    pub signature: Signature,
    /// Whether the subject words the failure anew each time, so that only its outcome and phase can be asked for.
    pub is_wording_loose: bool,
    next_seed: u64,
    /// The latest launch that showed the failure.
    pub latest: Option<Launched>,
    /// One of the best scenario so far that did.
    pub witness: Option<Launched>,
    /// The subject's other failures, in the order in which they were met.
    pub others: Vec<(Scenario, Launched)>,
}

impl<'a> Repeats<'a> {
    pub fn new(launcher: &'a Launcher<'a>, signature: Signature, seed: u64, jobs: usize) -> Self {
        Self {
            launcher,
            jobs,
            deadline: None,
            signature,
            is_wording_loose: false,
            next_seed: seed,
            latest: None,
            witness: None,
            others: Vec::new(),
        }
    }

    fn answer(&self, launched: &Launched) -> Answer {
        let class = Signature { message: String::new(), place: None, ..self.signature.clone() }.to_string();
        let sought = if self.is_wording_loose { Sought::Matching(&class) } else { Sought::Recorded(&self.signature) };
        sought.shows_in(&launched.trial)
    }

    /// At least one launch, and at most `most`, all at once.
    pub fn ask(&mut self, scenario: &Scenario, most: u64, pace: Pace) -> Result<Vec<Answer>> {
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(Error { kind: OUT_OF_TIME, ..Error::unable("the time ran out") });
        }
        let mut seeds = Vec::new();
        for _ in 0..most.clamp(1, self.jobs as u64) {
            self.next_seed = self.next_seed.wrapping_add(1);
            seeds.push(self.next_seed);
        }
        let launcher = self.launcher;
        let mut answers = Vec::new();
        for launched in in_parallel(&seeds, self.jobs, |&seed| launcher.launch(scenario, seed, pace)) {
            let launched = launched?;
            let answer = self.answer(&launched);
            let has_other_failure = launched.trial.failure.as_ref().is_some_and(|one| is_the_subject_s(one.outcome()));
            match answer {
                Answer::Yes => self.latest = Some(launched),
                _ if has_other_failure => self.note_other(scenario, launched),
                _ => {}
            }
            // A scenario that fails in another way was judged, and does not show this failure.
            answers.push(if answer == Answer::Unknown && has_other_failure { Answer::No } else { answer });
        }
        Ok(answers)
    }

    /// Launches it until the rate of the failure `is_enough`, or there have been `most` launches.
    pub fn measure(
        &mut self,
        scenario: &Scenario,
        rate: &mut Rate,
        most: u64,
        pace: Pace,
        is_enough: impl Fn(Rate) -> bool,
    ) -> Result<()> {
        while rate.of < most && !is_enough(*rate) {
            self.ask(scenario, most - rate.of, pace)?.into_iter().for_each(|answer| rate.record(answer == Answer::Yes));
        }
        Ok(())
    }

    /// Keeps the latest of each signature, since a reduction's later scenarios are the smaller ones.
    fn note_other(&mut self, scenario: &Scenario, launched: Launched) {
        let signature = |launched: &Launched| launched.trial.failure.as_ref().map(|failure| failure.signature.clone());
        self.others.retain(|(_, earlier)| signature(earlier) != signature(&launched));
        self.others.push((scenario.clone(), launched));
    }
}

/// The code of a condition is kept whole. So a reduced scenario is as valid as a generated one, and needs no confinement.
impl Oracle for Repeats<'_> {
    fn launch(&mut self, candidate: &Candidate, most: u64) -> Result<Vec<Answer>> {
        self.ask(&candidate.scenario, most, Pace::Hurried)
    }

    fn parse(&mut self, _: &[u8]) -> Result<Rc<Vec<Statement>>> {
        Ok(Rc::default())
    }

    fn collect(&mut self, _: &Candidate, _: usize) -> Result<Collected> {
        Ok(Collected::default())
    }

    fn loaded_by(&mut self, _: &Candidate, _: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn keep(&mut self, _: &Candidate, _: Rate, _: &str) -> Result<()> {
        self.witness = self.latest.take().or(self.witness.take());
        Ok(())
    }
}
