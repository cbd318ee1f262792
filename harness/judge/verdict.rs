//! What one check says of one attach.

use crate::model::{Mismatch, Outcome, Rates};
use crate::recording::Doubt;
use crate::stats::Rate;
use crate::values::Share;

#[derive(Clone, Debug)]
pub enum Verdict {
    Pass,
    Fail(Fault),
    /// With the reason.
    NotJudged(String),
    /// A pass or a failure that rests on counts, which the reports show either way.
    Measured {
        rates: Rates,
        fault: Option<Fault>,
    },
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub outcome: Outcome,
    /// For the signature, which takes the ids, addresses and folders out of it.
    pub message: String,
    /// Whether the message has no such particulars, and must stay exactly as it is.
    pub is_verbatim: bool,
    pub place: Option<String>,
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

    pub fn into_fault(self) -> Option<Fault> {
        match self {
            Self::Fail(fault) => Some(fault),
            Self::Measured { fault, .. } => fault,
            Self::Pass | Self::NotJudged(_) => None,
        }
    }
}

/// No fault is a pass.
impl From<Option<Fault>> for Verdict {
    fn from(fault: Option<Fault>) -> Self {
        fault.map_or(Self::Pass, Self::Fail)
    }
}

impl Fault {
    pub fn new(outcome: Outcome, message: impl Into<String>) -> Self {
        Self {
            outcome,
            message: message.into(),
            is_verbatim: false,
            place: None,
            detail: String::new(),
            mismatch: None,
            doubt: None,
        }
    }

    pub fn wrong(message: impl Into<String>) -> Self {
        Self::new(Outcome::Wrong, message)
    }

    pub fn harm(message: impl Into<String>) -> Self {
        Self::new(Outcome::Harm, message)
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

pub fn too_many_false(rate: Rate, ceiling: f64) -> Option<Fault> {
    over_ceiling(Fault::wrong("too many stacks are false"), rate, ceiling)
}

pub fn too_many_errors(rate: Rate, ceiling: f64) -> Option<Fault> {
    over_ceiling(Fault::new(Outcome::Error, "too many reads fail"), rate, ceiling)
}

fn over_ceiling(fault: Fault, rate: Rate, ceiling: f64) -> Option<Fault> {
    rate.exceeds(ceiling).then(|| fault.detail(format!("{rate}, where {} is allowed", Share(ceiling))))
}
