//! Away from a checkpoint there is no truth, so an answer is held only to what it must have in any case.
//!
//! It has a stack, and its thread ids are the process's. In a script, each frame in the script's file is at a place that
//! the file has, and one stack starts there.

use crate::trial::judge::compare::Comparer;
use crate::trial::judge::verdict::{Objection, Verdict};
use crate::trial::model::{Defect, Frame, Mismatch, Possible, Stack, Stacks, summary};
use crate::trial::recording::{Attach, Doubt, JudgeConfig, TruthSource};

pub fn check(_: &JudgeConfig, attach: &Attach) -> Option<Verdict> {
    let answer = attach.stacks()?;
    let objection = match &attach.truth_source {
        TruthSource::Checkpoint => return None,
        _ if answer.stacks.is_empty() => Some(Objection::wrong(Defect::NoStack)),
        TruthSource::Script { functions } => {
            in_script(functions, answer).or_else(|| of_another_process(attach, answer))
        }
        TruthSource::Command => of_another_process(attach, answer),
    };
    Some(objection.into())
}

/// `functions` are those of the script's own file, its module first.
fn in_script(functions: &[Possible], answer: &Stacks) -> Option<Objection> {
    let module = functions.first()?;
    let comparer = Comparer(answer.fields);
    let is_at = |function: &Possible, frame: &Frame| comparer.allows(function, std::slice::from_ref(frame));
    // A path that was cut short may as well be that of another file of the same name.
    let is_in_script = |frame: &&Frame| module.frames.first().is_some_and(|module| frame.file == module.file);
    let mut frames = answer.stacks.iter().flat_map(|stack| &stack.frames).filter(is_in_script);
    if let Some(frame) = frames.find(|frame| !functions.iter().any(|function| is_at(function, frame))) {
        let objection = Objection::wrong(Defect::PlaceNotInScript).detail(frame.to_string());
        return Some(objection.mismatch(Mismatch::InventedStack { got: vec![frame.clone()] }));
    }
    // Once the script's last line has run, the main thread waits for the others in `threading._shutdown`.
    let is_main = |root: &Frame| is_at(module, root) || root.function.ends_with("_shutdown");
    if answer.stacks.iter().filter_map(|stack| stack.frames.last()).any(is_main) {
        return None;
    }
    let objection = Objection::wrong(Defect::NoStackInScript).detail(summary(&answer.stacks.first()?.frames));
    Some(objection.doubt(Doubt::ExitHandlers))
}

/// Threads come and go in a running program, so it is enough that one id is the process's.
fn of_another_process(attach: &Attach, answer: &Stacks) -> Option<Objection> {
    let window = attach.windows.first().filter(|window| window.shares_pid_namespace)?;
    let threads = || window.threads_before.iter().chain(&window.threads_after);
    let may_be_its = |stack: &Stack| stack.tid.is_none_or(|tid| threads().any(|thread| tid == u64::from(thread.tid)));
    let is_foreign = !answer.stacks.iter().any(may_be_its);
    is_foreign.then(|| Objection::wrong(Defect::OtherProcess).detail(summary(&answer.stacks[0].frames)))
}
