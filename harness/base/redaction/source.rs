//! Secrets in files: in source code, which must run again, in a `.env`, and in other data.

use super::assignments::assigned_secrets;
use super::known::{self, HIDDEN, Known, is_word, looks_generated, placeholder};
use super::patterns::{self, Found, compile};
use encoding_rs::{UTF_8, WINDOWS_1252};
use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

/// Each known value costs a search of every text, and a table of users may hold a million.
const MAX_LEARNED_PER_FILE: usize = 500;
/// How far before a literal its name is sought: a long name, a type, and a line's indentation.
const NAME_DISTANCE: usize = 160;
/// Ports, counts and seconds have fewer digits; account and card numbers have more.
const LONGEST_PLAIN_NUMBER: usize = 8;

/// Whether it is a program's text, which a bundle keeps with its secrets replaced.
pub fn is_source(path: &Path, contents: &[u8]) -> bool {
    let is_named_so = path.extension().is_some_and(|extension| extension == "py" || extension == "sh");
    (is_named_so || contents.starts_with(b"#!")) && !contents.contains(&0)
}

/// `.env`, `.env.local`, `.flaskenv` or `prod.env`, but not a template such as `.env.example`.
pub fn is_dotenv(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_template = [".example", ".sample", ".template"].iter().any(|ending| name.ends_with(ending));
    (name.starts_with(".env") || name.ends_with(".env") || name == ".flaskenv") && !is_template
}

/// Remembers the secrets of a file that a program has read, so that they are hidden wherever it prints them.
/// `is_public` tells which values of a `.env` are no secrets, unless their names say so.
pub fn learn_from_file(path: &Path, contents: &[u8], is_public: &dyn Fn(&str) -> bool) {
    if is_source(path, contents) {
        Source::new(path, contents).redact(&[]).remember(path);
        return;
    }
    // A byte-order mark makes this UTF-16.
    let (text, _, _) = UTF_8.decode(contents);
    if text.contains('\0') {
        return;
    }
    let mut variables = Variables::new(path);
    let assignments = if is_dotenv(path) { dotenv_values(&text) } else { Vec::new() };
    for (name, value) in assignments {
        let label = format!("the value of `{name}` in `{}`", path.display());
        let reads_like_a_setting = value.split(['.', '-', '/', ' ']).all(is_word);
        match patterns::is_secret_variable(name) {
            false if is_public(value) => {}
            false if reads_like_a_setting => known::remember_setting(value, &label),
            _ => known::remember(name, value, &label),
        }
    }
    for found in find_in_data(&text).into_iter().take(MAX_LEARNED_PER_FILE) {
        let value = &text[found.range.clone()];
        let variable = variables.name_for(found.name.as_deref(), value);
        known::remember(&variable, value, &format!("{} in `{}`", found.label, path.display()));
    }
}

/// The name and the value of each assignment, but for plain numbers.
fn dotenv_values(text: &str) -> Vec<(&str, &str)> {
    static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
        compile(
            r#"(?m)^[ \t]*(?:export +)?(\w+)[ \t]*=[ \t]*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|(.*?)(?:[ \t]+#.*|[ \t\r]*)$)"#,
        )
    });
    let is_number = |value: &str| value.len() <= LONGEST_PLAIN_NUMBER && value.parse::<f64>().is_ok();
    let assignments =
        ASSIGNMENT.captures_iter(text).map(|found| found.extract()).map(|(_, [name, value])| (name, value));
    assignments.filter(|(name, value)| patterns::is_secret_variable(name) || !is_number(value)).collect()
}

pub fn find_in_data(text: &str) -> Vec<Found> {
    let all = patterns::find(text).into_iter().chain(yaml_values(text)).chain(column_values(text));
    patterns::merge(all.filter(|found| !is_innocent(text, found)).collect())
}

/// The value of `name` at `range`, if that makes it a secret. A plain `token` may be a parser's.
fn named_value(text: &str, name: &str, range: Range<usize>) -> Option<Found> {
    let value = &text[range.clone()];
    let is_secret = patterns::could_be_secret(value) && (!name.eq_ignore_ascii_case("token") || looks_generated(value));
    is_secret.then(|| Found { range, label: format!("the value of `{name}`"), name: Some(name.into()) })
}

/// `token: X` on a line of its own, and the first line of a block such as `password: >-`.
fn yaml_values(text: &str) -> impl Iterator<Item = Found> {
    static ENTRY: LazyLock<Regex> = LazyLock::new(|| {
        compile(r#"(?imR)^[ \t-]*([[:word:].-]*SENSITIVE): +(?:[>|][-+]?\s+(\S.*)|([^\s'"&*!>|\[{]\S*)(?: +#.*| *))$"#)
    });
    ENTRY.captures_iter(text).filter_map(|entry| named_value(text, &entry[1], entry.get(2).or(entry.get(3))?.range()))
}

/// The cells of a table's columns that are named like a secret.
fn column_values(text: &str) -> Vec<Found> {
    static HEADER: LazyLock<Regex> = LazyLock::new(|| compile(r#"^\x{feff}?[\w "./()-]*([,;\t])[\w "./(),;\t-]*$"#));
    let header = text.lines().next().filter(|header| patterns::has_sensitive_part(header)).unwrap_or_default();
    let Some((_, [separator])) = HEADER.captures(header).map(|found| found.extract()) else { return Vec::new() };
    let names = Vec::from_iter(header.split(separator).map(|name| name.trim_matches([' ', '"', '\u{feff}'])));
    let is_sensitive =
        Vec::from_iter(names.iter().map(|name| patterns::is_secret_option(&format!("-{}", name.replace(' ', "_")))));
    let cell = compile(&format!(r#"(?:"((?:[^"]|"")*)"|([^{separator}\r\n]*))({separator}|\r?\n|$)"#));
    let mut all = Vec::new();
    let mut column = 0;
    for found in cell.captures_iter(text) {
        let value = found.get(1).or(found.get(2)).filter(|value| value.start() > header.len());
        if let Some(value) = value.filter(|_| is_sensitive.get(column) == Some(&true)) {
            all.extend(named_value(text, names[column], value.range()));
        }
        column = if &found[3] == separator { column + 1 } else { 0 };
    }
    all
}

/// Whether a match is a template, a name or prose. Output is hidden on suspicion; a file must still work.
fn is_innocent(text: &str, found: &Found) -> bool {
    static TEMPLATE: LazyLock<Regex> =
        LazyLock::new(|| compile(r"^\s*(?:\{.*|.*\{[\w.]*\}.*|%(?:\(\w+\))?[sr]\W*|<.*>|[\W_]+)\s*$"));
    static VARIABLE_NAME: LazyLock<Regex> = LazyLock::new(|| compile(r"^(?:[A-Z]+_)+(?i:SENSITIVE)$"));
    let value = &text[found.range.clone()];
    let letters = |text: &str| text.to_lowercase().replace(|character: char| !character.is_alphanumeric(), "");
    let name = letters(found.name.as_deref().unwrap_or_default());
    let repeats_name = !name.is_empty() && name.ends_with(&letters(value));
    let is_sentence = value.contains(' ') && patterns::has_sensitive_part(value) && !value.contains(['\n', '=']);
    let starts_prose = is_word(value)
        && text[..found.range.start].ends_with([' ', '"', '\''])
        && text[found.range.end..].starts_with(' ');
    TEMPLATE.is_match(value)
        || VARIABLE_NAME.is_match(value)
        || repeats_name
        || is_sentence
        || is_parser_token(text, found)
        || starts_prose
}

/// Whether it is a keyword of some language, such as `lambda`, `not in` or `COLLATE`. A service issues no such token.
///
/// People do make up words for `TOKEN` or `api_token`. So the name must be a plain `token`, or else a variable such as
/// `next_token` that is compared with a keyword in capitals.
fn is_parser_token(text: &str, found: &Found) -> bool {
    let name = found.name.as_deref().unwrap_or_default();
    let value = &text[found.range.clone()];
    let is_in_capitals = value == value.to_uppercase();
    let spelling = if is_in_capitals { value.to_lowercase() } else { value.to_owned() };
    let is_keyword = is_word(&spelling.replace(' ', "_"));
    let before = text[..found.range.start].trim_end_matches([' ', '"', '\'']);
    let is_compared = before.ends_with("==") || before.ends_with("!=");
    is_keyword && (name == "token" || (name.ends_with("_token") && is_compared && is_in_capitals))
}

/// Names the variables of one file, such as `SECRET_KEY_IN_SITE_SETTINGS_PY`. The same text always gets the same names.
struct Variables {
    file: String,
    values: BTreeMap<String, String>,
}

impl Variables {
    fn new(path: &Path) -> Self {
        Self { file: upper_snake_case(&path.to_string_lossy()), values: BTreeMap::new() }
    }

    fn name_for(&mut self, key: Option<&str>, value: &str) -> String {
        if let Some((variable, _)) = self.values.iter().find(|(_, known)| *known == value) {
            return variable.clone();
        }
        let first = format!("{}_IN_{}", upper_snake_case(key.unwrap_or("secret")), self.file);
        let mut variable = first.clone();
        let mut number = 1;
        while self.values.contains_key(&variable) {
            number += 1;
            variable = format!("{first}_{number}");
        }
        self.values.insert(variable.clone(), value.into());
        variable
    }
}

fn upper_snake_case(text: &str) -> String {
    let words = text.split(|character: char| !character.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    Vec::from_iter(words).join("_").to_uppercase()
}

/// A string or a comment of Python source. Only these can hold a secret: `password = get_password()` is code.
struct Literal {
    /// Without its quotes.
    range: Range<usize>,
    /// A comment or a docstring. The program runs the same without its text.
    is_remark: bool,
}

fn python_literals(text: &str) -> Vec<Literal> {
    static LITERAL: LazyLock<Regex> = LazyLock::new(|| {
        compile(
            r#"(?s)#([^\n]*)|"""((?:\\.|[^\\])*?)"""|'''((?:\\.|[^\\])*?)'''|"((?:\\.|[^\\"\n])*)"|'((?:\\.|[^\\'\n])*)'"#,
        )
    });
    let literal = |whole: regex::Match| {
        let quotes = ["\"\"\"", "'''"].iter().any(|quotes| whole.as_str().starts_with(quotes));
        let is_comment = whole.as_str().starts_with('#');
        let width = if quotes { 3 } else { 1 };
        let range = whole.start() + width..whole.end() - if is_comment { 0 } else { width };
        let before = text[..whole.start()].trim_end();
        let starts_block =
            before.is_empty() || (before.ends_with(':') && text[before.len()..whole.start()].contains('\n'));
        let is_docstring = quotes && starts_block && !whole.as_str().contains(">>>");
        Literal { range, is_remark: is_comment || is_docstring }
    };
    LITERAL.find_iter(text).map(literal).collect()
}

/// A whole string that is given to, compared with, or the default for a name that tells of a secret.
fn named_literal(text: &str, literal: &Literal) -> Option<Found> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        compile(concat!(
            r#"(?:(?:getenv|get|setdefault|config|env)\(\s*['"](\w+)['"],\s*(?:default=)?"#,
            r#"|(\w+)(?:['"]\]?\s*:|['"]?\]?\s*(?::[\w\[\] |.]+)?[=!]?=)\s*(?:\(\s*|SecretStr\()?)[bru]?(?:'{1,3}|"{1,3})$"#
        ))
    });
    let before =
        &text[text.floor_char_boundary(literal.range.start.saturating_sub(NAME_DISTANCE))..literal.range.start];
    if literal.is_remark || !patterns::has_sensitive_part(before) {
        return None;
    }
    let (_, [name]) = NAME.captures(before)?.extract();
    let value = &text[literal.range.clone()];
    // `SORT_KEY` and `TOKEN_URL` are sensitive only if the value looks generated.
    let is_generated = value.len() >= 2 * known::SHORTEST_SOUGHT
        && value.contains(|character: char| character.is_ascii_digit())
        && !value.contains([' ', '.', ':', '\\']);
    let is_sensitive =
        patterns::is_secret_option(&format!("-{name}")) || (patterns::is_secret_variable(name) && is_generated);
    let found =
        Found { range: literal.range.clone(), label: format!("the value of `{name}`"), name: Some(name.into()) };
    (is_sensitive && patterns::could_be_secret(value)).then_some(found)
}

/// Whether it is the `a` of `user, password = "a", "b"`, which belongs to the first name and not to the nearest.
fn is_first_unpacked(text: &str, range: &Range<usize>) -> bool {
    static TARGETS: LazyLock<Regex> = LazyLock::new(|| compile(r#"^\s*(?:[\w.]+, *)+[\w.]+ = \(?\w?['"]+$"#));
    static NEXT_STRING: LazyLock<Regex> = LazyLock::new(|| compile(r#"^['"]+, *\w?['"]"#));
    let before = text[..range.start].rsplit('\n').next().unwrap_or_default();
    NEXT_STRING.is_match(&text[range.end..]) && TARGETS.is_match(before)
}

pub struct Source<'a> {
    path: &'a Path,
    text: String,
    encoding: &'static encoding_rs::Encoding,
    /// `None` if it is not Python.
    literals: Option<Vec<Literal>>,
}

pub struct RedactedSource {
    pub contents: Vec<u8>,
    /// What each `{env:NAME}` in it stands for.
    pub values: BTreeMap<String, String>,
    pub labels: BTreeSet<String>,
}

impl RedactedSource {
    pub fn remember(&self, path: &Path) {
        for (variable, value) in self.values.iter().take(MAX_LEARNED_PER_FILE) {
            known::remember(variable, value, &format!("a secret in `{}`", path.display()));
        }
    }
}

/// Source in any other encoding is read as Windows-1252, which gives every byte back unchanged.
fn decode_source(contents: &[u8]) -> (String, &'static encoding_rs::Encoding) {
    let encoding = if str::from_utf8(contents).is_ok() { UTF_8 } else { WINDOWS_1252 };
    (encoding.decode_without_bom_handling(contents).0.into_owned(), encoding)
}

/// Puts the supplied value of each of `variables` in its place.
pub fn fill_source(contents: &[u8], variables: &BTreeSet<String>) -> Vec<u8> {
    let (mut text, encoding) = decode_source(contents);
    for variable in variables {
        if let Some(value) = known::supplied(variable) {
            text = text.replace(&placeholder(variable), &value);
        }
    }
    encoding.encode(&text).0.into_owned()
}

impl<'a> Source<'a> {
    pub fn new(path: &'a Path, contents: &[u8]) -> Self {
        let (text, encoding) = decode_source(contents);
        let names_python = text.lines().next().is_some_and(|line| line.starts_with("#!") && line.contains("python"));
        let is_python = names_python || path.extension().is_some_and(|extension| extension == "py");
        Self { path, literals: is_python.then(|| python_literals(&text)), text, encoding }
    }

    /// Its strings and comments, or all of it if it is not Python.
    pub fn strings(&self) -> Vec<&str> {
        let Some(literals) = &self.literals else { return vec![&self.text] };
        literals.iter().map(|literal| &self.text[literal.range.clone()]).collect()
    }

    /// The lines in which code stands before a string or a comment, as a traceback would quote them.
    pub fn lines_with_strings(&self) -> impl Iterator<Item = &str> {
        self.literals.iter().flatten().filter_map(|literal| {
            let before = self.text[..literal.range.start].rsplit('\n').next()?;
            let line = self.text[literal.range.start - before.len()..].lines().next()?;
            before.contains(char::is_alphanumeric).then(|| line.trim())
        })
    }

    fn literal_around(&self, range: &Range<usize>) -> Option<&Literal> {
        let literals = self.literals.as_ref()?;
        let literal = literals.get(literals.partition_point(|literal| literal.range.end < range.end))?;
        (literal.range.start <= range.start).then_some(literal)
    }

    /// What it gives away by its form, and each place where one of those or of `all_known` shows.
    fn find(&self, all_known: &[Known]) -> Vec<Found> {
        let text = &self.text;
        let is_in_place = |found: &Found| self.literals.is_none() || self.literal_around(&found.range).is_some();
        let named = self.literals.iter().flatten().filter_map(|literal| named_literal(text, literal));
        let ranges = Vec::from_iter(self.literals.iter().flatten().map(|literal| literal.range.clone()));
        let is_misnamed = |found: &Found| found.name.is_some() && is_first_unpacked(text, &found.range);
        let mut all: Vec<_> = named.chain(patterns::find(text)).filter(|found| !is_misnamed(found)).collect();
        all.extend(assigned_secrets(text, &ranges));
        all.retain(|found| is_in_place(found) && !is_innocent(text, found));
        let own = all.iter().take(MAX_LEARNED_PER_FILE);
        let own: Vec<_> =
            own.flat_map(|found| Known::forms_of(&text[found.range.clone()], &found.label, None)).collect();
        for known in all_known.iter().chain(&own).filter(|known| !known.is_setting) {
            all.extend(known.find_in(text).filter(|found| !known.is_word() || is_in_place(found)));
        }
        patterns::merge(all)
    }

    pub fn redact(&self, all_known: &[Known]) -> RedactedSource {
        let mut variables = Variables::new(self.path);
        let mut labels = BTreeSet::new();
        let mut text = String::new();
        let mut position = 0;
        for found in self.find(all_known) {
            let value = &self.text[found.range.clone()];
            text += &self.text[position..found.range.start];
            position = found.range.end;
            labels.insert(format!("a secret in `{}`", self.path.display()));
            if self.literal_around(&found.range).is_some_and(|literal| literal.is_remark) {
                text += HIDDEN;
                continue;
            }
            // A value from elsewhere keeps its variable, so that it is asked for once.
            let supplier = all_known.iter().find(|known| known.value == value).and_then(|known| known.variable.clone());
            let variable = supplier.unwrap_or_else(|| variables.name_for(found.name.as_deref(), value));
            text += &placeholder(&variable);
            variables.values.insert(variable, value.into());
        }
        text += &self.text[position..];
        RedactedSource { contents: self.encoding.encode(&text).0.into_owned(), values: variables.values, labels }
    }
}
