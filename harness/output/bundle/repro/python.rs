//! Writing Python source: literals, words with placeholders in them, and import lines.

use latchrig_base::redaction::variables_in;
use regex::Regex;
use std::collections::BTreeSet;
use std::sync::LazyLock;

/// A placeholder of a manifest's command, such as `{pid}`, or a redacted value, such as `{env:TOKEN}`.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{(env:)?(\w+)\}").expect("the pattern is fixed"));
/// A name that is not an attribute of something else.
static NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?:^|[^\w.])([A-Za-z_]\w*)").expect("the pattern is fixed"));

/// A JSON string is also a Python one.
pub fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// A raw string where one can hold the text, since a regular expression reads better so.
pub fn pattern(text: &str) -> String {
    let can_be_raw = text.contains('\\') && !text.ends_with('\\') && !text.contains(char::is_control);
    let quote = ['"', '\''].into_iter().find(|&quote| can_be_raw && !text.contains(quote));
    quote.map_or_else(|| string(text), |quote| format!("r{quote}{text}{quote}"))
}

pub fn list(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(", "))
}

/// A literal in which the text keeps its lines.
pub fn block(text: &str) -> String {
    let is_plain = |character: char| !character.is_control() || character == '\n' || character == '\t';
    let can_be_raw = text.contains('\n') && !text.ends_with(['\\', '\'', '"']) && text.chars().all(is_plain);
    if let Some(quotes) = ["'''", "\"\"\""].into_iter().find(|quotes| can_be_raw && !text.contains(quotes)) {
        return format!("r{quotes}{text}{quotes}");
    }
    if !text.contains('\n') {
        return string(text);
    }
    let lines: String = text.split_inclusive('\n').map(|line| format!("    {}\n", string(line))).collect();
    format!("(\n{lines})")
}

/// One line of text, as it can stand in a docstring.
pub fn in_docstring(text: &str) -> String {
    latchrig_base::text::one_line(text).replace('\\', "\\\\").replace("\"\"\"", "\\\"\\\"\\\"")
}

/// An expression for a word. `placeholders` has the expression that each name in braces stands for, and other braces are text.
pub fn word(text: &str, placeholders: &[(&str, &str)]) -> String {
    let escaped = |text: &str| {
        let quoted = string(text);
        quoted[1..quoted.len() - 1].replace('{', "{{").replace('}', "}}")
    };
    let mut formatted = String::new();
    let mut end = 0;
    for found in PLACEHOLDER.captures_iter(text) {
        let expression = match placeholders.iter().find(|(name, _)| *name == &found[2]) {
            _ if found.get(1).is_some() => format!("os.environ['{}']", &found[2]),
            Some((_, expression)) => (*expression).to_owned(),
            None => continue,
        };
        let span = found.get_match().range();
        if span.len() == text.len() {
            return expression;
        }
        formatted += &format!("{}{{{expression}}}", escaped(&text[end..span.start]));
        end = span.end;
    }
    if end == 0 { string(text) } else { format!("f\"{formatted}{}\"", escaped(&text[end..])) }
}

/// The variables that supply the redacted values in `words`.
pub fn redacted_names<'a>(words: impl IntoIterator<Item = &'a String>) -> BTreeSet<String> {
    words.into_iter().flat_map(|word| variables_in(word)).collect()
}

/// The names that some code may use. Those in strings and comments count too.
pub fn names(code: &str) -> BTreeSet<&str> {
    NAME.captures_iter(code).filter_map(|found| Some(found.get(1)?.as_str())).collect()
}

/// The line that imports those of the words in `modules` that `code` uses, or nothing.
pub fn imports(code: &str, modules: &str) -> String {
    let names = names(code);
    let is_used = |module: &&str| names.contains(module) && code.contains(&format!("{module}."));
    let used: Vec<_> = modules.split_whitespace().filter(is_used).collect();
    if used.is_empty() { String::new() } else { format!("import {}\n", used.join(", ")) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case("{pid}", "pid")]
    #[case("--pid={pid}", r#"f"--pid={pid}""#)]
    #[case("${HOME} {other}", r#""${HOME} {other}""#)]
    #[case("{\"a\": {env:KEY}}", r#"f"{{\"a\": {os.environ['KEY']}}}""#)]
    fn only_placeholders_become_code(#[case] text: &str, #[case] expression: &str) {
        assert_eq!(word(text, &[("pid", "pid")]), expression);
    }

    #[rstest]
    #[case("a = '\\n'\n", "r'''a = '\\n'\n'''")]
    #[case("'''\n", "r\"\"\"'''\n\"\"\"")]
    #[case("a\r\nb", "(\n    \"a\\r\\n\"\n    \"b\"\n)")]
    fn a_block_holds_any_text(#[case] text: &str, #[case] literal: &str) {
        assert_eq!(block(text), literal);
    }
}
