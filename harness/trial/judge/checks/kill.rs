//! A subject that was to be killed while it held the target did hold it. Otherwise the scenario showed nothing.

use crate::trial::judge::verdict::Verdict;
use crate::trial::recording::{Attach, Manner, Terms};

pub fn check(_: &Terms, attach: &Attach) -> Option<Verdict> {
    let Manner::Killed { was_holding } = attach.manner else { return None };
    attach.run.as_ref()?;
    Some(if was_holding {
        Verdict::Pass
    } else {
        Verdict::not_judged(
            "the subject was never seen to stop or trace the target, so it could not be killed in the act",
        )
    })
}
