//! How to run a tool and read what it prints.

use super::{Decoder, Shape};
use crate::error::Result;
use crate::interpreter::Trait;
use crate::model::Aspect;
use crate::text::suggestion;
use crate::values::{Format, Name, Pattern, Period, is_default, word};
use crate::version::Range;
use crate::yaml::Document;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

const PLACEHOLDERS: [&str; 8] =
    ["{pid}", "{python}", "{latchrig}", "{here}", "{file}", "{script}", "{rate}", "{interval}"];

/// Something that a subject may do beyond reporting stacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Claim {
    /// It gives each thread the name that `threading` has for it.
    ThreadNames,
    /// Its sampler follows the processes that the target starts.
    Subprocesses,
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&word(self))
    }
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    #[serde(default)]
    pub version: Format,
    pub name: Name,
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub install: Option<Install>,
    /// What `{python}` must be able to import.
    #[serde(default, skip_serializing_if = "is_default")]
    pub packages: Vec<crate::interpreter::Requirement>,
    /// Prints the tool's version, and so shows that it starts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version_command: Vec<String>,
    /// The versions of the tool that this manifest fits.
    #[serde(skip_serializing_if = "is_default")]
    pub versions: Option<Range>,
    /// The targets that it claims.
    #[serde(skip_serializing_if = "is_default")]
    pub python: Option<Range>,
    /// The kinds of build that it does not claim.
    #[serde(default, skip_serializing_if = "is_default")]
    pub without: Vec<Trait>,
    /// Whether `{python}` must be of the target's own series and kind.
    #[serde(default, skip_serializing_if = "is_default")]
    pub same_series: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub claims: Vec<Claim>,
    /// Whether it stops the target in order to read it. A tool that does not is not tried where it would be killed while
    /// it holds the target.
    #[serde(skip_serializing_if = "is_default")]
    pub pauses: Option<bool>,
    /// What it may leave changed in the target. Any other lasting change is harm.
    #[serde(default, skip_serializing_if = "is_default")]
    pub leaves: BTreeSet<Aspect>,
    /// The targets whose thread ids it can give. For others its format counts as lacking them. The default is all.
    #[serde(skip_serializing_if = "is_default")]
    pub thread_ids: Option<Range>,
    /// On macOS, the targets for which what it gives is a thread's id. For others the value is ignored.
    #[serde(skip_serializing_if = "is_default")]
    pub thread_ids_on_macos: Option<Range>,
    pub command: Vec<String>,
    #[serde(default)]
    pub output: Decoder,
    /// The exit statuses that mean success.
    #[serde(default = "only_zero")]
    pub success: Vec<i32>,
    #[serde(skip_serializing_if = "is_default")]
    pub timeout: Option<Period>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample: Option<Sampling>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub injects: Option<Injection>,
}

/// For a tool that runs code of its own in the target, as a debugger does. The target then waits in a loop that can be
/// broken into.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Injection {
    /// A part of the path of each of its files. Those frames, and the threads that run them, are left out of the truth.
    pub own_files: Name,
    /// What it needs to get in, each with the targets that it needs it for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub programs: BTreeMap<String, Range>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Install {
    Pypi(crate::interpreter::Requirement),
    Conda(crate::interpreter::Requirement),
}

/// How the tool stays attached until it gets SIGINT.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sampling {
    pub command: Vec<String>,
    #[serde(default = "Decoder::collapsed")]
    pub output: Decoder,
    /// What it prints once it is attached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready: Option<Pattern>,
    /// Finds its own count of failed samples: `failed` or `percent`, beside `good` or `total`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub errors: Option<Pattern>,
    /// The command to use in place of `command`, to follow subprocesses.
    #[serde(default, skip_serializing_if = "is_default")]
    pub subprocesses: Vec<String>,
    #[serde(default = "only_zero")]
    pub success: Vec<i32>,
}

fn only_zero() -> Vec<i32> {
    vec![0]
}

impl Manifest {
    pub fn parse(document: &Document) -> Result<Self> {
        let manifest: Self = document.parse()?;
        manifest.check().map_err(|(key, problem)| document.error_at_key(key, &problem))?;
        Ok(manifest)
    }

    pub fn runs_on_python(&self) -> bool {
        self.command.iter().any(|word| word.contains("{python}"))
    }

    pub fn has_claim(&self, claim: Claim) -> bool {
        let follows = || self.sample.as_ref().is_some_and(|sample| !sample.subprocesses.is_empty());
        if claim == Claim::Subprocesses { follows() } else { self.claims.contains(&claim) }
    }

    /// What it may leave changed in the target. To run code there always changes the memory.
    pub fn declared_changes(&self) -> BTreeSet<Aspect> {
        let runs_code = self.injects.is_some() || self.output.shape() == Shape::Script;
        self.leaves.iter().copied().chain(runs_code.then_some(Aspect::Memory)).collect()
    }

    /// Every command, with the key that it is under.
    pub fn commands(&self) -> impl Iterator<Item = (&'static str, &Vec<String>)> {
        let sampling =
            self.sample.iter().flat_map(|sample| [("sample", &sample.command), ("sample", &sample.subprocesses)]);
        [("command", &self.command), ("version_command", &self.version_command)].into_iter().chain(sampling)
    }

    fn check(&self) -> std::result::Result<(), (&'static str, String)> {
        let is_misspelt = |word: &&String| {
            let inner = word.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or_default();
            !inner.is_empty() && inner.chars().all(char::is_alphabetic) && !PLACEHOLDERS.contains(&word.as_str())
        };
        for (key, command) in self.commands() {
            if let Some(word) = command.iter().find(is_misspelt) {
                return Err((
                    key,
                    format!("nothing is put in place of `{word}`; help: {}", suggestion(word, &PLACEHOLDERS)),
                ));
            }
        }
        let sample = self.sample.as_ref();
        let groups =
            |pattern: &Pattern, names: [&str; 2]| pattern.0.capture_names().flatten().any(|name| names.contains(&name));
        let counts = |errors: &Pattern| groups(errors, ["failed", "percent"]) && groups(errors, ["good", "total"]);
        let (key, problem) = match () {
            () if self.command.is_empty() => ("command", "the command is empty; help: write it like [tool, \"{pid}\"]"),
            () if !self.packages.is_empty() && !self.runs_on_python() => {
                ("packages", "`packages` is for a command that has \"{python}\"; help: use `install`")
            }
            () if sample.is_some_and(|sample| sample.command.is_empty()) => {
                ("sample", "the sampler's command is empty")
            }
            () if sample.is_some_and(|sample| sample.output.shape() != Shape::Stacks) => {
                ("sample", "a sampler's output must be stacks")
            }
            () if sample.and_then(|sample| sample.errors.as_ref()).is_some_and(|errors| !counts(errors)) => {
                ("sample", "`errors` lacks a group; help: name one `failed` or `percent`, and one `good` or `total`")
            }
            () if self.output.shape() == Shape::Script
                && !self.command.iter().any(|word| word.contains("{script}")) =>
            {
                ("command", "the command is not told which script to run; help: add \"{script}\"")
            }
            () if self.claims.contains(&Claim::Subprocesses) && !self.has_claim(Claim::Subprocesses) => {
                ("claims", "it does not say how it follows subprocesses; help: add `subprocesses` under `sample`")
            }
            () => return Ok(()),
        };
        Err((key, problem.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case("command: [t, \"{pdi}\"]", "m.yaml:2: nothing is put in place of `{pdi}`", "`{pid}`")]
    #[case("command: [t, {pid}]", "m.yaml:2: text is expected here", "quotes")]
    #[case("command: t --pid 1", "m.yaml:2: a list is expected here", "[one, two]")]
    #[case("command: [t]\noutput: latchrig-jsn", "m.yaml:3: `latchrig-jsn` is not a known output", "`latchrig-json`")]
    #[case("command: [t]\noutput: {format: text}", "m.yaml:3: `frame` is missing", "(?P<function>")]
    #[case("command: [t]\ntimeout: soon", "m.yaml:3: `soon` is not a duration", "10s")]
    fn a_mistake_is_shown_with_its_line_and_fix(#[case] rest: &str, #[case] problem: &str, #[case] fix: &str) {
        let error =
            Manifest::parse(&Document { label: "m.yaml".into(), text: format!("name: t\n{rest}") }).unwrap_err();
        assert!(error.message.starts_with(problem), "{error}");
        assert!(error.help.as_ref().is_some_and(|help| help.contains(fix)), "{error:?}");
    }

    #[test]
    fn every_built_in_manifest_survives_being_stored() {
        for manifest in crate::subject::built_in().unwrap() {
            let text = crate::yaml::to_string(&manifest).unwrap();
            let again = Manifest::parse(&Document { label: String::new(), text: text.clone() }).unwrap();
            assert_eq!(crate::yaml::to_string(&again).unwrap(), text);
        }
    }
}
