//! Results as text: a grid, what was skipped and why, then each surprise with the next command to type.

use super::{Column, account, cell, column, columns, grouped, tally, title};
use crate::outcome::Outcome;
use crate::results::{CaseResult, Results};
use crate::stats::Rate;
use crate::text::{count, one_line, table};
use std::fmt::Write;

/// With more columns than this, they are numbered and named in a legend.
const NAMED_COLUMNS: usize = 4;
/// With more scenarios than this, those of a family that did not fail share one row.
const FULL_ROWS: usize = 25;

pub fn render(results: &Results) -> String {
    let surprises = results.cases.iter().filter(|case| !case.expected).map(surprise);
    let summary = format!("{} ({:.1} s, seed {})\n", tally(results), results.seconds, results.seed);
    let sections = [grid(results), rates(results), skips(results)].into_iter().chain(surprises).chain([summary]);
    sections.filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

fn grid(results: &Results) -> String {
    let (columns, mut rows, mut legend) = (columns(results), Vec::new(), String::new());
    let row = |name: String, cell: &dyn Fn(usize, Column) -> String| {
        std::iter::once(name)
            .chain(columns.iter().enumerate().map(|(index, &column)| cell(index + 1, column)))
            .collect()
    };
    if columns.len() <= NAMED_COLUMNS {
        rows.extend([
            row(String::new(), &|_, column| column.0.into()),
            row(String::new(), &|_, column| column.1.into()),
        ]);
    } else {
        rows.push(row(String::new(), &|number, _| number.to_string()));
        let entry = |(index, &(python, subject)): (usize, &Column)| {
            vec![(index + 1).to_string(), python.into(), subject.into()]
        };
        legend = table(&columns.iter().enumerate().map(entry).collect::<Vec<_>>()) + "\n";
    }
    let is_long = grouped(&results.cases, |case| &case.scenario).len() > FULL_ROWS;
    for (family, cases) in grouped(&results.cases, |case| &case.family) {
        let is_quiet = |case: &&CaseResult| case.expected && !case.outcome.is_failure();
        let scenarios = grouped(cases, |case| &case.scenario).into_iter();
        let (quiet, shown): (Vec<_>, Vec<_>) = scenarios.partition(|(_, cases)| is_long && cases.iter().all(is_quiet));
        if !quiet.is_empty() {
            let passes = |wanted: Column| {
                quiet
                    .iter()
                    .flat_map(|(_, cases)| cases)
                    .filter(|case| column(case) == wanted && case.outcome == Outcome::Pass)
                    .count()
            };
            rows.push(row(format!("{family}/"), &|_, wanted| {
                Some(passes(wanted)).filter(|&passes| passes > 0).map_or("-".into(), |passes| format!("{passes} pass"))
            }));
        }
        for (scenario, cases) in shown {
            let at = |_, wanted: Column| {
                cases.iter().find(|case| column(case) == wanted).map(|case| cell(case)).unwrap_or_default()
            };
            rows.push(row(if is_long { format!("  {scenario}") } else { scenario.clone() }, &at));
        }
    }
    legend + &table(&rows)
}

/// A racy scenario that passed may still have something to show.
fn rates(results: &Results) -> String {
    let mut text = String::new();
    let few = results.cases.len() <= FULL_ROWS;
    for case in results.tried().filter(|case| case.racy && (few || case.rates.wrong.count + case.rates.error.count > 0))
    {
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
    let lines: String = account(case).lines().map(|line| format!("  {line}\n")).collect();
    format!("{}: {}\n{lines}", title(case), one_line(case.surprise.as_deref().unwrap_or_default()))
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
