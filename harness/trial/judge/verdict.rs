//! What one check says of one attach.

use crate::trial::model::{Defect, Fault, Mismatch, Outcome, Rates};
use crate::trial::recording::Doubt;
use latchrig_base::stats::Rate;
use latchrig_base::values::Share;

#[derive(Clone, Debug)]
pub enum Verdict {
    Pass,
    Fail(Objection),
    /// With the reason.
    NotJudged(String),
    /// A pass or a failure that rests on counts, which the reports show either way.
    Measured {
        rates: Rates,
        objection: Option<Objection>,
    },
}

/// A check's finding of a fault, with its particulars.
#[derive(Clone, Debug)]
pub struct Objection {
    pub outcome: Outcome,
    pub fault: Fault,
    pub detail: String,
    pub mismatch: Option<Box<Mismatch>>,
    /// What the trial should rule out first.
    pub doubt: Option<Doubt>,
}

impl Verdict {
    pub fn not_judged(reason: impl Into<String>) -> Self {
        Self::NotJudged(reason.into())
    }

    pub fn rates(&self) -> Rates {
        match self {
            Self::Measured { rates, .. } => *rates,
            Self::Pass | Self::Fail(_) | Self::NotJudged(_) => Rates::default(),
        }
    }

    pub fn into_objection(self) -> Option<Objection> {
        match self {
            Self::Fail(objection) => Some(objection),
            Self::Measured { objection, .. } => objection,
            Self::Pass | Self::NotJudged(_) => None,
        }
    }
}

/// No objection is a pass.
impl From<Option<Objection>> for Verdict {
    fn from(objection: Option<Objection>) -> Self {
        objection.map_or(Self::Pass, Self::Fail)
    }
}

impl Objection {
    pub fn new(outcome: Outcome, fault: impl Into<Fault>) -> Self {
        Self { outcome, fault: fault.into(), detail: String::new(), mismatch: None, doubt: None }
    }

    pub fn wrong(defect: Defect) -> Self {
        Self::new(Outcome::Wrong, defect)
    }

    pub fn harm(fault: impl Into<Fault>) -> Self {
        Self::new(Outcome::Harm, fault)
    }

    #[must_use]
    pub fn detail(self, detail: impl Into<String>) -> Self {
        Self { detail: detail.into(), ..self }
    }

    #[must_use]
    pub fn mismatch(self, mismatch: Mismatch) -> Self {
        Self { mismatch: Some(Box::new(mismatch)), ..self }
    }

    #[must_use]
    pub fn doubt(self, doubt: Doubt) -> Self {
        Self { doubt: Some(doubt), ..self }
    }

    /// Adds one of the failures that a rate counts to the detail.
    #[must_use]
    pub fn for_example(self, message: &str, detail: &str) -> Self {
        let detail = format!("{}\nfor example, {message}\n{detail}", self.detail);
        self.detail(detail.trim_end())
    }
}

pub fn too_many_false(rate: Rate, ceiling: f64) -> Option<Objection> {
    over_ceiling(Objection::wrong(Defect::TooManyFalseStacks), rate, ceiling)
}

pub fn too_many_errors(rate: Rate, ceiling: f64) -> Option<Objection> {
    over_ceiling(Objection::new(Outcome::Error, Defect::TooManyFailedReads), rate, ceiling)
}

fn over_ceiling(objection: Objection, rate: Rate, ceiling: f64) -> Option<Objection> {
    rate.exceeds(ceiling).then(|| objection.detail(format!("{rate}, where {} is allowed", Share(ceiling))))
}
