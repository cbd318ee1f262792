//! Finding a program's own message again in what it prints in another launch.

use super::python;
use regex::Regex;

/// The parts of a line that are the same in every launch. `pids` are those of the recorded one.
pub fn stable_parts(line: &str, pids: impl IntoIterator<Item = u32>) -> Vec<String> {
    // A line may join an error with its causes, and a long one may be cut in the middle of a redaction.
    const JOINTS: &str = r"\.?: |\[redacted\]|\[[a-z]*$|\\\S*|\u{fffd}";
    const PARTICULARS: &str = r#"\B/[^\s'"`]+|\b0[xX][0-9a-fA-F]+\b|\b[0-9a-f]{12,16}\b|\b\d{4,}\b"#;
    let pids: String = pids.into_iter().map(|pid| format!(r"|\b{pid}\b")).collect();
    let variable = Regex::new(&format!("{JOINTS}|{PARTICULARS}{pids}")).expect("the pattern is fixed but for numbers");
    let mut phrases: Vec<String> = Vec::new();
    for part in variable.split(line) {
        let phrase = Vec::from_iter(part.split_whitespace()).join(" ");
        if phrase.contains(char::is_alphanumeric) && !phrases.contains(&phrase) {
            phrases.push(phrase);
        }
    }
    phrases
}

/// `condition`, and that `text` has each phrase. A program may break a long message into lines.
pub fn and_says(condition: String, text: &str, phrases: &[String]) -> String {
    let joined = format!("\" \".join({text}.split())");
    match phrases {
        [] => condition,
        [only] => format!("{condition} and {} in {joined}", python::string(only)),
        _ => {
            let parts = python::list(phrases.iter().map(|phrase| python::string(phrase)));
            format!("{condition} and all(part in {joined} for part in {parts})")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case("no access with [redacted] or [redac", &["no access with", "or"])]
    #[case("Error: no process 412 at 0x7f00: no file '/proc/412/maps': Error", &["Error", "no process", "at", "no file '"])]
    #[case("cannot read/write N bytes at ADDRESS (errno 14)", &["cannot read/write N bytes at ADDRESS (errno 14)"])]
    fn a_line_is_cut_at_its_particulars_and_between_its_causes(#[case] line: &str, #[case] parts: &[&str]) {
        assert_eq!(stable_parts(line, [412]), parts);
    }
}
