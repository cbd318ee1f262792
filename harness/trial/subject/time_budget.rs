//! How long a subject is waited for. One that works is slow, and one that sleeps may hang, so each has its own budget.
//!
//! The time in which it waits for a core counts towards neither, so a loaded machine makes no subject hang.

use crate::trial::recording::Effort;
use std::time::{Duration, Instant};

/// A subject may sleep for its timeout, and compute for this many times as long.
const TIMEOUTS_OF_COMPUTING: u32 = 3;
/// The end, whatever it does. The work of its processes that have ended is not counted as computing.
const TIMEOUTS_IN_ALL: u32 = 20;
/// Most subjects have ended before the first poll.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(super) struct TimeBudget {
    timeout: Duration,
    start: Instant,
    last_poll: Instant,
    /// The subject's processor time at `start`.
    computed_before: Duration,
    effort: Effort,
}

impl TimeBudget {
    pub fn new(timeout: Duration, computed_before: Duration) -> Self {
        let start = Instant::now();
        Self { timeout, start, last_poll: start, computed_before, effort: Effort::default() }
    }

    pub fn is_poll_due(&self) -> bool {
        self.last_poll.elapsed() >= POLL_INTERVAL
    }

    /// Records one poll, which stands for the time since the last. `computed` is the subject's whole processor time.
    pub fn record_poll(&mut self, is_working: bool, computed: Duration) {
        let now = Instant::now();
        if !is_working {
            self.effort.asleep += now - self.last_poll;
        }
        self.effort.computed = self.effort.computed.max(computed.saturating_sub(self.computed_before));
        self.last_poll = now;
    }

    pub fn is_exhausted(&self) -> bool {
        is_exhausted(self.timeout, self.start.elapsed(), self.effort)
    }

    pub fn effort(&self) -> Effort {
        self.effort
    }
}

fn is_exhausted(timeout: Duration, elapsed: Duration, effort: Effort) -> bool {
    let has_used_a_budget = effort.asleep >= timeout
        || effort.computed >= timeout.saturating_mul(TIMEOUTS_OF_COMPUTING)
        || elapsed >= timeout.saturating_mul(TIMEOUTS_IN_ALL);
    elapsed >= timeout && has_used_a_budget
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::asleep(10, 10, 0, true)]
    #[case::starved(100, 1, 2, false)]
    #[case::slow(25, 0, 25, false)]
    #[case::spinning(30, 0, 30, true)]
    #[case::on_many_cores(5, 0, 40, false)]
    #[case::in_brief_children(200, 0, 1, true)]
    fn waiting_for_a_core_does_not_count(
        #[case] elapsed: u64,
        #[case] asleep: u64,
        #[case] computed: u64,
        #[case] is_over: bool,
    ) {
        let [timeout, elapsed, asleep, computed] = [10, elapsed, asleep, computed].map(Duration::from_secs);
        assert_eq!(is_exhausted(timeout, elapsed, Effort { asleep, computed }), is_over);
    }
}
