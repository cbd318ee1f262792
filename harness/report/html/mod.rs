//! One page that needs no network: the grid, and behind each cell what was seen.

mod address_space;
mod stacks;

use super::{account, cell, column, columns, command, grouped, markup, tally, title};
use crate::outcome::Outcome;
use crate::results::{CaseResult, Results};
use crate::text::excerpt;
use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;

const MAX_EVIDENCE: u64 = 64 << 20;
const DIFF_LINES: usize = 200;

pub fn render(results: &Results) -> String {
    let details: String = results.cases.iter().enumerate().map(|(number, case)| detail(number, case)).collect();
    let choices = |name: &str, value: fn(&CaseResult) -> &String| {
        let values: BTreeSet<_> = results.cases.iter().map(value).collect();
        let options: String =
            values.into_iter().map(|value| format!("<option value=\"{0}\">{0}</option>", markup(value))).collect();
        format!(
            "<label>{name} <select id=\"{}\"><option value=\"\">all</option>{options}</select></label>",
            name.to_lowercase()
        )
    };
    let filters = [
        choices("Family", |case| &case.family),
        choices("Subject", |case| &case.subject),
        choices("Interpreter", |case| &case.python),
    ];
    format!(
        include_str!("page.html"),
        style = include_str!("page.css"),
        script = include_str!("page.js"),
        tally = tally(results),
        version = markup(&results.latchrig),
        seed = results.seed,
        filters = filters.join("\n"),
        grid = grid(results),
        details = details,
    )
}

fn status(case: &CaseResult) -> &'static str {
    match case.outcome {
        _ if !case.expected => "unexpected",
        Outcome::Pass => "pass",
        Outcome::Skip => "skip",
        _ => "known",
    }
}

fn grid(results: &Results) -> String {
    let columns = columns(results);
    let of = |(python, subject): (&str, &str)| {
        format!("data-interpreter=\"{}\" data-subject=\"{}\"", markup(python), markup(subject))
    };
    let heading = |&column: &(&str, &str)| {
        format!("<th scope=\"col\" {}>{}<small>{}</small></th>", of(column), markup(column.1), markup(column.0))
    };
    let mut html = format!(
        "<thead><tr><th scope=\"col\">scenario</th>{}</tr></thead>\n<tbody>\n",
        columns.iter().map(heading).collect::<String>()
    );
    for (scenario, cases) in grouped(&results.cases, |case| &case.scenario) {
        let (name, family) = (markup(scenario), markup(&cases[0].family));
        html += &format!(
            "<tr data-family=\"{family}\" data-name=\"{name}\"><th scope=\"row\"><small>{family}/</small>{name}</th>"
        );
        for &wanted in &columns {
            let case = cases.iter().find(|case| column(case) == wanted);
            let number = case.and_then(|&case| results.cases.iter().position(|other| std::ptr::eq(other, case)));
            html += &match case.zip(number) {
                Some((case, number)) => format!(
                    "<td class=\"{}\" {}><a href=\"#case-{number}\">{}</a></td>",
                    status(case),
                    of(wanted),
                    cell(case)
                ),
                None => format!("<td {}></td>", of(wanted)),
            };
        }
        html += "</tr>\n";
    }
    html + "</tbody>"
}

fn detail(number: usize, case: &CaseResult) -> String {
    let verdict = match (&case.surprise, case.outcome) {
        (Some(surprise), outcome) => format!("{outcome}: {surprise}"),
        (None, outcome) if outcome.is_failure() => {
            format!("{outcome}, as expected {}", case.link.as_deref().unwrap_or_default())
        }
        (None, outcome) => outcome.to_string(),
    };
    let mut lines = match case.outcome {
        Outcome::Skip => case.message.iter().chain(&case.help).cloned().collect(),
        Outcome::Pass => vec![command(case)],
        _ => vec![account(case)],
    };
    lines.extend(case.racy.then(|| format!("false stacks: {}\nfailed reads: {}", case.rates.wrong, case.rates.error)));
    let evidence = case.bundle.as_deref().map(evidence).unwrap_or_default();
    format!(
        "<section id=\"case-{number}\" tabindex=\"-1\"><a class=\"close\" href=\"#-\">Close</a><h2>{}</h2><p class=\"{}\">{}</p><pre>{}</pre>{evidence}</section>\n",
        markup(&title(case)),
        status(case),
        markup(&verdict),
        markup(&lines.join("\n")),
    )
}

/// Results may come from anywhere, so only a regular file is read, and not through a link.
fn read(bundle: &Path, name: &str) -> Option<String> {
    let (path, mut bytes) = (bundle.join(name), Vec::new());
    path.symlink_metadata().ok().filter(|found| found.is_file())?;
    std::fs::File::open(path).ok()?.take(MAX_EVIDENCE).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn evidence(bundle: &Path) -> String {
    if !bundle.join("bundle.json").is_file() {
        return "<p>Its bundle was not at hand when this page was made.</p>".into();
    }
    let diff = |name: &str| {
        let line = |line: &str| {
            let tag = [('+', "ins"), ('-', "del")]
                .into_iter()
                .find(|(sign, _)| line.starts_with(*sign))
                .map_or("span", |(_, tag)| tag);
            format!("<{tag}>{}</{tag}>", markup(line))
        };
        Some(format!(
            "<h3>{name}</h3><pre class=\"diff\">{}</pre>",
            excerpt(&read(bundle, name)?, DIFF_LINES).lines().map(line).collect::<String>()
        ))
    };
    let stacks = read(bundle, "truth.json")
        .zip(read(bundle, "reported.json"))
        .and_then(|(truth, reported)| stacks::render(&truth, &reported));
    let parts =
        [stacks, address_space::render(&bundle.join("target.snapshot")), diff("maps.diff"), diff("offsets.diff")];
    parts.into_iter().flatten().collect()
}
