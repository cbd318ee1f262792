//! Results as text: a grid, then each surprise with the next command to type, then what was skipped and why.

use crate::outcome::Outcome;
use crate::results::{CaseResult, Results};
use crate::stats::Rate;
use crate::text::{count, excerpt, one_line, shell_line, table};
use std::fmt::Write;

/// With more columns than this, they are numbered and named in a legend.
const NAMED_COLUMNS: usize = 4;

/// Equal items together, in the order in which each first appears.
pub fn grouped<'a, K: PartialEq>(
    cases: impl Iterator<Item = &'a CaseResult>,
    key: impl Fn(&'a CaseResult) -> K,
) -> Vec<(K, Vec<&'a CaseResult>)> {
    let mut groups: Vec<(K, Vec<_>)> = Vec::new();
    for case in cases {
        let key = key(case);
        match groups.iter_mut().find(|(known, _)| *known == key) {
            Some((_, members)) => members.push(case),
            None => groups.push((key, vec![case])),
        }
    }
    groups
}

pub fn render(results: &Results) -> String {
    let surprises = results.cases.iter().filter(|case| !case.expected).map(surprise);
    let sections =
        [grid(results), rates(results)].into_iter().chain([skips(results)]).chain(surprises).chain([summary(results)]);
    sections.filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

/// What is unexpected is in capitals, and a known failure in brackets.
fn cell(case: &CaseResult) -> String {
    match case.outcome {
        outcome if !case.expected => outcome.to_string().to_uppercase(),
        Outcome::Skip => "-".into(),
        Outcome::Pass => "pass".into(),
        outcome => format!("({outcome})"),
    }
}

fn grid(results: &Results) -> String {
    let columns: Vec<_> =
        grouped(results.cases.iter(), |case| (&case.python, &case.subject)).into_iter().map(|(key, _)| key).collect();
    let (mut rows, mut legend) = (Vec::new(), String::new());
    let heading = |cells: Vec<String>| [vec![String::new()], cells].concat();
    if columns.len() <= NAMED_COLUMNS {
        rows.push(heading(columns.iter().map(|column| column.0.clone()).collect()));
        rows.push(heading(columns.iter().map(|column| column.1.clone()).collect()));
    } else {
        rows.push(heading((1..=columns.len()).map(|number| number.to_string()).collect()));
        let entry = |(index, (python, subject)): (usize, &(&String, &String))| {
            vec![(index + 1).to_string(), (*python).clone(), (*subject).clone()]
        };
        legend = table(&columns.iter().enumerate().map(entry).collect::<Vec<_>>()) + "\n";
    }
    for (scenario, cases) in grouped(results.cases.iter(), |case| &case.scenario) {
        let at = |column: &(&String, &String)| {
            cases.iter().find(|case| (&case.python, &case.subject) == *column).map_or(String::new(), |case| cell(case))
        };
        rows.push(std::iter::once(scenario.clone()).chain(columns.iter().map(at)).collect());
    }
    legend + &table(&rows)
}

fn title(case: &CaseResult) -> String {
    one_line(&format!("{} {} {}", case.scenario, case.python, case.subject))
}

fn rates(results: &Results) -> String {
    let mut text = String::new();
    for case in results.tried().filter(|case| case.racy) {
        let _ = writeln!(
            text,
            "{}\n  false stacks: {}\n  failed reads: {}",
            title(case),
            case.rates.wrong,
            case.rates.error
        );
    }
    text
}

fn surprise(case: &CaseResult) -> String {
    let mut text = format!("{}: {}\n", title(case), one_line(case.surprise.as_deref().unwrap_or_default()));
    for finding in &case.failures {
        let times = if case.launches > 1 {
            format!(" [{} of {}]", finding.count, count(case.launches, "launch"))
        } else {
            String::new()
        };
        let _ = writeln!(text, "  {}{times}", one_line(&finding.failure.signature.to_string()));
        excerpt(&finding.failure.detail, 12).lines().for_each(|line| _ = writeln!(text, "    {line}"));
        if let Some(bundle) = &finding.bundle {
            let _ = writeln!(
                text,
                "  report: {}\n  again:  latchrig replay {}",
                bundle.join("README.md").display(),
                shell_line([bundle])
            );
        }
    }
    if case.failures.iter().all(|finding| finding.bundle.is_none()) {
        let _ = writeln!(text, "  again:  latchrig run {}", shell_line(&case.arguments));
    }
    text
}

fn skips(results: &Results) -> String {
    const NAMED: usize = 3;
    let mut text = String::new();
    for (reason, cases) in
        grouped(results.cases.iter().filter(|case| case.outcome == Outcome::Skip), |case| &case.message)
    {
        let scenarios = grouped(cases.iter().copied(), |case| case.scenario.as_str());
        let names: Vec<_> = scenarios.iter().take(NAMED).map(|(name, _)| *name).collect();
        let more = if scenarios.len() > NAMED { ", ..." } else { "" };
        let reason = reason.as_deref().unwrap_or_default();
        let _ =
            writeln!(text, "{}", one_line(&format!("skipped {} ({}{more}): {reason}", cases.len(), names.join(", "))));
        cases[0].help.iter().for_each(|help| _ = writeln!(text, "  help: {}", one_line(help)));
    }
    text
}

fn summary(results: &Results) -> String {
    let number = |holds: fn(&CaseResult) -> bool| results.cases.iter().filter(|case| holds(case)).count();
    let parts = [
        (number(|case| case.expected && case.outcome == Outcome::Pass), "passed"),
        (number(|case| case.expected && case.outcome.is_failure()), "failed as expected"),
        (number(|case| !case.expected), "unexpected"),
        (number(|case| case.outcome == Outcome::Skip), "skipped"),
    ];
    let parts: Vec<_> =
        parts.iter().filter(|(number, _)| *number > 0).map(|(number, what)| format!("{number} {what}")).collect();
    let ending = if results.interrupted { ", interrupted" } else { "" };
    format!(
        "{}: {} ({:.1} s, seed {}{ending})\n",
        count(results.cases.len() as u64, "case"),
        parts.join(", "),
        results.seconds,
        results.seed
    )
}

/// For `stress`. Attaches to one process are not independent, so the interval is over launches.
pub fn launch_summary(results: &Results, stopped_at_failure: bool) -> String {
    let (mut failed, mut attaches) = (Rate::default(), 0);
    for case in results.tried() {
        failed.add(case.failed);
        attaches += case.attaches;
    }
    let (failures, launches) = (count(failed.count, "failure"), count(failed.of, "launch"));
    let bias = if stopped_at_failure {
        "Stopping at the first failure overstates the rate: measure it without --until-fail.\n"
    } else {
        ""
    };
    format!("{failures} in {launches} ({}), {}\n{bias}", failed.interval_text(), count(attaches, "attach"))
}
