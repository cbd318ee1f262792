//! How long a launch may stay silent, and how long it may take.

use super::{Plan, Settings};
use latchrig_inspect::diagnosis::{HangDetector, MAX_TIMEOUTS};
use std::time::{Duration, Instant};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// A launch that takes this many times as long as any that passed will not pass.
const MAX_SLOWDOWN: u32 = 10;

pub struct Limits {
    pub timeout: Duration,
    /// From its start: the user's, or one that launches which passed have given.
    pub deadline: Option<Duration>,
    /// Whether its code is the user's, and whole. Any other is given no more than [`MAX_TIMEOUTS`].
    is_users_own: bool,
    start: Instant,
}

impl Limits {
    /// For a launch that starts now.
    pub fn new(plan: &Plan, settings: Settings) -> Self {
        let scenario = &plan.case.scenario;
        let timeout = settings.timeout.or(scenario.timeout.map(|period| period.0)).unwrap_or(DEFAULT_TIMEOUT);
        let longest_pass = plan.learned().longest_pass.filter(|_| !scenario.confined);
        let learned_deadline = longest_pass.map(|time| (time * MAX_SLOWDOWN).max(timeout * MAX_TIMEOUTS));
        Self {
            timeout,
            deadline: settings.deadline.or(learned_deadline),
            is_users_own: !scenario.confined && (scenario.is_command() || scenario.origin.file.is_some()),
            start: Instant::now(),
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    /// For a wait on the descendants of `root` that starts now. The user's own code may take as long as it needs while it
    /// `runs_freely`, and not where a subject may be what holds it up.
    pub fn hang_detector(&self, root: u32, runs_freely: bool) -> HangDetector {
        let left = self.deadline.map(|deadline| deadline.saturating_sub(self.elapsed()));
        let is_open_ended = self.is_users_own && runs_freely;
        HangDetector::new(root, self.timeout, left.or((!is_open_ended).then_some(self.timeout * MAX_TIMEOUTS)))
    }
}
