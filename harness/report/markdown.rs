//! A summary in Markdown: the scoreboard of subjects against families, and each surprise.

use super::{account, column, grouped, tally, title};
use crate::outcome::Outcome;
use crate::results::{CaseResult, Results};
use crate::text::{code_span, count, fenced};

/// GitHub drops a summary of more than 1 MiB.
const MAX_SURPRISES: usize = 50;

fn row(cells: impl IntoIterator<Item = String>) -> String {
    cells.into_iter().map(|cell| format!("| {} ", cell.replace('|', "\\|"))).collect::<String>() + "|\n"
}

/// A failure that the scenario itself asks for, such as a refusal, is the right answer.
fn score<'a>(cases: impl Iterator<Item = &'a &'a CaseResult>, is_right: &dyn Fn(&CaseResult) -> bool) -> String {
    let tried: Vec<_> = cases.filter(|case| case.outcome != Outcome::Skip).collect();
    let right = tried.iter().filter(|case| is_right(case)).count();
    if tried.is_empty() { "-".into() } else { format!("{right}/{}", tried.len()) }
}

fn scoreboard(results: &Results) -> String {
    let families: Vec<_> = grouped(&results.cases, |case| &case.family).into_iter().map(|(family, _)| family).collect();
    let heading = ["subject", "target", "all"]
        .map(String::from)
        .into_iter()
        .chain(families.iter().map(|family| code_span(family)));
    let mut text = row(heading) + &row(std::iter::repeat_n("---".to_owned(), families.len() + 3));
    let is_right = |case: &CaseResult| if case.outcome == Outcome::Pass { case.expected } else { case.intended };
    for ((python, subject), cases) in grouped(results.tried(), column) {
        let version = cases[0].subject_version.as_ref().filter(|_| !subject.contains('@'));
        let name = code_span(&version.map_or(subject.into(), |version| format!("{subject} {version}")));
        let by_family =
            families.iter().map(|&family| score(cases.iter().filter(|case| case.family == *family), &is_right));
        text += &row([name, code_span(python), score(cases.iter(), &is_right)].into_iter().chain(by_family));
    }
    text
}

pub fn render(results: &Results) -> String {
    let mut text = format!(
        "## latchrig\n\n{}. A cell counts the scenarios met, of those tried.\n\n{}",
        tally(results),
        scoreboard(results)
    );
    let surprises: Vec<_> = results.cases.iter().filter(|case| !case.expected).collect();
    for case in surprises.iter().take(MAX_SURPRISES) {
        let body = format!("{}\n{}", case.surprise.as_deref().unwrap_or_default(), account(case));
        text += &format!("\n### {}\n\n{}", code_span(&title(case)), fenced("text", &body));
    }
    if let Some(rest) = surprises.len().checked_sub(MAX_SURPRISES).filter(|&rest| rest > 0) {
        text += &format!("\nThe results hold {} not shown here.\n", count(rest as u64, "more unexpected case"));
    }
    text
}
