//! A subject that lists asyncio tasks lists each one that the scenario made.

use crate::trial::judge::verdict::{Objection, Verdict};
use crate::trial::model::{Answer, Defect, Mismatch};
use crate::trial::recording::{Attach, JudgeConfig};
use std::collections::HashSet;

pub fn check(_: &JudgeConfig, attach: &Attach) -> Option<Verdict> {
    let Answer::Tasks(listed) = attach.answer()? else { return None };
    let truth = attach.truths().next()?;
    let tasks: Vec<_> = truth.tasks.iter().chain(truth.task_stacks.iter().map(|task| &task.name)).collect();
    if tasks.is_empty() {
        return Some(Verdict::not_judged("the target had no task to list"));
    }
    let listed: HashSet<_> = listed.iter().map(|task| &task.name).collect();
    Some(tasks.into_iter().find(|task| !listed.contains(task)).map(|task| missing(task)).into())
}

pub fn missing(name: &str) -> Objection {
    let objection = Objection::wrong(Defect::MissingTask).detail(format!("{name} is not listed"));
    objection.mismatch(Mismatch::MissingTask { name: name.into() })
}
