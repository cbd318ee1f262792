//! JUnit XML: a suite for each interpreter and subject. Only what is unexpected is a failure.

use super::checks::status_word;
use super::grouping::{column, grouped};
use super::score::{Score, lacking};
use super::wording::account;
use crate::output::results::{CaseResult, Results};
use crate::trial::model::Outcome;
use latchrig_base::error::{Context, Result};
use latchrig_base::text::{one_line, printable};
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use std::time::Duration;

pub fn render(results: &Results) -> Result<String> {
    let mut report = Report::new("latchrig");
    report.set_time(time_of(&results.cases));
    for ((python, subject), cases) in grouped(&results.cases, column) {
        let mut suite = TestSuite::new(one_line(&format!("{subject} on {python}")));
        suite.set_time(time_of(cases.iter().copied()));
        suite.add_property(("score", one_line(&Score::of(cases.iter().copied()).to_string()).as_str()));
        suite.add_test_cases(cases.into_iter().map(test_case));
        report.add_test_suite(suite);
    }
    report.to_string().doing("write JUnit XML")
}

fn time_of<'a>(cases: impl IntoIterator<Item = &'a CaseResult>) -> Duration {
    Duration::try_from_secs_f64(cases.into_iter().map(|case| case.seconds).sum()).unwrap_or_default()
}

/// Jenkins splits this at its last dot into a package and a class, so a version must not bring dots of its own.
fn class_name(case: &CaseResult) -> String {
    one_line(&format!("{}.{}", case.subject.replace('.', "_"), case.python.replace('.', "_")))
}

fn test_case(case: &CaseResult) -> TestCase {
    let mut test = TestCase::new(one_line(&case.scenario), status(case));
    test.set_classname(class_name(case)).set_time(time_of([case]));
    let mut lines = Vec::new();
    if case.expected && case.outcome.is_failure() {
        lines.push(format!("failed as expected\n{}", account(case)));
    }
    for check in &case.checks.0 {
        let reason = check.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        lines.push(format!("check {}: {}{reason}", check.name, status_word(check)));
    }
    lines.extend(lacking(&case.lacks).map(|lacks| format!("the subject's format {lacks}")));
    if !lines.is_empty() {
        test.set_system_out(printable(&lines.join("\n")));
    }
    test
}

fn status(case: &CaseResult) -> TestCaseStatus {
    let joined = |parts: [&Option<String>; 2], separator| {
        one_line(&parts.into_iter().flatten().map(String::as_str).collect::<Vec<_>>().join(separator))
    };
    if !case.expected {
        // The surprise of a skip gives its reason already.
        let message = if case.outcome == Outcome::Skip { &None } else { &case.message };
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        status.set_type(case.outcome.to_string()).set_message(joined([&case.surprise, message], ": "));
        status.set_description(printable(&account(case)));
        status
    } else if case.outcome == Outcome::Skip {
        let mut status = TestCaseStatus::skipped();
        status.set_message(joined([&case.message, &case.help], "; "));
        status
    } else {
        TestCaseStatus::success()
    }
}
