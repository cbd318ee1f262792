//! What changed between two runs.

use super::title;
use crate::outcome::Outcome;
use crate::results::{CaseResult, Results};
use crate::stats::Rate;
use crate::text::{fenced, one_line};
use serde::Serialize;

#[derive(Serialize)]
pub struct Change {
    scenario: String,
    python: String,
    subject: String,
    before: String,
    after: String,
    #[serde(skip)]
    title: String,
}

#[derive(Default, Serialize)]
pub struct Comparison {
    new_failures: Vec<Change>,
    changed_signatures: Vec<Change>,
    higher_rates: Vec<Change>,
    lower_rates: Vec<Change>,
    fixes: Vec<Change>,
    no_longer_tried: Vec<Change>,
}

/// The same case in another run. Its subject or its interpreter may have been upgraded since: that is why one compares.
fn counterpart<'a>(case: &CaseResult, run: &'a Results) -> Option<&'a CaseResult> {
    let kin =
        || run.tried().filter(|other| (&other.scenario, &other.subject_name) == (&case.scenario, &case.subject_name));
    let kind = |one: &CaseResult| (one.interpreter.version.series(), one.interpreter.kind());
    let likeness = |other: &&CaseResult| (other.python == case.python, other.subject == case.subject);
    kin().filter(|other| kind(other) == kind(case)).max_by_key(likeness)
}

fn state(case: Option<&CaseResult>) -> String {
    case.map_or("not tried".into(), |case| match &case.message {
        Some(message) => format!("{}: {message}", case.outcome),
        None => case.outcome.to_string(),
    })
}

fn change(case: &CaseResult, before: String, after: String) -> Change {
    Change {
        scenario: case.scenario.clone(),
        python: case.python.clone(),
        subject: case.subject.clone(),
        before,
        after,
        title: title(case),
    }
}

impl Comparison {
    pub fn of(before: &Results, after: &Results) -> Self {
        let mut found = Self::default();
        for case in after.tried() {
            let old = counterpart(case, before);
            let list = match (old.map(|old| old.outcome.is_failure()), case.outcome.is_failure()) {
                (None, true) if case.expected => None,
                (None | Some(false), true) => Some(&mut found.new_failures),
                (Some(true), false) => Some(&mut found.fixes),
                (Some(true), true) if state(old) != state(Some(case)) => Some(&mut found.changed_signatures),
                _ => None,
            };
            match (list, old) {
                (Some(list), _) => list.push(change(case, state(old), state(Some(case)))),
                (None, Some(old)) => found.compare_rates(old, case),
                (None, None) => {}
            }
        }
        let dropped = before.tried().filter(|case| counterpart(case, after).is_none());
        found.no_longer_tried =
            dropped.map(|case| change(case, state(Some(case)), Outcome::Skip.to_string())).collect();
        found
    }

    /// A rate has changed only if the two intervals do not meet.
    fn compare_rates(&mut self, old: &CaseResult, new: &CaseResult) {
        let rates = |case: &CaseResult| {
            [("failed launches", case.failed), ("false stacks", case.rates.wrong), ("failed reads", case.rates.error)]
        };
        for ((what, before), (_, after)) in rates(old).into_iter().zip(rates(new)) {
            let is_above = |one: Rate, other: Rate| one.interval().0 > other.interval().1;
            let list = if is_above(after, before) {
                Some(&mut self.higher_rates)
            } else {
                is_above(before, after).then_some(&mut self.lower_rates)
            };
            list.into_iter()
                .for_each(|list| list.push(change(new, format!("{what}: {before}"), format!("{what}: {after}"))));
        }
    }

    pub fn has_regression(&self) -> bool {
        !(self.new_failures.is_empty() && self.changed_signatures.is_empty() && self.higher_rates.is_empty())
    }

    pub fn text(&self) -> String {
        let sections = [
            ("New failures", &self.new_failures),
            ("Changed signatures", &self.changed_signatures),
            ("Higher rates", &self.higher_rates),
            ("Lower rates", &self.lower_rates),
            ("Fixes", &self.fixes),
            ("No longer tried", &self.no_longer_tried),
        ];
        let entry = |one: &Change| {
            format!("  {}\n    was: {}\n    now: {}\n", one.title, one_line(&one.before), one_line(&one.after))
        };
        let filled = sections.into_iter().filter(|(_, changes)| !changes.is_empty());
        let text: String = filled
            .map(|(name, changes)| format!("{name}:\n{}", changes.iter().map(entry).collect::<String>()))
            .collect();
        if text.is_empty() { "Nothing has changed since the baseline.\n".into() } else { text }
    }

    pub fn markdown(&self) -> String {
        format!("\n### Since the baseline\n\n{}", fenced("text", &crate::text::excerpt(&self.text(), 1000)))
    }
}
