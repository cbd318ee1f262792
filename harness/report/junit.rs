//! JUnit XML: a suite for each interpreter and subject. Only what is unexpected is a failure.

use super::{account, column, grouped, markup};
use crate::outcome::Outcome;
use crate::results::{CaseResult, Results};
use crate::text::one_line;

fn attribute(text: &str) -> String {
    markup(&one_line(text))
}

fn totals(cases: &[&CaseResult]) -> String {
    let failures = cases.iter().filter(|case| !case.expected).count();
    let skipped = cases.iter().filter(|case| case.outcome == Outcome::Skip).count();
    let time: f64 = cases.iter().map(|case| case.seconds).sum();
    format!(r#"tests="{}" failures="{failures}" errors="0" skipped="{skipped}" time="{time:.3}""#, cases.len())
}

pub fn render(results: &Results) -> String {
    let suite = |((python, subject), cases): (_, Vec<&CaseResult>)| {
        let name = attribute(&format!("{subject} on {python}"));
        let body: String = cases.iter().map(|case| test_case(case, &name)).collect();
        format!("  <testsuite name=\"{name}\" {}>\n{body}  </testsuite>\n", totals(&cases))
    };
    let suites: String = grouped(&results.cases, column).into_iter().map(suite).collect();
    let totals = totals(&Vec::from_iter(&results.cases));
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"latchrig\" {totals}>\n{suites}</testsuites>\n"
    )
}

fn test_case(case: &CaseResult, suite: &str) -> String {
    let message = case.message.as_deref().unwrap_or_default();
    let inside = match (&case.surprise, case.outcome) {
        (Some(surprise), outcome) => {
            let message = attribute(format!("{surprise}: {message}").trim_end_matches([':', ' ']));
            format!("<failure type=\"{outcome}\" message=\"{message}\">{}</failure>", markup(&account(case)))
        }
        (None, Outcome::Skip) => {
            let help = case.help.as_ref().map(|help| format!("; {help}")).unwrap_or_default();
            format!("<skipped message=\"{}\"/>", attribute(&format!("{message}{help}")))
        }
        (None, Outcome::Pass) => String::new(),
        (None, _) => format!("<system-out>failed as expected\n{}</system-out>", markup(&account(case))),
    };
    let name = attribute(&case.scenario);
    format!("    <testcase name=\"{name}\" classname=\"{suite}\" time=\"{:.3}\">{inside}</testcase>\n", case.seconds)
}
