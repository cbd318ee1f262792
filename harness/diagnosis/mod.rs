//! Why a target does not get on, or what it looked like as it failed. All of it is seen from outside.

mod changes;
mod counters;
mod crash;
mod detector;
mod document;
mod examination;
mod graph;
mod handlers;
mod look;
mod place;
mod snapshot;
mod spin;
#[cfg(test)]
mod tests;
mod verdict;

pub use crash::{ObservedCrash, Role, explain_caveat};
pub use detector::{HangDetector, MAX_TIMEOUTS};
pub use document::Document;
pub use examination::Examination;
pub use handlers::{Handlers, Owners};
pub use place::{Action, HangKind, Place, WaitSite};
pub use snapshot::FailureSnapshot;

use crate::os::{interrupt, signal_name};
use std::time::{Duration, Instant};

/// Ctrl-C only cuts it short: the trial's next wait reports that.
fn pause(duration: Duration) {
    let _ = interrupt::sleep_until(Instant::now() + duration);
}

/// The signals in a mask, by name.
fn signal_names(mask: u64) -> String {
    const LISTED: u32 = 12;
    match mask.count_ones() {
        0 => "none".into(),
        1..=LISTED => {
            Vec::from_iter((1..=64).filter(|number| mask >> (number - 1) & 1 == 1).map(signal_name)).join(" ")
        }
        _ => format!("{mask:#x}"),
    }
}
