//! YAML in and out. Only this module knows which parser does the work.

use crate::error::{Context, Error, Result};
use crate::text::{one_line, suggestion};
use serde::Serialize;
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

/// A value, and the line that it starts on.
pub struct AtLine<T> {
    pub value: T,
    pub line: usize,
}

impl<'de, T: serde::Deserialize<'de>> serde::Deserialize<'de> for AtLine<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let spanned = serde_saphyr::Spanned::<T>::deserialize(deserializer)?;
        Ok(Self { line: spanned.referenced.line() as usize, value: spanned.value })
    }
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        let (label, mut bytes) = (path.display().to_string(), Vec::new());
        let read = std::fs::File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        read.map_err(|error| Error::input(format!("cannot read {label}: {error}")))?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(Error::input(format!("{label} is larger than the limit of 1 MiB")));
        }
        let text = decode(&bytes)
            .map_err(|problem| Error::input(format!("{label}: {problem}")).help("save the file as UTF-8".to_owned()))?;
        Ok(Self { label, text })
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let options = serde_saphyr::options! {
            with_snippet: false,
            budget: serde_saphyr::budget! { max_depth: MAX_DEPTH, max_nodes: MAX_NODES, max_aliases: MAX_ALIASES },
        };
        if self.text.lines().all(|line| matches!(line.trim(), "" | "---" | "...") || line.trim().starts_with('#')) {
            return Err(Error::input(format!("{} is empty", self.label)));
        }
        serde_saphyr::from_str_with_options(&self.text, options).map_err(|error| {
            let line = error.location().map_or(0, |location| location.line() as usize);
            let (problem, help) = explain(error.without_snippet(), self.line(line).unwrap_or_default());
            self.error_at(line, &problem).help(pasting_help(self.line(line).unwrap_or_default()).or(help))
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

/// Takes text as editors and shells save it: with a byte-order mark, as UTF-16, or with any line ending.
pub fn decode(bytes: &[u8]) -> std::result::Result<String, String> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = bytes.as_chunks();
        let text = String::from_utf16(&pairs.iter().map(|&pair| unit(pair)).collect::<Vec<_>>());
        text.ok().filter(|_| odd.is_empty()).ok_or("it starts as UTF-16, but is not valid UTF-16")
    };
    let text = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, ..] => return Err("it is UTF-32, or not text".into()),
        [0xff, 0xfe, ..] | [_, 0, ..] => utf16(u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, _, ..] => utf16(u16::from_be_bytes)?,
        _ => String::from_utf8(bytes.to_vec()).map_err(|error| {
            let valid = &bytes[..error.utf8_error().valid_up_to()];
            format!("line {} is not UTF-8", valid.iter().filter(|&&byte| byte == b'\n').count() + 1)
        })?,
    };
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

fn explain(error: &serde_saphyr::Error, line: &str) -> (String, Option<String>) {
    use serde_saphyr::Error::*;
    let help = |text: &str| Some(text.to_owned());
    match error {
        SerdeUnknownField { field, expected, .. } => {
            (format!("unknown key `{field}`"), Some(suggestion(field, expected)))
        }
        SerdeUnknownVariant { variant, expected, .. } => {
            (format!("unknown value `{variant}`"), Some(suggestion(variant, expected)))
        }
        SerdeMissingField { field, .. } => (format!("the key `{field}` is missing"), Some(format!("add `{field}:`"))),
        MultipleDocuments { .. } => ("a second document starts here".into(), help("give each its own file")),
        NullIntoString { .. } => ("a value is missing".into(), help("write one after the colon, or remove the key")),
        Unexpected { expected, .. } if expected.contains("sequence") => {
            ("a list is expected here".into(), help("write it as `[one, two]`, or as lines that start with `- `"))
        }
        Unexpected { expected, .. } if expected.contains("mapping") => {
            ("keys and values are expected here".into(), help("write them as `{key: value}`, or as indented lines"))
        }
        Unexpected { expected, .. } if expected.contains("scalar") || expected.contains("string") => {
            ("text is expected here".into(), help("put quotes round text that holds `{`, `[` or `: `"))
        }
        _ if error.budget_breach().is_some() => {
            let limits = format!("{MAX_DEPTH} levels, {MAX_NODES} values and {MAX_ALIASES} aliases");
            (format!("the file is past the limits of {limits}"), None)
        }
        _ => {
            let text = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            let problem = text.rsplit_once(" at line ").map_or(&*text, |(problem, _)| problem);
            (problem.to_owned(), syntax_help(problem, line).and_then(help))
        }
    }
}

/// What comes along when a file is copied from a web page, and is hard to see.
fn pasting_help(line: &str) -> Option<String> {
    let slips = [
        (line.contains('\u{a0}'), "replace the no-break space with a plain one"),
        (line.starts_with("```"), "remove the Markdown fence"),
    ];
    slips.into_iter().find(|(is_there, _)| *is_there).map(|(_, help)| help.into())
}

fn syntax_help(problem: &str, line: &str) -> Option<&'static str> {
    let value = line.split_once(": ").map_or("", |(_, value)| value.trim_start());
    Some(match () {
        () if problem.contains("; help: ") => return None,
        () if problem.contains("duplicate") => "keep one of the two",
        () if line.starts_with('\t') || problem.contains("tab") => "indent with spaces, not tabs",
        () if value.starts_with(['>', '*', '@', '!']) && value.len() > 2 => "put quotes round the value",
        () if problem.contains("mapping values") => {
            "quote text that holds `: `, or put it under `|`; check the indentation"
        }
        () if problem.contains("expected") || problem.contains("indent") => {
            "check the indentation, quotes and brackets"
        }
        () => return None,
    })
}

pub fn to_string(value: &impl Serialize) -> Result<String> {
    let options = serde_saphyr::ser_options! { compact_list_indent: false, min_fold_chars: usize::MAX, folded_wrap_chars: usize::MAX };
    serde_saphyr::to_string_with_options(value, options).doing("write YAML")
}

/// Parses a scalar from its text as written, so that a bare `3.10` is not the number 3.1.
pub fn from_text<'de, D: Deserializer<'de>, T: FromStr<Err = String>>(
    deserializer: D,
) -> std::result::Result<T, D::Error> {
    <String as serde::Deserialize>::deserialize(deserializer)?.parse().map_err(D::Error::custom)
}

/// Gives a type that has `FromStr` and `Display` the same form in every stored format.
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
pub(crate) use stored_as_text;

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(bytes).collect()
    }

    #[rstest]
    #[case("a: é\nb: 1\n".into())]
    #[case("\u{feff}a: é\r\nb: 1\r\n".into())]
    #[case("a: é\rb: 1\r".into())]
    #[case(utf16("\u{feff}a: é\r\nb: 1\r\n", u16::to_le_bytes))]
    #[case(utf16("\u{feff}a: é\nb: 1\n", u16::to_be_bytes))]
    #[case(utf16("a: é\nb: 1\n", u16::to_le_bytes))]
    fn every_way_of_saving_gives_the_same_text(#[case] bytes: Vec<u8>) {
        assert_eq!(decode(&bytes).unwrap(), "a: é\nb: 1\n");
    }

    #[test]
    fn another_encoding_is_refused_with_its_line() {
        assert_eq!(decode(b"a: 1\nb: caf\xe9\n").unwrap_err(), "line 2 is not UTF-8");
    }
}
