//! When silence is a hang. Time that the target spends waiting for a processor does not count against it.

use super::changes::time_given;
use super::look::{Look, Tree};
use super::{Diagnosis, Verdict, pause};
use crate::os::{Census, Death, interrupt, time_suspended};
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
    deaths: Vec<Death>,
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
            deaths: Vec::new(),
        }
    }

    /// For a program that nobody told to report: a loop that sleeps may be all that it is meant to do.
    #[must_use]
    pub fn trusting(self) -> Self {
        Self { trusts_waking: true, ..self }
    }

    /// The processes of the tree that signals have killed. One of them may have taken with it what others wait for.
    pub fn note_deaths(&mut self, deaths: &[Death]) {
        deaths.clone_into(&mut self.deaths);
    }

    fn limit(&self) -> Duration {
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

    /// The time so far does not count.
    pub fn restart(&mut self) {
        self.start = Instant::now();
        self.suspended = time_suspended();
        self.reset();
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
        let (tree, window) = (Tree::Below(self.root), self.timeout / 2);
        let Some(first) = self.first.take() else {
            self.first = Some(Look::first(tree));
            self.due = Instant::now() + window;
            return None;
        };
        if is_starved(&first, tree, window) && self.elapsed() < self.limit().max(FOR_THE_STARVED) {
            self.first = Some(first);
            self.due = Instant::now() + window / 2;
            return None;
        }
        let diagnosis = Diagnosis::of(first, Look::second(tree), &self.deaths);
        let is_polling = diagnosis.verdict == Verdict::Waiting && diagnosis.has_woken;
        if (diagnosis.may_finish || (self.trusts_waking && is_polling)) && !self.is_over() {
            self.reset();
            return None;
        }
        Some(diagnosis)
    }

    /// For a target whose time is already up.
    pub fn examine_now(root: u32) -> Diagnosis {
        examine_for(Tree::Below(root), SHORT_WINDOW, &[])
    }

    /// For a target that has printed until the limit. Its output may be only a heartbeat beside a deadlock.
    pub fn examine_at_the_limit(&self) -> Diagnosis {
        let mut diagnosis = examine_for(Tree::Below(self.root), SHORT_WINDOW, &self.deaths);
        if diagnosis.verdict != Verdict::Deadlocked {
            let limit = humantime::format_duration(self.limit());
            diagnosis.overrule(
                Verdict::Progressing,
                vec![format!("it was given {limit}; if it needs longer, raise the timeout")],
            );
        }
        diagnosis
    }

    /// For a process that we did not start, and its descendants.
    pub fn examine_process(pid: u32, window: Duration) -> Diagnosis {
        examine_for(Tree::From(pid), window, &[])
    }
}

/// It waits on while the tree is kept from running, up to a limit.
fn examine_for(tree: Tree, window: Duration, deaths: &[Death]) -> Diagnosis {
    let first = Look::first(tree);
    pause(window);
    while is_starved(&first, tree, window)
        && first.census.taken.elapsed() < window * EXTENSIONS
        && !interrupt::requested()
    {
        pause(window / 2);
    }
    Diagnosis::of(first, Look::second(tree), deaths)
}

/// Whether the tree has been free to run for much less than `window` since the first look.
fn is_starved(first: &Look, tree: Tree, window: Duration) -> bool {
    time_given(&first.census, &Census::of(&tree.pids())) < window.mul_f64(0.75)
}
