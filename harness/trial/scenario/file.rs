//! A scenario as it is written in YAML: one flat mapping, in which `steps`, `script` and `command` are optional keys.

use super::definition::{Expect, Racy, Requires, Scenario};
use super::matrix::Matrix;
use super::step_syntax::WrittenStep;
use crate::trial::dap::Debugger;
use crate::trial::interpreter::Build;
use crate::trial::model::{Claim, Outcome, Program};
use latchrig_base::values::{Format, Name, Pattern, Period, is_default};
use schemars::JsonSchema;
use serde::de::{Deserializer, IntoDeserializer, MapAccess, Visitor, value::MapAccessDeserializer};
use serde::{Deserialize, Serialize, Serializer};
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

// The doc comments of the fields are the descriptions in the JSON Schema.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename = "Scenario")]
pub struct ScenarioFile {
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
    #[expect(dead_code, reason = "`matrix::expand` has read it from the text before this is parsed")]
    pub matrix: Matrix,
    #[serde(skip_serializing_if = "is_default")]
    pub steps: Option<Vec<WrittenStep>>,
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
    /// Whether the target reaches nothing outside its launch, and its writes are discarded. `minimize` sets it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub confined: bool,
    /// Whether a confined target may reach servers outside its launch.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_network: bool,
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "outcome_or_expect")]
    #[schemars(schema_with = "either_form")]
    pub expect: Option<Expect>,
}

impl ScenarioFile {
    /// The scenario that runs `program`, which stands for the keys `steps` to `fail_on`, and `duration`.
    pub(super) fn into_scenario(self, program: Program) -> Scenario {
        Scenario {
            name: self.name,
            description: self.description,
            tags: self.tags,
            refs: self.refs,
            requires: self.requires,
            build: self.build,
            env: self.env,
            python_args: self.python_args,
            debugger: self.debugger,
            timeout: self.timeout,
            attaches: self.attaches,
            checks: self.checks,
            racy: self.racy,
            unprivileged: self.unprivileged,
            confined: self.confined,
            allow_network: self.allow_network,
            expect: self.expect,
            program,
            origin: Default::default(),
        }
    }
}

/// The paths of the script and the folder are absolute.
impl From<&Scenario> for ScenarioFile {
    fn from(scenario: &Scenario) -> Self {
        let steps = match &scenario.program {
            Program::Steps(steps) => Some(steps.iter().cloned().map(WrittenStep).collect()),
            Program::Script(_) | Program::Command(_) => None,
        };
        let command = scenario.command();
        Self {
            version: Format,
            matrix: Matrix::default(),
            steps,
            script: scenario.script().map(|script| script.path.clone()),
            args: scenario.script_args().to_vec(),
            duration: scenario.duration(),
            command: scenario.command_words().to_vec(),
            folder: command.filter(|command| command.is_folder_chosen).map(|command| command.folder.clone()),
            fail_on: command.and_then(|command| command.fail_on.clone()),
            name: scenario.name.clone(),
            description: scenario.description.clone(),
            tags: scenario.tags.clone(),
            refs: scenario.refs.clone(),
            requires: scenario.requires.clone(),
            build: scenario.build,
            env: scenario.env.clone(),
            python_args: scenario.python_args.clone(),
            debugger: scenario.debugger,
            timeout: scenario.timeout,
            attaches: scenario.attaches,
            checks: scenario.checks.clone(),
            racy: scenario.racy,
            unprivileged: scenario.unprivileged,
            confined: scenario.confined,
            allow_network: scenario.allow_network,
            expect: scenario.expect.clone(),
        }
    }
}

impl Serialize for Scenario {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        ScenarioFile::from(self).serialize(serializer)
    }
}

fn either_form(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"anyOf": [generator.subschema_for::<Outcome>(), generator.subschema_for::<Expect>()]})
}

fn outcome_or_expect<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Expect>, D::Error> {
    struct Either;
    impl<'de> Visitor<'de> for Either {
        type Value = Expect;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("an outcome, or `{outcome: ..., message: ...}`")
        }

        fn visit_str<E: serde::de::Error>(self, word: &str) -> Result<Expect, E> {
            Ok(Expect { outcome: Outcome::deserialize(word.into_deserializer())?, message: String::new() })
        }

        fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Expect, A::Error> {
            Expect::deserialize(MapAccessDeserializer::new(map))
        }
    }
    deserializer.deserialize_any(Either).map(Some)
}
