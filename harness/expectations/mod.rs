//! Known failures. Only what is not `pass` is stored, and anything that departs from it fails the run.

mod update;

use crate::error::Result;
use crate::interpreter::{Build, Trait};
use crate::outcome::{Outcome, Signature};
use crate::results::{CaseResult, Finding};
use crate::scenario::Expect;
use crate::stats::Rate;
use crate::values::{Format, Share, from_word, is_default};
use crate::version::Range;
use crate::yaml::{AtLine, Document, stored_as_text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::Path;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub scenario: String,
    /// The manifest's name, without a version.
    pub subject: String,
    /// Of the subject.
    #[serde(skip_serializing_if = "is_default")]
    pub versions: Option<Range>,
    #[serde(skip_serializing_if = "is_default")]
    pub python: Option<Range>,
    #[serde(skip_serializing_if = "is_default")]
    pub build: Option<Kind>,
    pub outcome: Outcome,
    /// The whole message of the signature. Without it, any will do.
    #[serde(skip_serializing_if = "is_default")]
    pub message: Option<String>,
    /// The failure comes and goes, up to this rate.
    #[serde(skip_serializing_if = "is_default")]
    pub rate: Option<Share>,
    #[serde(skip_serializing_if = "is_default")]
    pub link: Option<String>,
}

/// A kind of build, such as `static+free-threaded`.
#[derive(Clone, Debug, PartialEq)]
pub struct Kind(String);

impl FromStr for Kind {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let check = |word| from_word::<Build>(word).map(drop).or_else(|_| from_word::<Trait>(word).map(drop));
        text.split('+').try_for_each(check)?;
        if !matches!(text.split('+').next(), Some("static" | "shared")) {
            return Err(format!(
                "`{text}` is not a kind of build; help: start with `static` or `shared`, as `latchrig list --pythons` does"
            ));
        }
        Ok(Self(text.into()))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

stored_as_text!(Kind);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Expectations")]
pub struct File {
    #[serde(default, rename = "version")]
    _version: Format,
    #[schemars(with = "Option<Vec<Entry>>")]
    expectations: Option<Vec<AtLine<Entry>>>,
}

#[derive(Default)]
pub struct Expectations {
    entries: Vec<Entry>,
    /// The text that they came from, and the line of each, so that an update keeps the comments.
    source: Option<(String, Vec<usize>)>,
}

impl Entry {
    fn covers(&self, case: &CaseResult) -> bool {
        let has_version = |range: &Range| case.subject_version.as_ref().is_some_and(|version| range.contains(version));
        (&self.scenario, &self.subject) == (&case.scenario, &case.subject_name)
            && self.versions.as_ref().is_none_or(has_version)
            && self.python.as_ref().is_none_or(|range| range.contains(&case.interpreter.version))
            && self.build.as_ref().is_none_or(|kind| kind.0 == case.interpreter.kind())
    }

    fn has_scope_of(&self, other: &Self) -> bool {
        (&self.scenario, &self.subject, &self.versions, &self.python, &self.build)
            == (&other.scenario, &other.subject, &other.versions, &other.python, &other.build)
    }

    fn describes(&self, signature: &Signature) -> bool {
        self.outcome == signature.outcome && self.message.as_ref().is_none_or(|message| *message == signature.message)
    }

    /// In a racy scenario the rate is of the answers. Elsewhere it is of the launches.
    fn measured(&self, case: &CaseResult) -> Rate {
        match self.outcome {
            Outcome::Wrong if case.racy && case.rates.wrong.count > 0 => case.rates.wrong,
            Outcome::Error if case.racy && case.rates.error.count > 0 => case.rates.error,
            _ => {
                let described = case.failures.iter().filter(|finding| self.describes(&finding.failure.signature));
                Rate { count: described.map(|finding| finding.count).sum(), of: case.launches }
            }
        }
    }
}

impl Expectations {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&Document::read(path)?)
    }

    fn parse(document: &Document) -> Result<Self> {
        let file: File = document.parse()?;
        let (entries, lines) = file.expectations.into_iter().flatten().map(|entry| (entry.value, entry.line)).unzip();
        Ok(Self { entries, source: Some((document.text.clone(), lines)) })
    }

    /// The last entry that covers the case, with the others of exactly its scope.
    fn applying(&self, case: &CaseResult) -> Vec<&Entry> {
        let last = self.entries.iter().rfind(|entry| entry.covers(case));
        self.entries.iter().filter(|entry| last.is_some_and(|last| last.has_scope_of(entry))).collect()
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
                || own.is_some_and(|own| own.is_met_by(signature));
        }
        let known: Vec<_> = entries.iter().filter(|entry| entry.outcome.is_failure()).collect();
        let certain =
            known.iter().find(|entry| entry.rate.is_none()).map(|entry| entry.outcome).or(own.map(|own| own.outcome));
        let too_often = known.iter().find_map(|entry| {
            let (ceiling, rate) = (entry.rate?, entry.measured(case));
            rate.exceeds(ceiling.0).then(|| format!("a known failure is above its ceiling of {ceiling}: {rate}"))
        });
        let unexpected = case.failures.iter().find(|finding| !finding.expected);
        case.surprise = match (unexpected, certain) {
            (Some(_), _) if known.is_empty() && own.is_none() => Some("a new failure".into()),
            (Some(_), _) => {
                let before = known.first().map(|entry| (entry.outcome, entry.message.clone().unwrap_or_default()));
                let (outcome, message) = before
                    .or(own.map(|own| (own.outcome, own.message.clone())))
                    .unwrap_or((Outcome::Pass, String::new()));
                Some(
                    format!("the signature changed; expected {outcome}: {message}").trim_end_matches([':', ' ']).into(),
                )
            }
            (None, Some(outcome)) if case.failed.count < case.launches => {
                Some(format!("an unexpected pass; expected {outcome}"))
            }
            (None, _) => too_often,
        };
        case.expected = case.surprise.is_none();
        case.link = known.iter().find_map(|entry| entry.link.clone());
        if let Some(finding) = unexpected.or(case.failures.first()) {
            let Signature { outcome, message, .. } = &finding.failure.signature;
            (case.outcome, case.message, case.bundle) = (*outcome, Some(message.clone()), finding.bundle.clone());
        }
    }
}
