//! One launch of a reproducer's target, and what its two kinds share.

use super::python;
use super::situation::Situation;
use super::target::Target;
use super::tool::Tool;
use crate::bundle::title;
use crate::model::Outcome;
use std::time::Duration;

/// A script cannot tell slow from stuck as the harness does, so it waits this many times as long, and as many seconds at least.
pub const SLACK: u64 = 3;

pub struct Launch<'a> {
    /// The statements of the script's function `launch`.
    pub body: String,
    pub target: Target,
    pub tool: Option<Tool<'a>>,
}

/// The literal that the script prints when the failure shows.
pub fn announcement(situation: Situation) -> String {
    let mut message = situation.failure().signature.message.as_str();
    // An error's own words are printed above it, with the ids and addresses that a signature lacks.
    if situation.failure().outcome() == Outcome::Error || title::has_placeholder(message) {
        message = "the recorded error shows";
    }
    python::string(&format!("FAILURE: {}\n", crate::text::one_line(message)))
}

/// How long to wait for the target: well over what the failing launch took.
pub fn patience(situation: Situation, least: Duration) -> u64 {
    (situation.trial.duration * SLACK as u32).max(least).as_secs() + 1
}
