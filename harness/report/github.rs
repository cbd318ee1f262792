//! Annotations for GitHub Actions.

use super::{account, title};
use crate::results::Results;
use crate::text::printable;

fn escaped(text: &str) -> String {
    printable(text).replace('%', "%25").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    escaped(text).replace(':', "%3A").replace(',', "%2C")
}

/// One line for each surprise, on its scenario's file if it has one.
pub fn annotations(results: &Results) -> Vec<String> {
    let annotation = |case: &crate::results::CaseResult| {
        let file = case.arguments.first().filter(|first| std::path::Path::new(first).is_file());
        let file = file.map(|file| format!("file={},", property(file))).unwrap_or_default();
        let message = format!("{}\n{}", case.surprise.as_deref().unwrap_or_default(), account(case));
        format!("::error {file}title={}::{}", property(&title(case)), escaped(&message))
    };
    results.cases.iter().filter(|case| !case.expected).map(annotation).collect()
}

/// The runner obeys any line of a log that starts with `::`, and any `##[` in one, whoever wrote it.
pub fn disarm(text: &str) -> String {
    if !is_running_there() {
        return text.into();
    }
    let line =
        |line: &str| if line.trim_start().starts_with("::") { line.replacen("::", "\\::", 1) } else { line.into() };
    text.split_inclusive('\n').map(line).collect::<String>().replace("##[", "##\\[")
}

pub fn is_running_there() -> bool {
    std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}
