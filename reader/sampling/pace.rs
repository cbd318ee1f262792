//! How long the target is left alone after a sample, if our threads have no right to its core.
//!
//! Before Linux 6.12, an ordinary thread that wakes interrupts the running one only if it has lately used less processor
//! time. Otherwise it gets the core when the target goes to sleep, and so every sample finds the target asleep.

use std::time::{Duration, Instant};

/// The target's use of the processor is measured over this long.
const WINDOW: Duration = Duration::from_millis(20);
/// The target should compute this many times as long as we hold its core, since waking and going to sleep cost us time
/// too. With 1.25, a profile on Linux 6.1 was still false.
const MARGIN: f64 = 1.5;
/// A target that computes for less of the time gets no longer gaps, since little of its time can be misplaced.
const SMALLEST_BUSY_SHARE: f64 = 0.1;
/// One slow sample, such as the first of a large program, must not leave a hole of seconds in the profile.
const LONGEST_GAP: Duration = Duration::from_millis(100);
/// A target that no sample has found asleep for this long has no sleep for samples to slip into.
const SLEEP_MEMORY: Duration = Duration::from_secs(1);

/// What a sample found of the target's use of the processor.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    /// All the processor time that it has used.
    pub computed: Duration,
    /// Whether none of its threads was running or waiting for a core.
    pub is_asleep: bool,
}

pub(super) struct Pace {
    last_asleep: Option<Instant>,
    /// When the window began, and the processor time that the target had used by then.
    window_start: Option<(Instant, Duration)>,
    held_in_window: Duration,
    /// Of the time that we left to the target in the last window, the share in which it computed.
    busy_share: f64,
}

impl Pace {
    pub fn new() -> Self {
        Self { last_asleep: None, window_start: None, held_in_window: Duration::ZERO, busy_share: 1.0 }
    }

    /// Notes a sample that ended `now`.
    pub fn note(&mut self, now: Instant, held: Duration, Usage { computed, is_asleep }: Usage) {
        self.last_asleep = if is_asleep { Some(now) } else { self.last_asleep.filter(|&at| now - at < SLEEP_MEMORY) };
        if let Some((start, computed_before)) = self.window_start {
            self.held_in_window += held;
            let left_to_target = (now - start).saturating_sub(self.held_in_window);
            if left_to_target < WINDOW {
                return;
            }
            let share = computed.saturating_sub(computed_before).div_duration_f64(left_to_target);
            self.busy_share = share.clamp(SMALLEST_BUSY_SHARE, 1.0);
        }
        self.window_start = Some((now, computed));
        self.held_in_window = Duration::ZERO;
    }

    /// How long the target needs in order to stay ahead of us, after we have kept its core for `held`.
    /// `None` if it does not sleep.
    pub fn gap_after(&self, held: Duration) -> Option<Duration> {
        self.last_asleep.map(|_| held.mul_f64(MARGIN / self.busy_share).min(LONGEST_GAP).max(held))
    }
}
