//! Whether a case's failures are the known ones.

use super::entry::Entry;
use super::file::Expectations;
use crate::output::results::{CaseResult, Finding};
use crate::trial::model::{ExitCause, Fault, Outcome, Signature};
use crate::trial::scenario::Expect;

impl Expectations {
    /// The last entry that covers the case, with the others of exactly its scope. An entry that allows a skip
    /// says nothing of failures, and so is passed over.
    pub(super) fn applying(&self, case: &CaseResult) -> Vec<&Entry> {
        let deciding = || self.entries.iter().filter(|entry| entry.outcome != Outcome::Skip);
        let last = deciding().rfind(|entry| entry.covers(case));
        deciding().filter(|entry| last.is_some_and(|last| last.has_scope_of(entry))).collect()
    }

    /// Whether any entry is about a scenario of this name.
    pub fn mentions(&self, scenario: &str) -> bool {
        self.entries.iter().any(|entry| entry.scenario == scenario)
    }

    /// Whether this is a known failure of the case.
    pub fn expects(&self, case: &CaseResult, signature: &Signature) -> bool {
        self.applying(case).iter().any(|entry| entry.describes(signature))
    }

    /// Fills in the case's verdict from its failures. `own` is what the scenario itself expects.
    pub fn judge(&self, case: &mut CaseResult, own: Option<&Expect>) {
        let is_asked_for = |finding: &Finding| own.is_some_and(|own| own.is_met_by(&finding.failure.signature));
        case.intended = !case.failures.is_empty() && case.failures.iter().all(is_asked_for);
        let entries = self.applying(case);
        let own = own.filter(|own| entries.is_empty() && own.outcome.is_failure());
        for finding in &mut case.failures {
            let signature = &finding.failure.signature;
            finding.expected = entries.iter().any(|entry| entry.describes(signature))
                || own.is_some_and(|own| own.is_met_by(signature))
                || finding.failure.limit.is_some();
        }
        let known: Vec<_> = entries.into_iter().filter(|entry| entry.outcome.is_failure()).collect();
        case.surprise = surprise(case, &known, own);
        case.expected = case.surprise.is_none();
        case.link = known.iter().find_map(|entry| entry.link.clone());
        let unexpected = case.failures.iter().find(|finding| !finding.expected);
        if let Some(finding) = unexpected.or(case.failures.first()) {
            case.outcome = finding.failure.outcome();
            case.message = Some(finding.failure.signature.message());
            case.bundle = finding.bundle.clone();
        }
    }
}

/// How a case departs from its known failures, or else from what its scenario expects.
fn surprise(case: &CaseResult, known: &[&Entry], own: Option<&Expect>) -> Option<String> {
    if case.failures.iter().any(|finding| !finding.expected) {
        let of_entry = |entry: &&Entry| {
            let place = entry.known.as_ref().and_then(Fault::place).map(|place| format!(" [{place}]"));
            (entry.outcome, entry.message.clone().unwrap_or_default() + &place.unwrap_or_default())
        };
        return Some(match known.first().map(of_entry).or(own.map(|own| (own.outcome, own.message.clone()))) {
            None => "a new failure".into(),
            Some((outcome, message)) if message.is_empty() => format!("the signature changed; expected {outcome}"),
            Some((outcome, message)) => format!("the signature changed; expected {outcome}: {message}"),
        });
    }
    // One launch may fail several tests, so each of those must come every time. Other entries are alternatives.
    let is_missed = |entry: &&&Entry| match entry.known {
        Some(Fault::Exit { cause: Some(ExitCause::Test(_)), .. }) => entry.launches_failed(case).count < case.launches,
        _ => case.failed.count < case.launches,
    };
    let missed = known.iter().filter(|entry| entry.rate.is_none()).find(is_missed).map(|entry| entry.outcome);
    if let Some(outcome) = missed.or(own.filter(|_| case.failed.count < case.launches).map(|own| own.outcome)) {
        return Some(format!("an unexpected pass; expected {outcome}"));
    }
    known.iter().find_map(|entry| {
        let ceiling = entry.rate?;
        let rate = entry.measured(case);
        rate.exceeds(ceiling.0).then(|| format!("a known failure is above its ceiling of {ceiling}: {rate}"))
    })
}
