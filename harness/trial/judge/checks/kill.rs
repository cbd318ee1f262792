//! A subject that was to be killed while it held the target did hold it. Otherwise the scenario showed nothing.

use crate::trial::judge::verdict::Verdict;
use crate::trial::recording::{Attach, AttachKind, JudgeConfig};

pub fn check(_: &JudgeConfig, attach: &Attach) -> Option<Verdict> {
    let AttachKind::Killed { was_holding } = attach.kind else { return None };
    attach.run.as_ref()?;
    Some(if was_holding {
        Verdict::Pass
    } else {
        Verdict::not_judged(
            "the subject was never seen to stop or trace the target, so it could not be killed in the act",
        )
    })
}
