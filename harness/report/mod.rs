//! Results, for people and for other programs. Each form is made from `Results` alone, and the bundles that it names.

pub mod comparison;
pub mod github;
pub mod html;
pub mod junit;
pub mod markdown;
mod progress;
pub mod shards;
pub mod terminal;

pub use progress::Progress;

use crate::outcome::Outcome;
use crate::results::{CaseResult, Results};
use crate::text::{count, excerpt, one_line, shell_line};
use std::collections::HashMap;

/// Equal items together, in the order in which each first appears.
fn grouped<'a, K: Eq + std::hash::Hash + Clone>(
    cases: impl IntoIterator<Item = &'a CaseResult>,
    key: impl Fn(&'a CaseResult) -> K,
) -> Vec<(K, Vec<&'a CaseResult>)> {
    let (mut groups, mut places) = (Vec::<(K, Vec<_>)>::new(), HashMap::new());
    for case in cases {
        let place = *places.entry(key(case)).or_insert_with_key(|key| {
            groups.push((key.clone(), Vec::new()));
            groups.len() - 1
        });
        groups[place].1.push(case);
    }
    groups
}

/// An interpreter and a subject.
type Column<'a> = (&'a str, &'a str);

fn column(case: &CaseResult) -> Column<'_> {
    (&case.python, &case.subject)
}

fn columns(results: &Results) -> Vec<Column<'_>> {
    grouped(&results.cases, column).into_iter().map(|(column, _)| column).collect()
}

fn title(case: &CaseResult) -> String {
    one_line(&format!("{} {} {}", case.scenario, case.python, case.subject))
}

/// What is unexpected is in capitals, and a known failure in brackets, so that neither needs colour.
fn cell(case: &CaseResult) -> String {
    match case.outcome {
        outcome if !case.expected => outcome.to_string().to_uppercase(),
        Outcome::Skip => "-".into(),
        Outcome::Pass => "pass".into(),
        outcome => format!("({outcome})"),
    }
}

/// What tries this case alone. Only `stress` takes a command of the user's.
fn command(case: &CaseResult) -> String {
    let verb = if case.arguments.iter().any(|word| word == "--") { "stress" } else { "run" };
    format!("latchrig {verb} {}", shell_line(&case.arguments))
}

/// Each failure of a case, with the next command to type.
fn account(case: &CaseResult) -> String {
    let mut lines = Vec::new();
    for finding in &case.failures {
        let times = if case.launches > 1 {
            format!(" [{} of {}]", finding.count, count(case.launches, "launch"))
        } else {
            String::new()
        };
        lines.push(one_line(&format!("{}{times}", finding.failure.signature)));
        lines.extend(excerpt(&finding.failure.detail, 12).lines().map(|line| format!("  {line}")));
        if let Some(bundle) = &finding.bundle {
            lines.push(format!("report: {}", bundle.join("README.md").display()));
            lines.extend(
                [("again: ", "replay"), ("reduce:", "minimize")]
                    .map(|(why, verb)| format!("{why} latchrig {verb} {}", shell_line([bundle]))),
            );
        }
    }
    if case.failures.iter().all(|finding| finding.bundle.is_none()) {
        lines.push(format!("again:  {}", command(case)));
    }
    lines.join("\n")
}

/// Such as `9 cases: 7 passed, 2 skipped`.
fn tally(results: &Results) -> String {
    let number = |holds: fn(&CaseResult) -> bool| results.cases.iter().filter(|case| holds(case)).count();
    let parts = [
        (number(|case| case.expected && case.outcome == Outcome::Pass), "passed"),
        (number(|case| case.expected && case.outcome.is_failure()), "failed as expected"),
        (number(|case| !case.expected), "unexpected"),
        (number(|case| case.outcome == Outcome::Skip), "skipped"),
    ];
    let parts: Vec<_> =
        parts.iter().filter(|(number, _)| *number > 0).map(|(number, what)| format!("{number} {what}")).collect();
    let ending = if results.interrupted { "; interrupted" } else { "" };
    format!("{}: {}{ending}", count(results.cases.len() as u64, "case"), parts.join(", "))
        .trim_end_matches([':', ' '])
        .into()
}

/// Text for XML or HTML. Neither can hold most control characters, even as references, so those are spelled out.
fn markup(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in crate::text::printable(text).chars() {
        match character {
            '&' | '<' | '>' | '"' | '\'' => safe += &format!("&#{};", u32::from(character)),
            '\u{fffe}' | '\u{ffff}' => safe.extend(character.escape_default()),
            _ => safe.push(character),
        }
    }
    safe
}
