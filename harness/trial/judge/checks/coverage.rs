//! A sampler had time at each checkpoint, so it saw each thread there. It also stayed attached until it was told to end.

use crate::trial::judge::compare::{Comparer, may_belong_to};
use crate::trial::judge::verdict::{Objection, Verdict};
use crate::trial::model::{Defect, Mismatch, Stacks, ThreadKind, TrueThread, Truth, summary};
use crate::trial::recording::{Attach, JudgeConfig};

pub fn check(_: &JudgeConfig, attach: &Attach) -> Option<Verdict> {
    attach.sampling()?;
    let answer = attach.stacks()?;
    let objection = if answer.stacks.is_empty() {
        Some(Objection::wrong(Defect::NoStack))
    } else {
        attach.truths().find_map(|truth| unseen(truth, answer)).or_else(|| left_early(attach))
    };
    Some(objection.into())
}

fn unseen(truth: &Truth, answer: &Stacks) -> Option<Objection> {
    let comparer = Comparer(answer.fields);
    let is_seen = |thread: &TrueThread| {
        let mut stacks = answer.stacks.iter().filter(|stack| !stack.is_cut && may_belong_to(stack, thread));
        match thread.kind {
            ThreadKind::Parked => stacks.any(|stack| comparer.is_stack_of(truth, thread, &stack.frames)),
            ThreadKind::Busy => stacks.any(|stack| comparer.is_possible(truth, &stack.frames)),
            ThreadKind::Other | ThreadKind::Gone => true,
        }
    };
    let thread = truth.threads.iter().find(|thread| !is_seen(thread))?;
    let mismatch = Mismatch::Stack { thread_name: thread.name.clone(), expected: thread.frames.clone(), got: None };
    let objection = Objection::wrong(Defect::UnsampledStack).detail(format!("{thread}: {}", summary(&thread.frames)));
    Some(objection.mismatch(mismatch))
}

fn left_early(attach: &Attach) -> Option<Objection> {
    let was_told_to_end = attach.run.as_ref()?.signal_sent.is_some();
    let objection = Objection::wrong(Defect::SamplerLeftEarly);
    (!was_told_to_end).then(|| objection.detail("a sampler must stay attached until it gets SIGINT"))
}
