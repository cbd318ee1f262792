//! The forms that a step can take in YAML: `- attach`, `- threads: 4` and `- threads: {count: 4, depth: 2}`.
//!
//! A derived parser would know only the last form, and would report a mistake at the end of the step, without help.

use crate::trial::model::Step;
use crate::trial::model::step::{KINDS, Kind, Otherwise, Parameter, Type};
use latchrig_base::text::suggestion;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, DeserializeSeed, Deserializer, Error as _, MapAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::borrow::Cow;
use std::fmt;

/// A step, read and written in a scenario's syntax.
#[derive(Clone, Debug, PartialEq)]
pub struct WrittenStep(pub Step);

/// The step with the given arguments, and defaults for the rest.
fn complete(kind: &Kind, given: Vec<(&str, Value)>) -> Result<Step, String> {
    let mut arguments = Map::new();
    for parameter in kind.parameters {
        let value = match (given.iter().find(|(name, _)| *name == parameter.name), &parameter.otherwise) {
            (Some((_, value)), _) => value.clone(),
            (None, Otherwise::Is(text)) => read(parameter, text)?,
            (None, Otherwise::Omitted) => continue,
            (None, Otherwise::Required) => {
                let step = kind.name;
                let name = parameter.name;
                return Err(format!("`{step}` needs its {name}; help: write `- {step}: {}`", name.to_uppercase()));
            }
        };
        arguments.insert(parameter.name.into(), value);
    }
    Step::from_arguments(kind, arguments)
}

fn read(parameter: &Parameter, text: &str) -> Result<Value, String> {
    let name = parameter.name;
    let is_identifier = |part: &str| {
        part.starts_with(|first: char| !first.is_ascii_digit()) && part.chars().all(|c| c.is_alphanumeric() || c == '_')
    };
    match parameter.takes {
        Type::Text => Ok(text.into()),
        Type::Module if text.split('.').all(is_identifier) => Ok(text.into()),
        Type::Module => Err(format!("`{text}` is not a module's name; help: import one module a step, or use `exec`")),
        Type::Number { least, most } => {
            let number = text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16));
            let problem = || format!("`{name}` cannot be `{text}`; help: give a whole number from {least} to {most}");
            number.ok().filter(|number| (least..=most).contains(number)).map(Value::from).ok_or_else(problem)
        }
        Type::Flag => {
            text.to_lowercase().parse::<bool>().map(Value::from).map_err(|_| format!("`{name}` must be true or false"))
        }
        Type::Choice(among) if among.contains(&text) => Ok(text.into()),
        Type::Choice(among) => Err(format!("`{name}` cannot be `{text}`; help: {}", suggestion(text, among))),
    }
}

/// Reads one scalar, and checks it while the parser still stands on its line.
struct Checked<F>(F);

impl<'de, T, F: FnOnce(&str) -> Result<T, String>> DeserializeSeed<'de> for Checked<F> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
        self.0(&String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

fn kind_named(name: &str) -> Result<&'static Kind, String> {
    KINDS.iter().find(|kind| kind.name == name).ok_or_else(|| {
        let help = match name.split_once([' ', ':']) {
            Some((first, rest)) if KINDS.iter().any(|kind| kind.name == first) => format!("write `- {first}: {rest}`"),
            _ => suggestion(name, &KINDS.iter().map(|kind| kind.name).collect::<Vec<_>>()),
        };
        format!("unknown step `{name}`; help: {help}")
    })
}

impl<'de> Deserialize<'de> for WrittenStep {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(StepVisitor).map(Self)
    }
}

struct StepVisitor;

impl<'de> Visitor<'de> for StepVisitor {
    type Value = Step;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a step, such as `attach` or `import: json`")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Step, E> {
        kind_named(name).and_then(|kind| complete(kind, Vec::new())).map_err(E::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Step, A::Error> {
        let kind = map.next_key_seed(Checked(kind_named))?.ok_or_else(|| A::Error::custom("this step is empty"))?;
        let step = map.next_value_seed(Arguments(kind))?;
        let stray = |key: &str| -> Result<(), String> {
            let is_parameter = kind.parameters.iter().any(|parameter| parameter.name == key);
            let help = if is_parameter { "indent it further" } else { "start each step with `- `" };
            Err(format!("`{key}` stands beside `{}` in one step; help: {help}", kind.name))
        };
        map.next_key_seed(Checked(stray)).map(|_| step)
    }
}

struct Arguments(&'static Kind);

impl<'de> DeserializeSeed<'de> for Arguments {
    type Value = Step;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Step, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Arguments {
    type Value = Step;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "one value for `{}`, or its parameters by name", self.0.name)
    }

    fn visit_unit<E: de::Error>(self) -> Result<Step, E> {
        complete(self.0, Vec::new()).map_err(E::custom)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Step, E> {
        let none = || format!("`{0}` takes no value; help: write `- {0}`", self.0.name);
        let given = self.0.parameters.first().ok_or_else(none).and_then(|first| Ok((first.name, read(first, text)?)));
        given.and_then(|given| complete(self.0, vec![given])).map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Step, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Step, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Step, A::Error> {
        let kind = self.0;
        let mut given = Vec::new();
        let parameter_named = |key: &str| {
            kind.parameters.iter().find(|parameter| parameter.name == key).ok_or_else(|| {
                let names: Vec<_> = kind.parameters.iter().map(|parameter| parameter.name).collect();
                let help =
                    if kind.name == "exec" { "put the code under `exec: |`".into() } else { suggestion(key, &names) };
                format!("`{}` has no parameter `{key}`; help: {help}", kind.name)
            })
        };
        while let Some(parameter) = map.next_key_seed(Checked(parameter_named))? {
            given.push((parameter.name, map.next_value_seed(Checked(|text: &str| read(parameter, text)))?));
        }
        complete(kind, given).map_err(A::Error::custom)
    }
}

impl Serialize for WrittenStep {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let name = self.0.kind().name;
        let arguments = self.0.arguments();
        let shortest_form = match Vec::from_iter(arguments.values())[..] {
            [] => json!(name),
            [only] => json!({name: only}),
            _ => json!({name: arguments}),
        };
        shortest_form.serialize(serializer)
    }
}

impl JsonSchema for WrittenStep {
    fn schema_name() -> Cow<'static, str> {
        "Step".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        step_schema()
    }
}

fn value_schema(takes: &Type) -> Value {
    let or_variable = |schema: Value| json!({"anyOf": [schema, {"type": "string", "pattern": "\\$\\w"}]});
    match takes {
        Type::Text | Type::Module => json!({"type": "string"}),
        Type::Number { least, most } => or_variable(json!({"type": "integer", "minimum": least, "maximum": most})),
        Type::Flag => or_variable(json!({"type": "boolean"})),
        Type::Choice(among) => or_variable(json!({"enum": among})),
    }
}

fn step_schema() -> Schema {
    let mut bare = Vec::new();
    let mut kinds = Map::new();
    for kind in KINDS {
        let required: Vec<_> =
            kind.parameters.iter().filter(|one| one.otherwise == Otherwise::Required).map(|one| one.name).collect();
        let named: Map<_, _> = kind.parameters.iter().map(|one| (one.name.into(), value_schema(&one.takes))).collect();
        let mut forms =
            vec![json!({"type": "object", "properties": named, "required": required, "additionalProperties": false})];
        forms.extend(kind.parameters.first().map(|first| value_schema(&first.takes)));
        if required.is_empty() {
            bare.push(kind.name);
            forms.push(json!({"type": "null"}));
        }
        kinds.insert(kind.name.into(), json!({"description": kind.summary, "anyOf": forms}));
    }
    let keyed = json!({"type": "object", "properties": kinds, "additionalProperties": false, "minProperties": 1, "maxProperties": 1});
    json_schema!({"anyOf": [{"enum": bare}, keyed]})
}
