//! The secrets that one case is known to hold, and how they are taken out of text and of commands.

use super::known::{self, HIDDEN, Known, SHORTEST_SOUGHT, placeholder};
use super::patterns::{self, Found};
use super::source::{RedactedSource, Source};
use regex::{Captures, Regex};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::{LazyLock, Mutex, PoisonError};

/// For the variable that stands for a secret in a stored command.
const IN_WORD: &str = "SECRET_IN_WORD";

#[derive(Default)]
pub struct Secrets {
    known: Vec<Known>,
    /// The name and the value of each variable that is or holds a secret, longest value first.
    suppliers: Vec<(String, String)>,
    /// All of the user's variables. None is shown beside its name, as it would be in a printed environment.
    environment: Vec<(String, String)>,
    /// The label of each secret that has been hidden so far.
    hidden: Mutex<BTreeSet<String>>,
    /// Brings what is known from files up to date. A running program may have read one a moment ago.
    refresh: Option<fn()>,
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
                self.learn(&word[found.range], &found.label, None);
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

    /// Has `refresh` called before anything is hidden.
    #[must_use]
    pub fn refreshed_by(self, refresh: fn()) -> Self {
        Self { refresh: Some(refresh), ..self }
    }

    /// Its own, and those of the files that programs have read, longest first.
    fn all_known(&self) -> Vec<Known> {
        if let Some(refresh) = self.refresh {
            refresh();
        }
        let mut all = [self.known.clone(), known::from_files()].concat();
        all.sort_by_key(|known| Reverse(known.value.len()));
        all
    }

    /// Returns whether the variable is a secret, or holds one.
    fn learn_variable(&mut self, name: &str, value: &str) -> bool {
        let inside = patterns::find(value);
        for found in &inside {
            self.learn(&value[found.range.clone()], &format!("a part of `{name}`"), None);
        }
        let is_secret = patterns::is_secret_variable(name) && patterns::could_be_secret(value);
        if is_secret {
            self.learn(value, &format!("the value of `{name}`"), Some(name));
        }
        is_secret || !inside.is_empty()
    }

    fn learn(&mut self, value: &str, label: &str, variable: Option<&str>) {
        for form in Known::forms_of(value, label, variable) {
            if self.known.iter().all(|known| known.value != form.value) {
                self.known.push(form);
            }
        }
    }

    fn note(&self, label: &str) {
        self.hidden.lock().unwrap_or_else(PoisonError::into_inner).insert(label.into());
    }

    /// What has been hidden so far, in words that give nothing away.
    pub fn redacted(&self) -> Vec<String> {
        self.hidden.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }

    pub fn hide(&self, text: &str) -> String {
        self.hide_with(&self.all_known(), text)
    }

    fn hide_with(&self, all_known: &[Known], text: &str) -> String {
        let mut text = text.to_owned();
        for known in all_known {
            let found = Vec::from_iter(known.find_in(&text));
            if !found.is_empty() {
                text = self.replace_found(&text, found, |_| HIDDEN.into());
            }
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
        let all_known = self.all_known();
        let mut has_changed = false;
        let mut pending = vec![document];
        while let Some(value) = pending.pop() {
            match value {
                Value::Array(items) => pending.extend(items),
                Value::Object(fields) => pending.extend(fields.values_mut()),
                Value::String(text) => {
                    let hidden = seen.entry(text.clone()).or_insert_with(|| self.hide_with(&all_known, text));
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

    /// For a command that is only shown. A secret may be known only by the word before it, so they are searched as one line.
    pub fn hide_in_command_line(&self, command: &mut Vec<String>) {
        let line = crate::text::shell_line(&*command);
        let hidden = self.hide(&line);
        if hidden != line {
            *command = shlex::split(&hidden).unwrap_or(vec![hidden]);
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
        for Found { range, label, .. } in all {
            result += &text[position..range.start];
            position = range.end;
            result += &replacement(&text[range]);
            self.note(&label);
        }
        result + &text[position..]
    }

    /// The source file at `path` with `{env:NAME}` for each secret, so that it runs again wherever that is supplied.
    pub fn hide_in_source(&self, path: &Path, contents: &[u8]) -> RedactedSource {
        let redacted = Source::new(path, contents).redact(&self.all_known());
        redacted.labels.iter().for_each(|label| self.note(label));
        redacted
    }

    /// Whether a file of data holds a secret. Nothing is hidden, so nothing is noted.
    pub fn is_in_data(&self, text: &str) -> bool {
        let is_telling = |known: &Known| !known.is_setting && !known.is_word() && known.find_in(text).next().is_some();
        self.all_known().iter().any(is_telling) || !super::source::find_in_data(text).is_empty()
    }

    /// The labels of the known secrets that these bytes hold. Settings do not count.
    pub fn held_in(&self, contents: &[u8]) -> BTreeSet<String> {
        let text = String::from_utf8_lossy(contents);
        let is_held = |known: &Known| !known.is_setting && known.find_in(&text).next().is_some();
        self.all_known().into_iter().filter(is_held).map(|known| known.label).collect()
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
            let holds_known = self.all_known().iter().any(|known| known.find_in(value).next().is_some());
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
    let from = |start: usize, label: String| vec![Found { range: start..word.len(), label, name: None }];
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
    if let Some(password) = word.strip_prefix("-p")
        && command[..index].iter().any(|earlier| patterns::takes_password(earlier))
        && patterns::could_be_secret(password)
    {
        return from("-p".len(), "the value of `-p`".into());
    }
    patterns::find(word)
}

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{env:(\w+)\}").expect("the pattern is fixed"));

/// A word of a stored command, with each `{env:NAME}` filled in if that variable is set.
pub fn with_secrets(word: &str) -> String {
    PLACEHOLDER.replace_all(word, |found: &Captures| known::supplied(&found[1]).unwrap_or(found[0].into())).into_owned()
}

/// The name of each `{env:NAME}` in a text.
pub fn variables_in(text: &str) -> impl Iterator<Item = String> {
    PLACEHOLDER.captures_iter(text).map(|found| found[1].to_owned())
}

/// The name of each `{env:NAME}` in a word that cannot be filled in.
pub fn unset_variables(word: &str) -> impl Iterator<Item = String> {
    variables_in(word).filter(|name| known::supplied(name).is_none())
}
