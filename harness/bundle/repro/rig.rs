//! A reproducer's own `rig.py`: the definitions of fixtures/repro/rig.py that its target uses, and no others.
//!
//! That file is ours and is formatted by ruff, so its top-level definitions can be told apart by their blank lines.

use super::python;
use super::situation::Unassertable;
use crate::embedded;
use regex::Regex;
use std::collections::BTreeSet;
use std::sync::LazyLock;

const LIBRARY: &str = "repro/rig.py";
const MODULES: [&str; 7] = ["_thread", "os", "select", "sys", "threading", "time", "traceback"];

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is fixed")
}

/// A call may also start a line within a string of code.
static CALL: LazyLock<Regex> = LazyLock::new(|| regex(r"(?:^|[^\w./]|\\n)rig\.(\w+)"));
static DEFINED_NAME: LazyLock<Regex> = LazyLock::new(|| regex(r"^(?:def (\w+)\(|(\w+)(?: =|:))"));
static BRANCH: LazyLock<Regex> = LazyLock::new(|| regex(r#"^    if \w+ (?:== |in \()"(.*)"\)?:$"#));
static ANNOTATION: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"(?:: | -> )(?:"[^"]*"|str|int|bool|object|None)( =|[,)]|:$)"#));

struct Definition<'a> {
    name: &'a str,
    source: String,
}

/// The module that `code` needs. `checkpoints` is the source of the definitions that the library lacks.
pub fn module_for(code: &str, checkpoints: &str) -> Result<String, Unassertable> {
    let sources = [embedded::fixture_text(LIBRARY), checkpoints].into_iter().flat_map(|text| text.split("\n\n\n"));
    let definitions: Vec<_> = sources.filter_map(|source| definition(source, code)).collect();
    let mut wanted: Vec<&str> = CALL.captures_iter(code).filter_map(|found| Some(found.get(1)?.as_str())).collect();
    if let Some(name) = wanted.iter().find(|&&name| definitions.iter().all(|known| known.name != name)) {
        return Err(Unassertable(format!("The target calls rig.{name}, which has no short form.")));
    }
    let mut used = BTreeSet::new();
    while let Some(name) = wanted.pop() {
        let Some(found) = definitions.iter().find(|known| known.name == name) else { continue };
        if used.insert(name) {
            wanted.extend(definitions.iter().filter(|other| other.is_used_in(&found.source)).map(|other| other.name));
        }
    }
    let kept: Vec<_> = definitions.iter().filter(|one| used.contains(one.name)).map(|one| &*one.source).collect();
    let body = kept.join("\n");
    Ok(python::imports(&body, &MODULES) + &body)
}

impl Definition<'_> {
    /// A function counts only where it is called or passed on, since its name may also be a parameter's or a word.
    fn is_used_in(&self, source: &str) -> bool {
        let call = if self.source.starts_with("def ") { r"(?:\(|, daemon=)" } else { r"\b" };
        source.contains(self.name) && regex(&format!(r"[^\w.]{}{call}", self.name)).is_match(source)
    }
}

/// One definition, without annotations, blank lines and the branches for words that `code` does not have.
fn definition<'a>(source: &'a str, code: &str) -> Option<Definition<'a>> {
    let found = DEFINED_NAME.captures(source)?;
    let name = found.get(1).or(found.get(2))?.as_str();
    let has_word = |word: &str| code.contains(&format!("\"{word}\"")) || code.contains(&format!("'{word}'"));
    let mut kept = String::new();
    let mut is_in_unused_branch = false;
    for line in source.lines().filter(|line| !line.is_empty()) {
        if !line.starts_with("        ") {
            is_in_unused_branch = BRANCH.captures(line).is_some_and(|found| !found[1].split("\", \"").any(has_word));
        }
        if is_in_unused_branch {
            continue;
        }
        let has_annotations = line.trim_start().trim_start_matches("async ").starts_with("def ") || kept.is_empty();
        kept += &if has_annotations { ANNOTATION.replace_all(line, "$1") } else { line.into() };
        kept.push('\n');
    }
    Some(Definition { name, source: kept })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_target_uses_is_kept() {
        let module = module_for("rig.damage(of=\"executable\", by='rename')", "").unwrap();
        let functions: Vec<_> = module.lines().filter(|line| line.starts_with("def ")).collect();
        let expected = ["def resolve(name):", "def damage(of, by):"];
        assert_eq!(functions, expected);
        assert!(module.starts_with("import os\n") && module.contains("os.rename("), "{module}");
        assert!(!module.contains("os.unlink(") && !module.contains("libpython"), "{module}");
    }

    #[test]
    fn a_call_in_a_string_of_code_counts() {
        assert!(module_for(r#"source = "import rig\nrig.maps()""#, "").unwrap().contains("def maps("));
    }

    #[test]
    fn a_call_without_a_short_form_is_named() {
        assert!(module_for("rig.step(1)", "").unwrap_err().0.contains("rig.step"));
    }
}
