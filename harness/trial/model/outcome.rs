//! How a trial can end.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Pass,
    Wrong,
    Error,
    Crash,
    Hang,
    Harm,
    TargetCrash,
    TargetHang,
    Unmet,
    Skip,
}

impl Outcome {
    pub fn is_failure(self) -> bool {
        !matches!(self, Self::Pass | Self::Skip)
    }

    /// Whether it is the target that failed, through the subject's fault or its own.
    pub fn is_of_the_target(self) -> bool {
        matches!(self, Self::Harm | Self::TargetCrash | Self::TargetHang)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&latchrig_base::values::word(self))
    }
}

/// What was going on. It leaves out the step's number, which changes as a scenario is minimized.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    /// Before the target's first message.
    Start,
    /// The target was running its steps or its script.
    Run,
    /// The subject was attaching once.
    Attach,
    /// The subject's sampler was attached.
    Sample,
}
