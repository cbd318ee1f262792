//! How a trial is to be run.

use crate::trial::chaos::Chaos;
use latchrig_base::values::{Period, is_default};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// What may differ between two trials of one case.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    pub seed: u64,
    /// Overrides the scenario's.
    pub timeout: Option<Duration>,
    /// How long a launch may take, even if it gets on.
    pub deadline: Option<Duration>,
    /// Overrides the scenario's.
    pub attaches: Option<u32>,
    /// Whether to survey the target at each checkpoint, even if nothing fails.
    pub surveys: bool,
    /// Whether to take the evidence that only a bundle has a use for, such as native stacks.
    pub thorough: bool,
    /// Whether a launch that fails is kept alive.
    pub hold: bool,
    pub chaos: Chaos,
    /// Without the watch for crashes.
    pub unwatched: bool,
    /// Whether a command gets our own standard input.
    pub passes_input: bool,
}

/// What a launch found out about how it ran, and a replay must repeat.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Conditions {
    /// The deadline at which it was ended, whether the user gave it or launches that passed did.
    #[serde(skip_serializing_if = "is_default")]
    pub deadline: Option<Period>,
    /// Whether the watch for crashes was given up.
    #[serde(skip_serializing_if = "is_default")]
    pub unwatched: bool,
    /// Whether it read our standard input.
    #[serde(skip_serializing_if = "is_default")]
    pub read_input: bool,
}
