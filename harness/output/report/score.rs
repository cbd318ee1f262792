//! How many scenarios a subject met, of those that could tell.

use crate::output::results::CaseResult;
use crate::trial::model::Outcome;
use crate::trial::subject::NOBODY;
use std::collections::BTreeSet;
use std::fmt;

#[derive(Clone, Default)]
pub struct Score {
    met: usize,
    scored: usize,
    /// The fields that the subject's format has no place for. It was not judged on them.
    lacks: BTreeSet<String>,
}

impl Score {
    pub fn of<'a>(cases: impl IntoIterator<Item = &'a CaseResult>) -> Self {
        let mut score = Self::default();
        for case in cases {
            let Some(is_met) = point(case) else { continue };
            score.scored += 1;
            score.met += usize::from(is_met);
            score.lacks.extend(case.lacks.iter().cloned());
        }
        score
    }

    pub fn is_empty(&self) -> bool {
        self.scored == 0
    }

    /// Such as `9/12`, or a dash if nothing was scored.
    pub fn fraction(&self) -> String {
        if self.is_empty() { "-".into() } else { format!("{}/{}", self.met, self.scored) }
    }
}

/// Such as `lacks file, line`.
pub fn lacking(fields: &BTreeSet<String>) -> Option<String> {
    (!fields.is_empty()).then(|| format!("lacks {}", Vec::from_iter(fields.iter().map(String::as_str)).join(", ")))
}

/// Whether the subject met the case. `None` if the case says nothing about the subject.
pub fn point(case: &CaseResult) -> Option<bool> {
    match case.outcome {
        Outcome::Skip => None,
        _ if case.subject == NOBODY || case.limit().is_some() => None,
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
        match lacking(&self.lacks) {
            Some(lacks) => write!(f, "{} ({lacks})", self.fraction()),
            None => f.write_str(&self.fraction()),
        }
    }
}
