//! The excuses that more than one check allows. Each covers only what it explains.

use super::verdict::{Objection, Verdict};
use crate::trial::model::Outcome;
use crate::trial::recording::{Attach, Doubt, TruthSource};

pub const ENDING: &str = "the process was ending as the subject attached";

/// How often a mismatch must come back before a thread that the rig does not control is no excuse for it.
const CONFIRMATIONS: u32 = 3;

/// A running program may end in the middle of an attach. That explains an error or a wrong answer, but never a subject
/// that crashes, hangs or does harm.
pub fn for_an_ending_target(attach: &Attach, verdict: Verdict) -> Verdict {
    let Verdict::Fail(objection) = verdict else { return verdict };
    let is_explained = matches!(objection.outcome, Outcome::Wrong | Outcome::Error);
    if matches!(attach.truth_source, TruthSource::Checkpoint) || !is_explained {
        Verdict::Fail(objection)
    } else if attach.target_was_ending {
        Verdict::not_judged(ENDING)
    } else {
        let doubt = objection.doubt.unwrap_or(Doubt::TargetEnding);
        Verdict::Fail(objection.doubt(doubt))
    }
}

/// For a fault that a thread which ran during the attach could explain. The thread is watched first. If it then stands
/// still, it may have moved just once, so the attach is repeated.
pub fn for_a_thread_that_ran(attach: &Attach, objection: Objection) -> Verdict {
    if attach.followed_up.contains(&Doubt::ThreadMovedOnce) {
        Verdict::not_judged("a thread may have moved during the attach, which was repeated")
    } else if !attach.followed_up.contains(&Doubt::MovingThread) {
        Verdict::Fail(objection.doubt(Doubt::MovingThread))
    } else if attach.repeats < CONFIRMATIONS {
        Verdict::Fail(objection.doubt(Doubt::ThreadMovedOnce))
    } else {
        Verdict::Fail(objection)
    }
}
