//! Each field that the manifest's format declares is there. The other checks compare only the values that are given
//! for a thread's id, for the line of a running leaf, and for frames whose truth is not known.

use crate::trial::judge::compare::{Comparer, line_of};
use crate::trial::judge::verdict::{Objection, Verdict};
use crate::trial::model::{Defect, Stack, Stacks, ThreadKind, count_samples, summary};
use crate::trial::recording::{Attach, JudgeConfig, Motion};

/// A few instructions have no line, but a sampler does not hit them this often in a row.
const LEAVES_WITHOUT_A_LINE: u64 = 100;

pub fn check(_: &JudgeConfig, attach: &Attach) -> Option<Verdict> {
    let answer = attach.stacks().filter(|answer| !answer.stacks.is_empty())?;
    let fields = answer.fields;
    if !(fields.tid || fields.file || fields.line) {
        return Some(Verdict::not_judged("the format has no file, line or thread id"));
    }
    let missing = [
        (Defect::NoThreadIds, fields.tid.then(|| without_id(attach, answer))),
        (Defect::NoFiles, fields.file.then(|| without_file(answer))),
        (Defect::NoLines, fields.line.then(|| without_lines(attach, answer))),
    ];
    let objection = missing.into_iter().find_map(|(defect, stack)| {
        let help = "If the tool never gives it, take it out of the manifest's `output`.";
        let objection = Objection::wrong(defect);
        Some(objection.detail(format!("{}\n{help}", summary(&stack??.frames))))
    });
    Some(objection.into())
}

/// A thread that has ended has no id left to give.
fn without_id<'a>(attach: &Attach, answer: &'a Stacks) -> Option<&'a Stack> {
    let gone: usize = attach.truths().map(|truth| truth.of_kind(ThreadKind::Gone).count()).sum();
    let turnover: usize = attach
        .windows
        .iter()
        .map(|window| Motion::between(&window.threads_before, &window.threads_after).turnover)
        .sum();
    let has_brief_threads =
        attach.truths().any(|truth| truth.transient) || attach.windows.iter().any(|window| window.truth.is_none());
    if has_brief_threads && answer.stacks.iter().any(|stack| stack.tid.is_some()) {
        return None;
    }
    answer.stacks.iter().filter(|stack| stack.tid.is_none()).nth(gone + turnover.min(answer.stacks.len() - 1))
}

fn without_file(answer: &Stacks) -> Option<&Stack> {
    let has_no_file = |stack: &&Stack| stack.frames.iter().all(|frame| frame.file.as_deref().is_none_or(str::is_empty));
    // A part that fits no rule has no file either, and is the `format` check's to report.
    answer.stacks.iter().filter(|stack| !stack.is_cut && answer.unmatched.is_none()).find(has_no_file)
}

fn without_lines<'a>(attach: &Attach, answer: &'a Stacks) -> Option<&'a Stack> {
    let comparer = Comparer(answer.fields);
    let frames: Vec<_> = answer.stacks.iter().flat_map(|stack| &stack.frames).collect();
    if frames.iter().all(|frame| frame.line.is_none()) && (frames.len() > 1 || attach.truths().next().is_some()) {
        return answer.stacks.first();
    }
    let is_busy = |stack: &&Stack| attach.truths().any(|truth| comparer.is_possible(truth, &stack.frames));
    let busy: Vec<_> = answer.stacks.iter().filter(is_busy).collect();
    let samples = count_samples(busy.iter().copied());
    let has_a_leaf_line = busy.iter().any(|stack| stack.frames.first().and_then(line_of).is_some());
    busy.first().copied().filter(|_| samples >= LEAVES_WITHOUT_A_LINE && !has_a_leaf_line)
}
