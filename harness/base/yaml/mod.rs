//! YAML in and out. Only this module knows which parser does the work.

mod edit;
mod encoding;
mod explain;
mod outline;
mod write;

pub use edit::{Editor, Segment};
pub use encoding::{Encoding, decode};
pub use write::to_string;

use crate::error::{Error, Result};
use crate::text::one_line;
use explain::{explain, pasting_help};
use serde::de::{DeserializeOwned, Deserializer, Error as _};
use std::io::Read;
use std::path::Path;
use std::str::FromStr;

const MAX_BYTES: u64 = 1 << 20;
const MAX_DEPTH: usize = 32;
const MAX_NODES: usize = 200_000;
const MAX_ALIASES: usize = 1000;

/// The text of a file, and what to call it in a message.
#[derive(Clone)]
pub struct Document {
    pub label: String,
    pub text: String,
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        let (text, _) = read_as_saved(path)?;
        Ok(Self::new(path.display().to_string(), &text))
    }

    /// The text may have any line ending.
    pub fn new(label: String, text: &str) -> Self {
        Self { label, text: text.replace("\r\n", "\n").replace('\r', "\n") }
    }

    /// Whether it holds nothing but comments and document markers.
    pub fn is_empty(&self) -> bool {
        self.text.lines().map(str::trim).all(|line| matches!(line, "" | "---" | "...") || line.starts_with('#'))
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let options = serde_saphyr::options! {
            with_snippet: false,
            budget: serde_saphyr::budget! {
                max_depth: MAX_DEPTH,
                max_nodes: MAX_NODES,
                max_aliases: MAX_ALIASES,
                // This would refuse 100 aliases of one anchor. The other limits already bound what aliases can cost.
                enforce_alias_anchor_ratio: false,
            },
        };
        if self.is_empty() {
            return Err(Error::input(format!("{} is empty", self.label)));
        }
        serde_saphyr::from_str_with_options(&self.text, options).map_err(|error| {
            let line = error.location().map_or(0, |location| location.line() as usize);
            let text = self.line(line).unwrap_or_default();
            let limits = format!("{MAX_DEPTH} levels, {MAX_NODES} values and {MAX_ALIASES} aliases");
            let (problem, help) = explain(error.without_snippet(), text, &limits);
            self.error_at(line, &problem).help(pasting_help(text).or(help))
        })
    }

    /// An error that points at a top-level key.
    pub fn error_at_key(&self, key: &str, problem: &str) -> Error {
        let starts_key = |line: &str| line.strip_prefix(key).is_some_and(|rest| rest.trim_start().starts_with(':'));
        self.error_at(self.text.lines().position(starts_key).map_or(0, |index| index + 1), problem)
    }

    /// A `; help: ` in the problem starts its remedy.
    fn error_at(&self, line: usize, problem: &str) -> Error {
        let (problem, help) = problem.split_once("; help: ").map_or((problem, None), |(a, b)| (a, Some(b.to_owned())));
        let shown = |text: &str| one_line(&text.chars().take(200).collect::<String>());
        let message = match self.line(line) {
            Some(text) => format!("{}:{line}: {}\n  {line} | {}", self.label, shown(problem), shown(text)),
            None => format!("{}: {}", self.label, shown(problem)),
        };
        Error::input(message).help(help)
    }

    fn line(&self, number: usize) -> Option<&str> {
        self.text.lines().nth(number.checked_sub(1)?)
    }
}

/// A file's text with its own line endings, and the encoding that it is saved in.
pub fn read_as_saved(path: &Path) -> Result<(String, Encoding)> {
    let label = path.display().to_string();
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    read.map_err(|error| Error::input(format!("cannot read {label}: {error}")))?;
    check_size(&label, &bytes)?;
    decode(&bytes)
        .map_err(|problem| Error::input(format!("{label}: {problem}")).help("save the file as UTF-8".to_owned()))
}

pub fn check_size(label: &str, bytes: &[u8]) -> Result<()> {
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Error::input(format!("{label} is larger than the limit of 1 MiB")));
    }
    Ok(())
}

/// Parses a scalar from its text as written, so that a bare `3.10` is not the number 3.1.
pub fn from_text<'de, D: Deserializer<'de>, T: FromStr<Err = String>>(
    deserializer: D,
) -> std::result::Result<T, D::Error> {
    <String as serde::Deserialize>::deserialize(deserializer)?.parse().map_err(D::Error::custom)
}

/// Gives a type that has `FromStr` and `Display` the same form in every stored format.
#[macro_export]
macro_rules! stored_as_text {
    ($type:ty) => {
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
                $crate::yaml::from_text(deserializer)
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
    };
}
pub use stored_as_text;
