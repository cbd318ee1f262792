//! A subject that injects a script made a thread of the target run it.

use crate::trial::judge::verdict::{Objection, Verdict};
use crate::trial::model::{Answer, Defect};
use crate::trial::recording::{Attach, JudgeConfig};

pub fn check(_: &JudgeConfig, attach: &Attach) -> Option<Verdict> {
    let Answer::Script(ident) = attach.answer()? else { return None };
    let ran_there = attach.truths().next()?.threads.iter().any(|thread| thread.ident.to_string() == *ident);
    Some(if ran_there { Verdict::Pass } else { Verdict::Fail(Objection::wrong(Defect::ScriptNotRun)) })
}
