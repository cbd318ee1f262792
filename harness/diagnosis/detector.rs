//! When silence is a hang. Time that the target spends waiting for a processor does not count against it.

use super::verdict::{self, Diagnosis, Verdict};
use super::{Look, pause};
use crate::os::{Census, time_suspended};
use std::time::{Duration, Instant};

/// A target that shows progress gets this many timeouts in all.
const EXTENSIONS: u32 = 10;
/// However short the timeout, a target that is kept from running gets this long to have its turn.
const FOR_THE_STARVED: Duration = Duration::from_secs(60);
/// Between two looks, when there was no earlier one to compare with.
const SHORT_WINDOW: Duration = Duration::from_millis(300);

pub struct HangDetector {
    root: u32,
    timeout: Duration,
    /// Whether a target that only wakes and sleeps again is given more time.
    trusts_waking: bool,
    start: Instant,
    due: Instant,
    /// How long the harness had been suspended when that was last allowed for.
    suspended: Duration,
    /// Taken halfway through the silence.
    first: Option<Look>,
}

impl HangDetector {
    /// Over the descendants of `root`.
    pub fn new(root: u32, timeout: Duration) -> Self {
        let start = Instant::now();
        Self {
            root,
            timeout,
            trusts_waking: false,
            start,
            due: start + timeout / 2,
            suspended: time_suspended(),
            first: None,
        }
    }

    /// For a program that nobody told to report: a loop that sleeps may be all that it is meant to do.
    #[must_use]
    pub fn trusting(self) -> Self {
        Self { trusts_waking: true, ..self }
    }

    pub fn limit(&self) -> Duration {
        self.timeout * EXTENSIONS
    }

    /// Whether the target has had all its extensions. Its longest wait for a processor is not counted.
    pub fn is_over(&self) -> bool {
        let queued = || Census::take(self.root).threads().map(|(_, thread)| thread.queued).max().unwrap_or_default();
        let excess = self.elapsed().checked_sub(self.limit());
        excess.is_some_and(|excess| excess > FOR_THE_STARVED.max(self.limit()) || excess > queued())
    }

    /// When `check` next has something to do.
    pub fn due(&self) -> Instant {
        self.due
    }

    /// While this holds, an attach would be taken for the target's own doing.
    pub fn is_examining(&self) -> bool {
        self.first.is_some()
    }

    /// The target has shown a sign of life.
    pub fn reset(&mut self) {
        (self.first, self.due) = (None, Instant::now() + self.timeout / 2);
    }

    /// The time since the start, less any for which the harness was suspended.
    fn elapsed(&self) -> Duration {
        self.start.elapsed().saturating_sub(time_suspended() - self.suspended)
    }

    /// Starts the silence anew if the harness was suspended, since the target may have been waiting for us.
    fn allow_for_suspension(&mut self) -> bool {
        let gap = time_suspended() - self.suspended;
        if gap.is_zero() {
            return false;
        }
        self.suspended += gap;
        self.start += gap;
        self.reset();
        true
    }

    /// A diagnosis means that the target has had its time.
    pub fn check(&mut self) -> Option<Diagnosis> {
        if Instant::now() < self.due || self.allow_for_suspension() {
            return None;
        }
        let diagnosis = self.examine()?;
        (!self.allow_for_suspension()).then_some(diagnosis)
    }

    fn examine(&mut self) -> Option<Diagnosis> {
        let (now, window) = (Look::at(self.root), self.timeout / 2);
        let Some(first) = self.first.take() else {
            (self.first, self.due) = (Some(now), Instant::now() + window);
            return None;
        };
        let is_starved = time_given(&first.census, &now.census) < window.mul_f64(0.75);
        if is_starved && self.elapsed() < self.limit().max(FOR_THE_STARVED) {
            (self.first, self.due) = (Some(first), Instant::now() + window / 2);
            return None;
        }
        let diagnosis = verdict::diagnose(first, now);
        let is_alive = diagnosis.verdict == Verdict::Progressing || (self.trusts_waking && diagnosis.woke());
        if is_alive && !self.is_over() {
            self.reset();
            return None;
        }
        Some(diagnosis)
    }

    /// For a target whose time is already up.
    pub fn examine_now(root: u32) -> Diagnosis {
        let first = Look::at(root);
        pause(SHORT_WINDOW);
        verdict::diagnose(first, Look::at(root))
    }
}

/// How much of the time between two censuses the tree was free to use.
pub(super) fn time_given(before: &Census, after: &Census) -> Duration {
    let (mut longest_queue, mut computed) = (Duration::ZERO, Duration::ZERO);
    for change in verdict::changes(before, after) {
        longest_queue = longest_queue.max(change.queued);
        computed += change.computed;
        // The kernel adds to a thread's time in the queue only once its turn has come.
        if change.is_starved() {
            return Duration::ZERO;
        }
    }
    (after.taken - before.taken).saturating_sub(longest_queue).max(computed)
}
