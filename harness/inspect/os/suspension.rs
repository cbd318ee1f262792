//! How long the harness itself has been kept from running, as by Ctrl-Z or a frozen container.
//!
//! Our processes run on meanwhile, but nobody answers them or drains their output. That time is not theirs to answer for.

use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(50);
/// A longer gap between two ticks is a suspension.
const MAX_GAP: Duration = Duration::from_millis(300);

struct Clock {
    last_tick: Instant,
    suspended: Duration,
}

/// A thread keeps it ticking. A handler of SIGCONT could not tell how long the stop had lasted.
static CLOCK: LazyLock<Mutex<Clock>> = LazyLock::new(|| {
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(TICK);
            time_suspended();
        }
    });
    Mutex::new(Clock { last_tick: Instant::now(), suspended: Duration::ZERO })
});

/// The total since the first call.
pub fn time_suspended() -> Duration {
    let mut clock = CLOCK.lock().unwrap_or_else(PoisonError::into_inner);
    let now = Instant::now();
    let gap = now - clock.last_tick;
    if gap > MAX_GAP {
        clock.suspended += gap;
    }
    clock.last_tick = now;
    clock.suspended
}
