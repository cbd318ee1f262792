//! One step of a scenario, read and written.

use super::kinds::{KINDS, Kind, Otherwise, Parameter, Type};
use crate::text::suggestion;
use serde::de::{self, DeserializeSeed, Deserializer, Error as _, MapAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub kind: &'static Kind,
    /// In the table's order, with defaults filled in.
    pub arguments: Vec<(&'static str, Value)>,
}

impl Step {
    pub fn is(&self, name: &str) -> bool {
        self.kind.name == name
    }

    pub fn is_checkpoint(&self) -> bool {
        self.kind.name.starts_with("attach") || self.is("keep_attached") || self.is("stop_and_continue")
    }

    fn argument(&self, name: &str) -> Option<&Value> {
        self.arguments.iter().find(|(known, _)| *known == name).map(|(_, value)| value)
    }

    pub fn text(&self, name: &str) -> &str {
        self.argument(name).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn number(&self, name: &str) -> u64 {
        self.argument(name).and_then(Value::as_u64).unwrap_or_default()
    }

    fn complete(kind: &'static Kind, given: Vec<(&'static str, Value)>) -> Result<Self, String> {
        let mut arguments = Vec::new();
        for parameter in kind.parameters {
            let value = match (given.iter().find(|(name, _)| *name == parameter.name), &parameter.otherwise) {
                (Some((_, value)), _) => value.clone(),
                (None, Otherwise::Is(text)) => parameter.read(text)?,
                (None, Otherwise::Omitted) => continue,
                (None, Otherwise::Required) => {
                    let (step, name) = (kind.name, parameter.name);
                    return Err(format!("`{step}` needs its {name}; help: write `- {step}: {}`", name.to_uppercase()));
                }
            };
            arguments.push((parameter.name, value));
        }
        Ok(Self { kind, arguments })
    }
}

impl Parameter {
    fn read(&self, text: &str) -> Result<Value, String> {
        let name = self.name;
        let is_identifier = |part: &str| {
            part.starts_with(|first: char| !first.is_ascii_digit())
                && part.chars().all(|c| c.is_alphanumeric() || c == '_')
        };
        match self.takes {
            Type::Text => Ok(text.into()),
            Type::Module if text.split('.').all(is_identifier) => Ok(text.into()),
            Type::Module => {
                Err(format!("`{text}` is not a module's name; help: import one module a step, or use `exec`"))
            }
            Type::Number { least, most } => {
                let number = text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16));
                let problem =
                    || format!("`{name}` cannot be `{text}`; help: give a whole number from {least} to {most}");
                number.ok().filter(|number| (least..=most).contains(number)).map(Value::from).ok_or_else(problem)
            }
            Type::Flag => text
                .to_lowercase()
                .parse::<bool>()
                .map(Value::from)
                .map_err(|_| format!("`{name}` must be true or false")),
            Type::Choice(among) if among.contains(&text) => Ok(text.into()),
            Type::Choice(among) => Err(format!("`{name}` cannot be `{text}`; help: {}", suggestion(text, among))),
        }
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

impl<'de> Deserialize<'de> for Step {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(StepVisitor)
    }
}

struct StepVisitor;

impl<'de> Visitor<'de> for StepVisitor {
    type Value = Step;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a step, such as `attach` or `import: json`")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Step, E> {
        kind_named(name).and_then(|kind| Step::complete(kind, Vec::new())).map_err(E::custom)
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
        Step::complete(self.0, Vec::new()).map_err(E::custom)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Step, E> {
        let none = || format!("`{0}` takes no value; help: write `- {0}`", self.0.name);
        let given = self.0.parameters.first().ok_or_else(none).and_then(|first| Ok((first.name, first.read(text)?)));
        given.and_then(|given| Step::complete(self.0, vec![given])).map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Step, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Step, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Step, A::Error> {
        let (kind, mut given) = (self.0, Vec::new());
        let parameter_named = |key: &str| {
            kind.parameters.iter().find(|parameter| parameter.name == key).ok_or_else(|| {
                let names: Vec<_> = kind.parameters.iter().map(|parameter| parameter.name).collect();
                let help =
                    if kind.name == "exec" { "put the code under `exec: |`".into() } else { suggestion(key, &names) };
                format!("`{}` has no parameter `{key}`; help: {help}", kind.name)
            })
        };
        while let Some(parameter) = map.next_key_seed(Checked(parameter_named))? {
            given.push((parameter.name, map.next_value_seed(Checked(|text: &str| parameter.read(text)))?));
        }
        Step::complete(kind, given).map_err(A::Error::custom)
    }
}

impl Serialize for Step {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let arguments = match &self.arguments[..] {
            [] => return serializer.serialize_str(self.kind.name),
            [(_, only)] => only.clone(),
            several => several.iter().cloned().collect(),
        };
        let mut map = serializer.serialize_map(Some(1))?;
        map.serialize_entry(self.kind.name, &arguments)?;
        map.end()
    }
}

/// One line, such as `map_page: {of: runtime, at: below}`.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let brief = |value: &Value| match value.as_str().map(str::trim) {
            Some(text) if text.contains('\n') => format!("{} ...", text.lines().next().unwrap_or_default()),
            Some(text) => text.to_owned(),
            None => value.to_string(),
        };
        match &self.arguments[..] {
            [] => f.write_str(self.kind.name),
            [(_, only)] => write!(f, "{}: {}", self.kind.name, brief(only)),
            several => {
                let pairs: Vec<_> = several.iter().map(|(name, value)| format!("{name}: {}", brief(value))).collect();
                write!(f, "{}: {{{}}}", self.kind.name, pairs.join(", "))
            }
        }
    }
}
