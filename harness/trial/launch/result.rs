//! What a trial came to.

use super::evidence::{Evidence, Survey};
use super::held::Held;
use super::settings::Conditions;
use crate::trial::chaos;
use crate::trial::model::{Failure, Findings, Signature};
use crate::trial::recording::Recording;
use std::time::Duration;

#[derive(Debug, Default)]
pub struct Trial {
    /// The failure that stands, once controls have shown whose it is. Without one, the trial is a pass unless
    /// `findings.not_judged` says why it is none.
    pub failure: Option<Failure>,
    /// The other tests that failed in the same launch.
    pub further_failures: Vec<Failure>,
    pub findings: Findings,
    pub recording: Recording,
    pub attaches: u64,
    /// Only of a failure.
    pub evidence: Evidence,
    /// Of the latest checkpoint, if the settings ask for it.
    pub survey: Option<Survey>,
    pub duration: Duration,
    pub held: Option<Held>,
    pub chaos: Option<chaos::Applied>,
    pub conditions: Conditions,
}

impl Trial {
    pub fn failures(&self) -> impl Iterator<Item = &Failure> {
        self.failure.iter().chain(&self.further_failures)
    }

    /// Makes the first failure that is wanted the one that the trial is reported with, and its bundle is about.
    pub fn focus_on(&mut self, is_wanted: impl Fn(&Signature) -> bool) {
        let first = self.failure.as_mut().filter(|first| !is_wanted(&first.signature));
        let wanted = self.further_failures.iter_mut().find(|failure| is_wanted(&failure.signature));
        if let Some((first, wanted)) = first.zip(wanted) {
            std::mem::swap(first, wanted);
        }
    }

    pub(super) fn take_verdict(&mut self) {
        let mut standing = crate::trial::judge::standing_failures(&self.recording, &self.findings).into_iter();
        self.failure = standing.next();
        self.further_failures = standing.collect();
    }
}
