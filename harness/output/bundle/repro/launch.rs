//! One launch of a reproducer's target, and what its kinds share.

use super::situation::Situation;
use super::target::Target;
use super::tool::Tool;
use std::time::Duration;

/// A script cannot tell slow from stuck as the harness does, so it waits this many times as long, and as many seconds at least.
pub const SLACK: u64 = 3;

pub struct LaunchCode<'a> {
    /// The statements of one launch.
    pub body: String,
    pub target: Target,
    pub tool: Option<Tool<'a>>,
    /// Why it asserts nothing, if so.
    pub why_not_judged: Option<&'static str>,
}

/// How many seconds to wait for the target: well over what the failing launch took.
pub fn timeout(situation: Situation, least: Duration) -> u64 {
    (situation.trial.duration * SLACK as u32).max(least).as_secs() + 1
}
