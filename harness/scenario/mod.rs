//! Scenarios: what a target does before a subject attaches to it.

pub mod catalog;
mod command;
mod kinds;
mod matrix;
pub mod program;
mod script;
mod step;
#[cfg(test)]
mod tests;

pub use command::PYTHON;
pub use kinds::{KINDS, Otherwise, Type};
pub use script::Script;
pub use step::Step;

use crate::dap::Debugger;
use crate::error::Result;
use crate::interpreter::{Build, Requirement, Trait};
use crate::os::Os;
use crate::outcome::{Outcome, Signature};
use crate::subject::Claim;
use crate::values::{Format, Name, Pattern, Period, Share, is_default};
use crate::version::Range;
use crate::yaml::Document;
use schemars::JsonSchema;
use serde::de::{Deserializer, IntoDeserializer, MapAccess, Visitor, value::MapAccessDeserializer};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    #[serde(default)]
    pub version: Format,
    pub name: Name,
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub refs: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub requires: Requires,
    /// The kind of build to make from the interpreter, and run on.
    #[serde(skip_serializing_if = "is_default")]
    pub build: Option<Build>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub python_args: Vec<String>,
    /// Makes a scenario for each combination of values, by replacing each `$name` in the text.
    #[schemars(with = "BTreeMap<String, Vec<serde_json::Value>>")]
    #[serde(default, skip_serializing)]
    pub matrix: matrix::Matrix,
    #[serde(skip_serializing_if = "is_default")]
    pub steps: Option<Vec<Step>>,
    #[serde(skip_serializing_if = "is_default")]
    pub script: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub args: Vec<String>,
    /// Run as it is, with the user's environment. With it, `script` stands in for the first word that ends in `.py`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub command: Vec<String>,
    /// Where the command runs, relative to the scenario's file.
    #[serde(skip_serializing_if = "is_default")]
    pub folder: Option<PathBuf>,
    /// A line of the command's output that matches this is a failure.
    #[serde(skip_serializing_if = "is_default")]
    pub fail_on: Option<Pattern>,
    /// Launch the target under debugpy.
    #[serde(skip_serializing_if = "is_default")]
    pub debugger: Option<Debugger>,
    /// How long a script that does not end is attached to.
    #[serde(skip_serializing_if = "is_default")]
    pub duration: Option<Period>,
    /// How long the target may take to reach a checkpoint, or a command may stay silent.
    #[serde(skip_serializing_if = "is_default")]
    pub timeout: Option<Period>,
    /// How often to attach at the last checkpoint.
    #[serde(skip_serializing_if = "is_default")]
    pub attaches: Option<NonZeroU32>,
    /// What the subject is held to, beyond stacks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checks: Vec<Claim>,
    #[serde(skip_serializing_if = "is_default")]
    pub racy: Option<Racy>,
    /// Whether target and subject run without root's capabilities.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unprivileged: bool,
    /// Whether all that the target writes is discarded. `minimize` sets it on what it reduces.
    #[serde(default, skip_serializing_if = "is_default")]
    pub confined: bool,
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "outcome_or_expect")]
    #[schemars(schema_with = "either_form")]
    pub expect: Option<Expect>,
    #[serde(skip)]
    pub origin: Origin,
}

/// Where a scenario came from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Origin {
    /// The name of its folder.
    pub family: String,
    /// Its name before `matrix` made several of it.
    pub base_name: String,
    /// `None` for a built-in one.
    pub file: Option<PathBuf>,
    pub script: Option<Script>,
    /// Where a command runs.
    pub folder: PathBuf,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Requires {
    #[serde(skip_serializing_if = "is_default")]
    pub os: Option<Os>,
    /// Root, with the right to attach to any process.
    #[serde(skip_serializing_if = "is_default")]
    pub root: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub python: Option<Range>,
    #[serde(skip_serializing_if = "is_default")]
    pub packages: Vec<Requirement>,
    #[serde(skip_serializing_if = "is_default")]
    pub programs: Vec<String>,
    /// Shared libraries that the loader must find by these names.
    #[serde(skip_serializing_if = "is_default")]
    pub libraries: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub traits: Vec<Trait>,
    #[serde(skip_serializing_if = "is_default")]
    pub without: Vec<Trait>,
}

/// The highest rates of wrong answers and of errors that still pass.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Racy {
    pub wrong: Share,
    pub error: Share,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expect {
    pub outcome: Outcome,
    /// A part of the message, in any case. `|` separates alternatives.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
}

impl Expect {
    pub fn is_met_by(&self, signature: &Signature) -> bool {
        let said = signature.message.to_lowercase();
        self.outcome == signature.outcome && self.message.to_lowercase().split('|').any(|part| said.contains(part))
    }
}

fn either_form(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"anyOf": [generator.subschema_for::<Outcome>(), generator.subschema_for::<Expect>()]})
}

fn outcome_or_expect<'de, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Option<Expect>, D::Error> {
    struct Either;
    impl<'de> Visitor<'de> for Either {
        type Value = Expect;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("an outcome, or `{outcome: ..., message: ...}`")
        }

        fn visit_str<E: serde::de::Error>(self, word: &str) -> std::result::Result<Expect, E> {
            Ok(Expect { outcome: Outcome::deserialize(word.into_deserializer())?, message: String::new() })
        }

        fn visit_map<A: MapAccess<'de>>(self, map: A) -> std::result::Result<Expect, A::Error> {
            Expect::deserialize(MapAccessDeserializer::new(map))
        }
    }
    deserializer.deserialize_any(Either).map(Some)
}

impl Scenario {
    /// Every scenario that a file stands for. `folder` is asked only if it has a script or a command.
    fn parse(document: &Document, folder: &dyn Fn() -> Result<PathBuf>) -> Result<Vec<Self>> {
        let one = |variant: matrix::Variant| {
            let mut scenario: Self = variant.document.parse()?;
            scenario.check().map_err(|(key, problem)| document.error_at_key(key, &problem))?;
            scenario.name.0 += &variant.suffix;
            scenario.origin.base_name = variant.base_name;
            scenario.matrix = matrix::Matrix::default();
            if let Some(path) = &scenario.script {
                let script = Script::open(&folder()?.join(path));
                scenario.origin.script = Some(script.map_err(|problem| document.error_at_key("script", &problem))?);
            }
            if scenario.is_command() {
                scenario.settle_command(&folder()?);
            }
            Ok(scenario)
        };
        matrix::expand(document)?.into_iter().map(one).collect()
    }

    pub fn read(path: &Path) -> Result<Vec<Self>> {
        let document = Document::read(path)?;
        let file = std::path::absolute(path).unwrap_or_else(|_| path.into());
        let folder = file.parent().unwrap_or(&file);
        let mut scenarios = Self::parse(&document, &|| Ok(folder.into()))?;
        for scenario in &mut scenarios {
            scenario.origin.family = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
            scenario.origin.file = Some(path.into());
        }
        Ok(scenarios)
    }

    pub fn steps(&self) -> &[Step] {
        self.steps.as_deref().unwrap_or_default()
    }

    pub fn has_step(&self, name: &str) -> bool {
        self.steps().iter().any(|step| step.is(name))
    }

    /// What no single value shows to be wrong: the key to point at, and the problem.
    pub fn check(&self) -> std::result::Result<(), (&'static str, String)> {
        let position = |name| self.steps().iter().position(|step| step.is(name));
        let samplers = self.steps().iter().filter(|step| step.is("keep_attached")).count();
        let under_sampler = self.steps().iter().skip_while(|step| !step.is("keep_attached"));
        let is_unsettable =
            |(name, value): (&String, &String)| name.is_empty() || name.contains(['=', '\0']) || value.contains('\0');
        let (key, problem) = match () {
            () if self.is_command() && self.steps.is_some() => {
                ("command", "it has both `steps` and `command`; help: keep one")
            }
            () if self.is_command() && !(self.args.is_empty() && self.python_args.is_empty()) => {
                ("command", "a `command` has its own arguments; help: move `args` and `python_args` into it")
            }
            () if self.is_command() && self.duration.is_some() => {
                ("duration", "a `command` runs to its end; help: use `timeout`")
            }
            () if self.is_command() && self.script.is_some() && self.script_word().is_none() => {
                ("script", "no word of the command ends in `.py`; help: remove `script`")
            }
            () if self.command.iter().any(|word| word.contains('\0')) => ("command", "a word has a NUL in it"),
            () if self.debugger.is_some() && self.steps.is_none() && !self.runs_a_python_file() => {
                ("debugger", "it launches `steps`, or a command like [\"{python}\", app.py]; help: write one of those")
            }
            () if !self.is_command() && self.fail_on.is_some() => {
                ("fail_on", "`fail_on` is for a `command`; help: remove it")
            }
            () if !self.is_command() && self.folder.is_some() => {
                ("folder", "`folder` is for a `command`; help: remove it")
            }
            () if self.steps.is_none() && self.script.is_none() && !self.is_command() => {
                ("steps", "it has neither `steps` nor `script`; help: add one; `steps: []` is valid")
            }
            () if self.steps.is_some() && self.script.is_some() => {
                ("script", "it has both `steps` and `script`; help: keep one, or move the program into an `exec` step")
            }
            () if self.script.is_none() && !self.args.is_empty() => {
                ("args", "`args` is for a `script`; help: remove it")
            }
            () if self.script.is_none() && self.duration.is_some() => {
                ("duration", "`duration` is for a `script`; help: use `attaches`")
            }
            () if samplers > 1 => ("steps", "it has two `keep_attached` steps; help: the first lasts to the end"),
            () if under_sampler.clone().any(|step| step.is("attach_stopped") || step.is("attach_and_kill")) => {
                ("steps", "a second attach cannot follow `keep_attached`; help: move it before that step")
            }
            () if position("stop_and_continue")
                .is_some_and(|at| position("keep_attached").is_none_or(|kept| kept > at)) =>
            {
                ("steps", "`stop_and_continue` needs a sampler; help: put `keep_attached` before it")
            }
            () if self.checks.contains(&Claim::Subprocesses) && samplers == 0 => {
                ("checks", "only a sampler follows subprocesses; help: add a `keep_attached` step")
            }
            () if self.env.iter().any(is_unsettable) => ("env", "a variable has no name, `=` in its name, or a NUL"),
            () if self.env.keys().any(|name| name.starts_with("LATCHRIG_")) => {
                ("env", "variables that start with LATCHRIG_ are the harness's own; help: use another name")
            }
            () if self.expect.as_ref().is_some_and(|expect| expect.outcome == Outcome::Skip) => {
                ("expect", "a skip cannot be expected; help: say what is needed under `requires`")
            }
            () => return Ok(()),
        };
        Err((key, problem.into()))
    }
}
