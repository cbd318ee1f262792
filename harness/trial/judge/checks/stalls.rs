//! The subject does not keep the target from running.
//!
//! To stop the target while reading it is the price of a pausing tool, and a loaded machine makes that take longer.
//! To keep it stopped while doing nothing is never needed, whatever the load.

use crate::trial::judge::verdict::{Objection, Verdict};
use crate::trial::model::Defect;
use crate::trial::recording::{Attach, AttachKind, Holds, JudgeConfig};
use latchrig_base::stats::Rate;
use std::time::Duration;

/// The share of a sampler's time for which it may hold the target while it sleeps itself.
const IDLE_SHARE: f64 = 0.1;
/// The share for which a sampler may hold the target at all, unless its manifest says that it pauses.
const UNDECLARED_SHARE: f64 = 0.75;
/// For how long one attach may hold the target while it sleeps itself.
const IDLE_TIME: Duration = Duration::from_millis(500);

pub fn check(config: &JudgeConfig, attach: &Attach) -> Option<Verdict> {
    attach.run.as_ref()?;
    let mut holds = Holds::default();
    let mut watched = Duration::ZERO;
    for window in attach.windows.iter().filter(|window| window.holds.looks > 0) {
        holds.looks += window.holds.looks;
        holds.stopped += window.holds.stopped;
        holds.stopped_idly += window.holds.stopped_idly;
        watched += window.duration;
    }
    if holds.looks == 0 {
        return None;
    }
    let stopped = Rate { count: holds.stopped, of: holds.looks };
    let idle = Rate { count: holds.stopped_idly, of: holds.looks };
    let is_excessive = match attach.kind {
        AttachKind::Sampler(_) => {
            idle.exceeds(IDLE_SHARE) || (!config.declares_pausing && stopped.exceeds(UNDECLARED_SHARE))
        }
        AttachKind::Once | AttachKind::Killed { .. } => {
            !watched.is_zero() && idle.exceeds(IDLE_TIME.div_duration_f64(watched))
        }
    };
    let detail = format!(
        "in {:.1} s, the target was stopped at {} of {} looks, and at {} of them the subject was asleep too\n\
         A tool that stops the target in order to read it says so with `pauses: true`.",
        watched.as_secs_f64(),
        holds.stopped,
        holds.looks,
        holds.stopped_idly,
    );
    Some(is_excessive.then(|| Objection::harm(Defect::Stalled).detail(detail)).into())
}
