//! Keeps tokens and the user's environment out of what is made to be shared.

use regex::{Captures, Regex};
use std::sync::LazyLock;

const HIDDEN: &str = "[redacted]";
/// A shorter value is no secret, and would be found all over innocent text.
const SHORTEST: usize = 6;
const SENSITIVE: &str = r"(?:token|secret|passw(?:or)?d|passphrase|credentials?|(?:api|access|private|auth)[-_]?key)";

fn pattern(text: &str) -> Regex {
    Regex::new(&text.replace("SENSITIVE", SENSITIVE)).expect("the pattern is fixed")
}

/// An option or a variable that is given a secret: the name, then what joins the two, then the value.
static LABELLED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"(?i)(?<label>--?[[:word:]-]*SENSITIVE(?:['"]?,? +['"]?|=)|SENSITIVE(?:=['"]?|['"]: ?['"]|=[bu]['"])"#,
        r#"|\bbearer +|://[^\s/:@]+:(?<in_url>))(?<value>[^\s'"@&,;\[{-][^\s'"@&,;]{5,})(?<at>@?)"#
    ))
});
static SECRET_OPTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)^--?[[:word:]-]*SENSITIVE$"));
static SECRET_IN_WORD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)^(?:[[:word:]-]*SENSITIVE=(\S+)|[[:word:]-]+: *bearer +(\S+)|\S*://[^\s/:@]+:([^\s/@]+)@\S*)$")
});
static SECRET_VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)SENSITIVE(?:$|_)|_(?:key|pass|pat)$"));

pub struct Secrets {
    /// Each with the variable that supplies it, longest first.
    values: Vec<(String, String)>,
    /// `NAME=value`, for every variable of the user's.
    settings: Vec<(String, String)>,
}

impl Secrets {
    /// Those in the harness's environment, and those that `command` spells out.
    pub fn of(command: &[String]) -> Self {
        let variables =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        Self::among(variables.collect(), command)
    }

    pub(super) fn among(variables: Vec<(String, String)>, command: &[String]) -> Self {
        let mut values: Vec<_> = variables.iter().filter(|(name, _)| SECRET_VARIABLE.is_match(name)).cloned().collect();
        for (index, word) in command.iter().enumerate() {
            let follows_option = index > 0 && SECRET_OPTION.is_match(&command[index - 1]) && !word.starts_with('-');
            let inside = || Some(SECRET_IN_WORD.captures(word)?.iter().skip(1).flatten().next()?.as_str());
            let value = if follows_option { Some(word.as_str()) } else { inside() };
            let is_new = |value: &&str| !value.starts_with("{env:") && values.iter().all(|known| known.1 != *value);
            values.extend(value.filter(is_new).map(|value| (format!("SECRET_IN_WORD_{index}"), value.into())));
        }
        values.retain(|(_, value)| value.len() >= SHORTEST);
        values.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
        Self { values, settings: variables.into_iter().filter(|(_, value)| value.len() >= SHORTEST).collect() }
    }

    pub fn hide(&self, text: &str) -> String {
        let mut text = self.values.iter().fold(text.to_owned(), |text, (_, value)| text.replace(value, HIDDEN));
        for (name, value) in &self.settings {
            text = text.replace(&format!("{name}={value}"), &format!("{name}={HIDDEN}"));
            text = text.replace(&format!("'{name}': '{value}'"), &format!("'{name}': '{HIDDEN}'"));
        }
        let hide = |found: &Captures| match found.name("in_url") {
            // What follows a host's colon is a port and a path.
            Some(_) if found["at"].is_empty() => found[0].to_owned(),
            _ => format!("{}{HIDDEN}{}", &found["label"], &found["at"]),
        };
        LABELLED.replace_all(&text, hide).into_owned()
    }

    /// The command with `{env:NAME}` for each secret, so that it runs again wherever that variable is set.
    pub fn hide_in_command(&self, command: &[String]) -> Vec<String> {
        let blank = |word: String, (name, value): &(String, String)| word.replace(value, &format!("{{env:{name}}}"));
        command.iter().map(|word| self.values.iter().fold(word.clone(), blank)).collect()
    }
}

/// A word of a stored command, with each `{env:NAME}` filled in if that variable is set.
pub fn with_secrets(word: &str) -> String {
    static BLANK: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{env:(\w+)\}"));
    BLANK.replace_all(word, |found: &Captures| std::env::var(&found[1]).unwrap_or(found[0].into())).into_owned()
}
