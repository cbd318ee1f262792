//! One entry of an expectations file: a known outcome, and the cases that it is known for.

use crate::output::results::CaseResult;
use crate::trial::interpreter::{Build, Interpreter, Trait};
use crate::trial::model::{Fault, Outcome, Signature};
use latchrig_base::stats::Rate;
use latchrig_base::values::{Share, from_word, is_default};
use latchrig_base::version::Range;
use latchrig_base::yaml::stored_as_text;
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
    /// The whole message of the failure. Without it or `fault`, any will do.
    #[serde(skip_serializing_if = "is_default")]
    pub message: Option<String>,
    /// The very fault, with its place. It is passed over if `message` has been changed to another.
    #[serde(skip_serializing_if = "is_default")]
    pub fault: Option<Fault>,
    /// What the two come to, once the file is loaded.
    #[serde(skip)]
    pub known: Option<Fault>,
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
            fault: None,
            known: None,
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

    /// Works out which fault it stands for.
    pub fn load(&mut self, is_of_the_first_release: bool) {
        let is_unedited = |fault: &&Fault| self.message.as_ref().is_none_or(|message| *message == fault.message());
        let migrated = self.message.as_ref().map(|message| Fault::from_words(self.outcome, message, None));
        let migrated =
            migrated.map(|fault| if is_of_the_first_release { fault.read_from_the_first_release() } else { fault });
        self.known = self.fault.as_ref().filter(is_unedited).cloned().or(migrated);
    }

    /// The same entry, for this very failure. If a user could have written it with a message alone, it has no more.
    pub fn about(self, signature: &Signature) -> Self {
        let mut entry = Self { outcome: signature.outcome, message: Some(signature.message()), fault: None, ..self };
        entry.load(false);
        entry.fault = Some(signature.fault.clone()).filter(|fault| entry.known.as_ref() != Some(fault));
        Self { known: Some(signature.fault.clone()), ..entry }
    }

    pub fn describes(&self, signature: &Signature) -> bool {
        self.known.as_ref().map_or(self.outcome == signature.outcome, |fault| signature.is(self.outcome, fault))
    }

    /// The launches that had its failure.
    pub fn launches_failed(&self, case: &CaseResult) -> Rate {
        let described = case.failures.iter().filter(|finding| self.describes(&finding.failure.signature));
        Rate { count: case.failed.count.min(described.map(|finding| finding.count).sum()), of: case.launches }
    }

    /// In a racy scenario the rate is of the answers. Elsewhere it is of the launches.
    pub fn measured(&self, case: &CaseResult) -> Rate {
        match self.outcome {
            Outcome::Wrong if case.racy && case.rates.wrong.count > 0 => case.rates.wrong,
            Outcome::Error if case.racy && case.rates.error.count > 0 => case.rates.error,
            _ => self.launches_failed(case),
        }
    }
}
