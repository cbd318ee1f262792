//! What a file that is left out of the bundle as private must not give away through the program's output.
//!
//! These values are guesses, so they are hidden in output alone. The files that a bundle holds keep them.

use super::known::{self, looks_generated};
use super::patterns::compile;
use super::source::{Source, is_source};
use encoding_rs::UTF_8;
use regex::Regex;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

/// Keys and settings take a few KiB. A larger file is a data set, whose ids are what a message is about.
const MAX_DATA_BYTES: usize = 64 << 10;
/// Each value costs a search of every text. A file of 64 KiB has about this many lines.
const MAX_VALUES: usize = 2000;

/// From now on, whatever in it looks like a secret is hidden, and so is each line of source that holds a string.
pub fn learn_from_withheld_file(path: &Path, contents: &[u8], is_public: &dyn Fn(&str) -> bool) {
    let label = format!("text from `{}`", path.display());
    let values = withheld_values(path, contents);
    for value in values.iter().filter(|value| !is_public(value)).take(MAX_VALUES) {
        known::remember_setting(value, &label);
    }
}

pub(super) fn withheld_values(path: &Path, contents: &[u8]) -> BTreeSet<String> {
    // A file that is one word, and the last field of PostgreSQL's `host:port:database:user:password`.
    static BY_POSITION: LazyLock<Regex> =
        LazyLock::new(|| compile(r"\A\s*([^\s/.\d][^\s:=]*)\s*\z|(?mR)^[^\s:]+:(?:\d+|\*):[^\s:]+:[^\s:]+:(.+)$"));
    if is_source(path, contents) {
        let source = Source::new(path, contents);
        let tokens = source.strings().into_iter().flat_map(generated_tokens);
        return tokens.chain(source.lines_with_strings()).map(String::from).collect();
    }
    let (text, _, _) = UTF_8.decode(contents);
    if contents.len() > MAX_DATA_BYTES || text.contains('\0') {
        return BTreeSet::new();
    }
    let by_position = BY_POSITION.captures_iter(&text).map(|found| found.extract()).map(|(_, [value])| value);
    generated_tokens(&text).chain(by_position).map(String::from).collect()
}

fn generated_tokens(text: &str) -> impl Iterator<Item = &str> {
    let is_separator = |character: char| character.is_whitespace() || "\"'`,;:=|\\()[]{}<>".contains(character);
    text.split(is_separator).filter(|token| looks_generated(token))
}
