//! A sampler had time at each checkpoint, so it saw each thread there. It also stayed attached until it was told to end.

use crate::judge::compare::{Comparer, may_belong_to};
use crate::judge::verdict::{Fault, Verdict};
use crate::model::{Mismatch, Stacks, ThreadKind, TrueThread, Truth, summary};
use crate::recording::{Attach, Terms};

pub fn check(_: &Terms, attach: &Attach) -> Option<Verdict> {
    attach.sampling()?;
    let answer = attach.stacks()?;
    let fault = if answer.stacks.is_empty() {
        Some(Fault::wrong("no stack was reported"))
    } else {
        attach.truths().find_map(|truth| unseen(truth, answer)).or_else(|| left_early(attach))
    };
    Some(fault.into())
}

fn unseen(truth: &Truth, answer: &Stacks) -> Option<Fault> {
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
    let fault =
        Fault::wrong("a stack that lasted is in no sample").detail(format!("{thread}: {}", summary(&thread.frames)));
    Some(fault.mismatch(mismatch))
}

fn left_early(attach: &Attach) -> Option<Fault> {
    let was_told_to_end = attach.run.as_ref()?.signal_sent.is_some();
    let fault = Fault::wrong("the sampler ended before it was told to, and claimed success");
    (!was_told_to_end).then(|| fault.detail("a sampler must stay attached until it gets SIGINT"))
}
