//! Small values that files and options share.

use crate::yaml::stored_as_text;
use serde::{Deserialize, Deserializer, Serialize};
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

/// Keeps `Instant + Duration` far from overflow.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

/// `500ms`, `1.5s`, `2m`, or a bare number of seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    match seconds.or_else(|| humantime::parse_duration(text).ok()) {
        Some(duration) if duration.is_zero() => Err("a duration must be more than zero".into()),
        Some(duration) if duration <= LONGEST => Ok(duration),
        Some(_) => Err(format!("`{text}` is longer than a year")),
        None => Err(format!("`{text}` is not a duration; help: write it like 500ms, 10s or 2m")),
    }
}

/// A duration in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period(pub Duration);

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        duration(text).map(Self)
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

stored_as_text!(Period);

/// A share from 0 to 1, written `0.05` or `5%`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Share(pub f64);

impl FromStr for Share {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, scale) = text.strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
        let share = number.trim().parse::<f64>().ok().map(|number| number / scale);
        let problem = || format!("`{text}` is not a rate; help: write it like 5% or 0.05");
        share.filter(|share| (0.0..=1.0).contains(share)).map(Self).ok_or_else(problem)
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}%", (self.0 * 1e10).round() / 1e8)
    }
}

stored_as_text!(Share);

/// A regular expression in a file.
#[derive(Clone, Debug)]
pub struct Pattern(pub regex::Regex);

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        regex::Regex::new(text).map(Self).map_err(|error| {
            let cause = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
            format!("not a regular expression: {cause}")
        })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

stored_as_text!(Pattern);

/// The name of a scenario or a subject. It ends up in folder names and command lines.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Name(pub String);

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() || text.len() > 200 || text.contains(char::is_control) {
            return Err("a name is one line of at most 200 bytes".into());
        }
        Ok(Self(text.into()))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

stored_as_text!(Name);

/// The version of a stored format that is at its first. A file may leave the key out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "u64", into = "u64")]
pub struct Format;

impl TryFrom<u64> for Format {
    type Error = String;

    fn try_from(version: u64) -> Result<Self, String> {
        check_version(version, 1).map(|_| Self)
    }
}

impl From<Format> for u64 {
    fn from(_: Format) -> Self {
        1
    }
}

/// The version of a format that is at its second: bundles and expectations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "u64")]
pub struct RevisedFormat(u64);

impl RevisedFormat {
    pub const FIRST: Self = Self(1);
    pub const CURRENT: Self = Self(2);
}

impl TryFrom<u64> for RevisedFormat {
    type Error = String;

    fn try_from(version: u64) -> Result<Self, String> {
        check_version(version, Self::CURRENT.0).map(Self)
    }
}

fn check_version(version: u64, latest: u64) -> Result<u64, String> {
    let problem = || format!("format {version} is not one that this latchrig reads; help: upgrade latchrig");
    (1..=latest).contains(&version).then_some(version).ok_or_else(problem)
}

/// A key with nothing after it is an empty list.
pub fn list_or_nothing<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The word by which files know a variant of an enum.
pub fn word(value: &impl Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|value| value.as_str().map(String::from)).unwrap_or_default()
}

/// The variant of an enum that a word names.
pub fn from_word<T: serde::de::DeserializeOwned>(word: &str) -> Result<T, String> {
    use serde::de::{IntoDeserializer, value};
    T::deserialize(word.into_deserializer()).map_err(|error: value::Error| {
        // The list of variants is only to be had from serde's message.
        let message = error.to_string();
        let known: Vec<_> =
            message.rsplit("expected").next().unwrap_or_default().split('`').skip(1).step_by(2).collect();
        format!("`{word}` is not known; help: {}", crate::text::suggestion(word, &known))
    })
}
