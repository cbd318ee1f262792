//! What each sampler achieved in the scenarios that measure their profile, and what that cost the target.

use crate::output::results::{CaseResult, Results};
use crate::trial::model::ProfileFigures;
use latchrig_base::text::table;

const HEADINGS: [&str; 7] = ["profile of", "python", "subject", "samples/s", "distance", "noise", "slowdown"];

/// A row for each such case. Empty if there is none.
pub fn table_of(results: &Results) -> String {
    let rows: Vec<_> = results.cases.iter().filter_map(|case| Some(row(case, case.profile?))).collect();
    if rows.is_empty() {
        return String::new();
    }
    table(&[vec![HEADINGS.map(String::from).to_vec()], rows].concat())
}

fn row(case: &CaseResult, figures: ProfileFigures) -> Vec<String> {
    // A whole number, so that a slowdown just below zero is not shown as -0%.
    let percent = |share: Option<f64>| share.map_or("-".into(), |share| format!("{}%", (share * 100.0).round() as i64));
    vec![
        case.scenario.clone(),
        case.python.clone(),
        case.subject.clone(),
        format!("{:.0} of {}", figures.rate, figures.rate_asked),
        percent(figures.distance),
        percent(figures.noise),
        percent(figures.slowdown),
    ]
}
