//! How many scenarios a subject met, of those that could tell.

use crate::model::Outcome;
use crate::results::CaseResult;
use std::fmt;

#[derive(Clone, Copy, Default)]
pub struct Score {
    met: usize,
    scored: usize,
}

impl Score {
    pub fn of<'a>(cases: impl IntoIterator<Item = &'a CaseResult>) -> Self {
        let points: Vec<_> = cases.into_iter().filter_map(point).collect();
        Self { met: points.iter().filter(|&&is_met| is_met).count(), scored: points.len() }
    }
}

/// Whether the subject met the case. `None` if the case says nothing about the subject.
fn point(case: &CaseResult) -> Option<bool> {
    match case.outcome {
        Outcome::Skip => None,
        // The target was meant to fail by itself, whatever the subject.
        Outcome::TargetCrash | Outcome::TargetHang | Outcome::Unmet if case.intended => None,
        Outcome::Pass if case.attaches == 0 => None,
        Outcome::Pass => Some(case.expected),
        // A failure that the scenario asks of the subject, such as a refusal, is the right answer.
        _ => Some(case.intended),
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.scored == 0 { f.write_str("-") } else { write!(f, "{}/{}", self.met, self.scored) }
    }
}
