//! Values that are known to be secrets, and the store of those that were found in files.
//!
//! The store serves the whole process, so that every launch, control and report hides the same values.

use super::patterns::{Found, compile};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;
use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

pub const HIDDEN: &str = "[redacted]";
/// A shorter value would be found all over innocent text, so it is hidden only beside its name.
pub const SHORTEST_SOUGHT: usize = 6;
/// Nearly every word of English is shorter, and nearly every generated key is longer.
const LONGEST_WORD: usize = 15;
/// The shortest password that services commonly accept.
const SHORTEST_GENERATED: usize = 8;
/// What `urllib.parse.quote` escapes.
const RESERVED_IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-').remove(b'~');
/// Usual settings and stand-in passwords. They give nothing away, and are all over innocent text.
const COMMON_VALUES: &str = "localhost 127.0.0.1 0.0.0.0 development production staging testing default example \
                             enabled disabled warning critical verbose password secret postgres postgresql";

/// A value that is a secret wherever it shows.
#[derive(Clone)]
pub struct Known {
    pub value: String,
    /// Where it came from, in words for the user.
    pub label: String,
    /// The variable that has exactly this value.
    pub variable: Option<String>,
    /// It may be only a setting, such as `strict` in a `.env`. It is hidden in output, and left in files.
    pub is_setting: bool,
}

impl Known {
    /// A value is also sought as JSON and Python's `repr` would print it, as a URL would hold it, and line by line.
    pub fn forms_of(value: &str, label: &str, variable: Option<&str>) -> Vec<Self> {
        let escaped = value.replace('\\', r"\\").replace('\n', r"\n");
        let printed = [value, &escaped, &escaped.replace('"', "\\\""), &escaped.replace('\'', r"\'")].map(String::from);
        let is_common = |form: &str| COMMON_VALUES.split(' ').any(|common| common.eq_ignore_ascii_case(form));
        let quoted = utf8_percent_encode(value, RESERVED_IN_URL).to_string();
        let in_url = [quoted.replace("%2F", "/"), quoted.replace("%20", "+"), quoted];
        let forms = printed.into_iter().chain(in_url).chain(value.lines().map(String::from));
        let sought = forms.filter(|form| form.len() >= SHORTEST_SOUGHT && !is_common(form));
        let known = |form: String| Self {
            variable: variable.filter(|_| form == value).map(String::from),
            label: label.into(),
            value: form,
            is_setting: false,
        };
        sought.map(known).collect()
    }

    pub fn is_word(&self) -> bool {
        is_word(&self.value)
    }

    /// A value that could be a word counts only where it is not part of a longer one.
    pub fn find_in<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Found> + 'a {
        let joins = |character: char| character.is_alphanumeric() || character == '_';
        let ranges = text.match_indices(&self.value).map(|(start, value)| start..start + value.len());
        ranges
            .filter(move |range| {
                !self.is_word() || !(text[..range.start].ends_with(joins) || text[range.end..].starts_with(joins))
            })
            .map(|range| Found { range, label: self.label.clone(), name: None })
    }
}

/// Whether it reads like a word or an identifier: `swordfish`, `Token`, `user_name`.
pub fn is_word(value: &str) -> bool {
    let rest = value.strip_prefix(char::is_uppercase).unwrap_or(value);
    value.len() <= LONGEST_WORD && rest.chars().all(|character| character.is_lowercase() || character == '_')
}

/// Whether it reads like a key or a password, and not like a word, a name, a number, a date, a version or a path.
pub fn looks_generated(value: &str) -> bool {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| compile(r"^[[:word:]+/=@#!$%^&*?.~-]+$"));
    // `word`, `WORD`, `HTTPServerName`, `sha256`, `30ms` and the `01T10` of a time.
    static PLAIN_PART: LazyLock<Regex> = LazyLock::new(|| {
        compile(concat!(
            r"^[[:punct:]]*(?:[a-z]{0,15}(?:[A-Z]{1,5}[a-z]{2,15}){0,6}|[A-Z]{1,15}|[A-Za-z]{1,6}\d|[A-Za-z]{1,4}\d{2,3}",
            r"|\d+(?:[a-z]{0,2}|[A-Z]{1,2}|T\d+Z?))[[:punct:]]*$"
        ))
    });
    let mut parts = value.split(['-', '_', '.', '/', '=']);
    value.len() >= SHORTEST_GENERATED && TOKEN.is_match(value) && !parts.all(|part| PLAIN_PART.is_match(part))
}

struct Store {
    /// By value.
    known: BTreeMap<String, Known>,
    /// The value of each variable.
    values: BTreeMap<String, String>,
}

fn store() -> MutexGuard<'static, Store> {
    static STORE: Mutex<Store> = Mutex::new(Store { known: BTreeMap::new(), values: BTreeMap::new() });
    STORE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// From now on `value` is hidden, and `{env:VARIABLE}` stands for it unless the environment has that variable.
pub fn remember(variable: &str, value: &str, label: &str) {
    let mut store = store();
    store.values.insert(variable.into(), value.into());
    for form in Known::forms_of(value, label, Some(variable)) {
        if store.known.get(&form.value).is_none_or(|earlier| earlier.is_setting) {
            store.known.insert(form.value.clone(), form);
        }
    }
}

pub fn remember_setting(value: &str, label: &str) {
    for form in Known::forms_of(value, label, None) {
        store().known.entry(form.value.clone()).or_insert(Known { is_setting: true, ..form });
    }
}

pub fn from_files() -> Vec<Known> {
    store().known.values().cloned().collect()
}

/// What `{env:VARIABLE}` stands for, if anything supplies it.
pub fn supplied(variable: &str) -> Option<String> {
    std::env::var(variable).ok().or_else(|| store().values.get(variable).cloned())
}

pub fn placeholder(variable: &str) -> String {
    format!("{{env:{variable}}}")
}
