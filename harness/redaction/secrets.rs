//! The secrets that one case is known to hold, and how they are taken out of text and of commands.

use super::patterns::{self, Found};
use regex::{Captures, Regex};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{LazyLock, Mutex, PoisonError};

const HIDDEN: &str = "[redacted]";
/// A shorter value would be found all over innocent text, so it is hidden only beside its name.
const SHORTEST_SOUGHT: usize = 6;
/// For the variable that stands for a secret in a stored command.
const IN_WORD: &str = "SECRET_IN_WORD";

/// A value that is a secret wherever it shows.
struct Known {
    value: String,
    /// Where it came from, in words for the user.
    label: String,
}

#[derive(Default)]
pub struct Secrets {
    /// Longest first, since one may hold another.
    known: Vec<Known>,
    /// The name and the value of each variable that is or holds a secret, longest value first.
    suppliers: Vec<(String, String)>,
    /// All of the user's variables. None is shown beside its name, as it would be in a printed environment.
    environment: Vec<(String, String)>,
    /// The label of each secret that has been hidden so far.
    hidden: Mutex<BTreeSet<String>>,
}

impl Secrets {
    /// Those in the harness's environment, and those that `command` spells out.
    pub fn of(command: &[String]) -> Self {
        let variables =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        Self::among(variables.collect(), command)
    }

    pub(super) fn among(variables: Vec<(String, String)>, command: &[String]) -> Self {
        let mut secrets = Self::default();
        for (name, value) in variables {
            if secrets.learn_variable(&name, &value) && value.len() >= SHORTEST_SOUGHT {
                secrets.suppliers.push((name.clone(), value.clone()));
            }
            if value.len() >= SHORTEST_SOUGHT {
                secrets.environment.push((name, value));
            }
        }
        secrets.suppliers.sort_by_key(|(_, value)| Reverse(value.len()));
        secrets.with_command(command)
    }

    /// Adds those that another command spells out.
    #[must_use]
    pub fn with_command(mut self, command: &[String]) -> Self {
        for (index, word) in command.iter().enumerate() {
            for found in in_word(command, index) {
                self.learn(&word[found.range], &found.label);
            }
        }
        self
    }

    /// Adds those in the `env` of a scenario or a manifest.
    #[must_use]
    pub fn with_variables(mut self, variables: &BTreeMap<String, String>) -> Self {
        for (name, value) in variables {
            self.learn_variable(name, value);
        }
        self
    }

    /// Returns whether the variable is a secret, or holds one.
    fn learn_variable(&mut self, name: &str, value: &str) -> bool {
        let inside = patterns::find(value);
        for found in &inside {
            self.learn(&value[found.range.clone()], &format!("a part of `{name}`"));
        }
        let is_secret = patterns::is_secret_variable(name) && patterns::could_be_secret(value);
        if is_secret {
            self.learn(value, &format!("the value of `{name}`"));
        }
        is_secret || !inside.is_empty()
    }

    /// A value is also sought as JSON and Python's `repr` would print it, and line by line.
    fn learn(&mut self, value: &str, label: &str) {
        let escaped = value.replace('\\', r"\\").replace('\n', r"\n");
        let forms = [value, &escaped, &escaped.replace('"', "\\\""), &escaped.replace('\'', r"\'")].map(String::from);
        for form in forms.into_iter().chain(value.lines().map(String::from)) {
            if form.len() >= SHORTEST_SOUGHT && self.known.iter().all(|known| known.value != form) {
                self.known.push(Known { value: form, label: label.into() });
            }
        }
        self.known.sort_by_key(|known| Reverse(known.value.len()));
    }

    fn note(&self, label: &str) {
        self.hidden.lock().unwrap_or_else(PoisonError::into_inner).insert(label.into());
    }

    /// What has been hidden so far, in words that give nothing away.
    pub fn redacted(&self) -> Vec<String> {
        self.hidden.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }

    pub fn hide(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for known in &self.known {
            self.replace(&mut text, &known.value, HIDDEN, &known.label);
        }
        for (name, value) in &self.environment {
            if !text.contains(name) {
                continue;
            }
            for [before, after] in [
                [format!("{name}="), String::new()],
                [format!("'{name}': '"), "'".into()],
                [format!("\"{name}\": \""), "\"".into()],
            ] {
                let label = format!("the value of `{name}`");
                self.replace(
                    &mut text,
                    &format!("{before}{value}{after}"),
                    &format!("{before}{HIDDEN}{after}"),
                    &label,
                );
            }
        }
        self.replace_found(&text, patterns::find(&text), |_| HIDDEN.into())
    }

    /// Hides secrets in every string of a document. Returns whether there were any.
    pub fn hide_in_json(&self, document: &mut Value) -> bool {
        // A recording repeats the same few names thousands of times.
        let mut seen: HashMap<String, String> = HashMap::new();
        let mut has_changed = false;
        let mut pending = vec![document];
        while let Some(value) = pending.pop() {
            match value {
                Value::Array(items) => pending.extend(items),
                Value::Object(fields) => pending.extend(fields.values_mut()),
                Value::String(text) => {
                    let hidden = seen.entry(text.clone()).or_insert_with(|| self.hide(text));
                    has_changed |= hidden != text;
                    text.clone_from(hidden);
                }
                _ => {}
            }
        }
        has_changed
    }

    /// Hides secrets in every string of any stored value, whatever fields it may gain.
    pub fn hide_in<T: Serialize + DeserializeOwned>(&self, value: &mut T) {
        if let Ok(mut document) = serde_json::to_value(&*value)
            && self.hide_in_json(&mut document)
            && let Ok(hidden) = serde_json::from_value(document)
        {
            *value = hidden;
        }
    }

    fn replace(&self, text: &mut String, secret: &str, replacement: &str, label: &str) {
        if text.contains(secret) {
            *text = text.replace(secret, replacement);
            self.note(label);
        }
    }

    fn replace_found(&self, text: &str, all: Vec<Found>, mut replacement: impl FnMut(&str) -> String) -> String {
        let mut result = String::with_capacity(text.len());
        let mut position = 0;
        for Found { range, label } in all {
            result += &text[position..range.start];
            position = range.end;
            result += &replacement(&text[range]);
            self.note(&label);
        }
        result + &text[position..]
    }

    /// The command with `{env:NAME}` for each secret, so that it runs again wherever that variable is set.
    pub fn hide_in_command(&self, command: &[String]) -> Vec<String> {
        self.hide_in_words(command, IN_WORD)
    }

    /// The same, where `prefix` starts the name for a secret that no variable supplies.
    pub fn hide_in_words(&self, command: &[String], prefix: &str) -> Vec<String> {
        let supplied: Vec<_> = command.iter().map(|word| self.with_placeholders(word, &self.suppliers)).collect();
        let mut invented: Vec<(String, String)> = Vec::new();
        let mut words = Vec::new();
        for (index, word) in supplied.iter().enumerate() {
            let earlier = invented.len();
            let name_for = |value: &str| {
                if let Some((name, _)) = invented.iter().find(|(_, known)| known == value) {
                    return placeholder(name);
                }
                let name = match invented.len() - earlier {
                    0 => format!("{prefix}_{index}"),
                    others => format!("{prefix}_{index}_{}", others + 1),
                };
                invented.push((name.clone(), value.into()));
                placeholder(&name)
            };
            words.push(self.replace_found(word, in_word(&supplied, index), name_for));
        }
        // A secret may come again in a word that does not give it away.
        invented.retain(|(_, value)| value.len() >= SHORTEST_SOUGHT);
        words.iter().map(|word| self.with_placeholders(word, &invented)).collect()
    }

    fn with_placeholders(&self, word: &str, suppliers: &[(String, String)]) -> String {
        let mut word = word.to_owned();
        for (name, value) in suppliers {
            self.replace(&mut word, value, &placeholder(name), &format!("the value of `{name}`"));
        }
        word
    }

    /// An `env` with `{env:NAME}` for each value that is or holds a secret.
    pub fn hide_in_variables(&self, variables: &BTreeMap<String, String>) -> BTreeMap<String, String> {
        let mut hidden = variables.clone();
        for (name, value) in &mut hidden {
            let holds_known = self.known.iter().any(|known| value.contains(&known.value));
            if holds_known || Self::default().learn_variable(name, value) {
                self.note(&format!("the value of `{name}`"));
                *value = placeholder(name);
            }
        }
        hidden
    }
}

/// The secrets in one word of a command.
fn in_word(command: &[String], index: usize) -> Vec<Found> {
    let word = &command[index];
    let previous = index.checked_sub(1).map_or("", |previous| &command[previous]);
    let from = |start: usize, label: String| vec![Found { range: start..word.len(), label }];
    if patterns::is_secret_option(previous) && !word.starts_with(['-', '{']) && patterns::could_be_secret(word) {
        return from(0, format!("the value of `{previous}`"));
    }
    // Here the shell has marked where the value ends, so it may hold a space or a comma.
    if let Some((name, value)) = word.split_once('=')
        && patterns::is_secret_option(name)
        && patterns::could_be_secret(value)
    {
        return from(name.len() + 1, format!("the value of `{name}`"));
    }
    if let Some((user, password)) = word.split_once(':').filter(|_| matches!(previous, "-u" | "--user"))
        && !password.starts_with('/')
        && patterns::could_be_secret(password)
    {
        return from(user.len() + 1, format!("the password of `{previous}`"));
    }
    patterns::find(word)
}

fn placeholder(name: &str) -> String {
    format!("{{env:{name}}}")
}

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{env:(\w+)\}").expect("the pattern is fixed"));

/// A word of a stored command, with each `{env:NAME}` filled in if that variable is set.
pub fn with_secrets(word: &str) -> String {
    PLACEHOLDER.replace_all(word, |found: &Captures| std::env::var(&found[1]).unwrap_or(found[0].into())).into_owned()
}

/// The name of each `{env:NAME}` in a word that cannot be filled in.
pub fn unset_variables(word: &str) -> impl Iterator<Item = String> {
    PLACEHOLDER.captures_iter(word).map(|found| found[1].to_owned()).filter(|name| std::env::var_os(name).is_none())
}
