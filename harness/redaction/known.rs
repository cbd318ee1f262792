//! Values that are known to be secrets, and the store of those that were found in files.
//!
//! The store serves the whole process, so that every launch, control and report hides the same values.

use super::patterns::Found;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub const HIDDEN: &str = "[redacted]";
/// A shorter value would be found all over innocent text, so it is hidden only beside its name.
pub const SHORTEST_SOUGHT: usize = 6;
/// Nearly every word of English is shorter, and nearly every generated key is longer.
const LONGEST_WORD: usize = 15;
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
    /// A value of a `.env` that reads like a setting, such as `strict`. It is hidden in output, and left in files.
    pub is_setting: bool,
}

impl Known {
    /// A value is also sought as JSON and Python's `repr` would print it, and line by line.
    pub fn forms_of(value: &str, label: &str, variable: Option<&str>) -> Vec<Self> {
        let escaped = value.replace('\\', r"\\").replace('\n', r"\n");
        let printed = [value, &escaped, &escaped.replace('"', "\\\""), &escaped.replace('\'', r"\'")].map(String::from);
        let is_common = |form: &str| COMMON_VALUES.split(' ').any(|common| common.eq_ignore_ascii_case(form));
        let forms = printed.into_iter().chain(value.lines().map(String::from));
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
