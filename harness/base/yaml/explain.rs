//! The parser's errors, in words that say what to change.

use crate::text::suggestion;

/// The problem, and a remedy if one is known. `line` is the text of the line that the error points at.
pub fn explain(error: &serde_saphyr::Error, line: &str, limits: &str) -> (String, Option<String>) {
    use serde_saphyr::Error::*;
    let help = |text: &str| Some(text.to_owned());
    match error {
        SerdeUnknownField { field, expected, .. } => {
            (format!("unknown key `{field}`"), Some(suggestion(field, expected)))
        }
        SerdeUnknownVariant { variant, expected, .. } => {
            (format!("unknown value `{variant}`"), Some(suggestion(variant, expected)))
        }
        SerdeMissingField { field, .. } => (format!("the key `{field}` is missing"), Some(format!("add `{field}:`"))),
        MultipleDocuments { .. } => ("a second document starts here".into(), help("give each its own file")),
        NullIntoString { .. } => ("a value is missing".into(), help("write one after the colon, or remove the key")),
        Unexpected { expected, .. } if expected.contains("sequence") => {
            ("a list is expected here".into(), help("write it as `[one, two]`, or as lines that start with `- `"))
        }
        Unexpected { expected, .. } if expected.contains("mapping") => {
            ("keys and values are expected here".into(), help("write them as `{key: value}`, or as indented lines"))
        }
        Unexpected { expected, .. } if expected.contains("scalar") || expected.contains("string") => {
            ("text is expected here".into(), help("put quotes round text that holds `{`, `[` or `: `"))
        }
        InvalidScalar { ty, .. } => scalar_problem(ty, line),
        _ if error.budget_breach().is_some() => (format!("the file is past the limits of {limits}"), None),
        _ => {
            let text = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            let problem = text.rsplit_once(" at line ").map_or(&*text, |(problem, _)| problem);
            (problem.to_owned(), syntax_help(problem, line).and_then(help))
        }
    }
}

/// For a number or a flag that is not one. `wanted` is the parser's name for the type.
fn scalar_problem(wanted: &str, line: &str) -> (String, Option<String>) {
    let (expected, example) = match wanted {
        "boolean" | "bool" => ("`true` or `false`", "true"),
        _ if wanted.starts_with(['u', 'i']) => ("a whole number", "3"),
        _ => ("a number", "0.5"),
    };
    let help = if line.contains(['"', '\'']) {
        format!("write it without quotes, like {example}: in quotes it is text")
    } else {
        format!("write it like {example}")
    };
    (format!("{expected} is expected here"), Some(help))
}

/// What comes along when a file is copied from a web page, and is hard to see.
pub fn pasting_help(line: &str) -> Option<String> {
    let slips = [
        (line.contains('\u{a0}'), "replace the no-break space with a plain one"),
        (line.starts_with("```"), "remove the Markdown fence"),
    ];
    slips.into_iter().find(|(is_there, _)| *is_there).map(|(_, help)| help.into())
}

fn syntax_help(problem: &str, line: &str) -> Option<&'static str> {
    let value = line.split_once(": ").map_or("", |(_, value)| value.trim_start());
    Some(match () {
        () if problem.contains("; help: ") => return None,
        () if problem.contains("nonzero") => "write 1 or more",
        () if problem.contains("duplicate") => "keep one of the two",
        () if line.starts_with('\t') || problem.contains("tab") => "indent with spaces, not tabs",
        () if value.starts_with(['>', '*', '@', '!']) && value.len() > 2 => "put quotes round the value",
        () if problem.contains("mapping values") => {
            "quote text that holds `: `, or put it under `|`; check the indentation"
        }
        () if problem.contains("expected") || problem.contains("indent") => {
            "check the indentation, quotes and brackets"
        }
        () => return None,
    })
}
