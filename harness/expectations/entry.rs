//! One entry of an expectations file: a known outcome, and the cases that it is known for.

use crate::interpreter::{Build, Interpreter, Trait};
use crate::model::{Outcome, Signature};
use crate::results::CaseResult;
use crate::stats::Rate;
use crate::values::{Share, from_word, is_default};
use crate::version::Range;
use crate::yaml::stored_as_text;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;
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

impl Kind {
    pub fn of(interpreter: &Interpreter) -> Self {
        Self(interpreter.kind())
    }
}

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

/// How narrowly an update words a new entry.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// Preferred, since a series outlasts the patch releases that a CI machine goes through.
    Series,
    Exact,
}

impl Entry {
    /// An entry that expects this case to pass.
    pub fn passing(case: &CaseResult, scope: Scope) -> Self {
        let version = &case.interpreter.version;
        Self {
            scenario: case.scenario.clone(),
            subject: case.subject_name.clone(),
            versions: case.subject_version.clone().filter(|_| scope == Scope::Exact).map(Into::into),
            python: Some(if scope == Scope::Exact { version.clone() } else { version.series() }.into()),
            build: Some(Kind::of(&case.interpreter)),
            outcome: Outcome::Pass,
            message: None,
            rate: None,
            link: None,
        }
    }

    /// Whether it has a scope that an update gives to this very case.
    pub fn was_written_for(&self, case: &CaseResult) -> bool {
        [Scope::Series, Scope::Exact].into_iter().any(|scope| Self::passing(case, scope).has_scope_of(self))
    }

    pub fn covers(&self, case: &CaseResult) -> bool {
        let has_version = |range: &Range| case.subject_version.as_ref().is_some_and(|version| range.contains(version));
        (&self.scenario, &self.subject) == (&case.scenario, &case.subject_name)
            && self.versions.as_ref().is_none_or(has_version)
            && self.python.as_ref().is_none_or(|range| range.contains(&case.interpreter.version))
            && self.build.as_ref().is_none_or(|kind| *kind == Kind::of(&case.interpreter))
    }

    pub fn has_scope_of(&self, other: &Self) -> bool {
        (&self.scenario, &self.subject, &self.versions, &self.python, &self.build)
            == (&other.scenario, &other.subject, &other.versions, &other.python, &other.build)
    }

    pub fn describes(&self, signature: &Signature) -> bool {
        self.outcome == signature.outcome
            && self.message.as_ref().is_none_or(|message| signature.wordings().any(|said| said == message))
    }

    /// In a racy scenario the rate is of the answers. Elsewhere it is of the launches.
    pub fn measured(&self, case: &CaseResult) -> Rate {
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
