//! The private memory of a target that stood still is as it was.

use crate::trial::judge::verdict::{Objection, Verdict};
use crate::trial::model::Fault;
use crate::trial::recording::{Attach, JudgeConfig, TruthSource, Window};
use latchrig_base::text::{count, excerpt};
use latchrig_inspect::os::Aspect;
use latchrig_inspect::os::MemoryChange;

/// When a thread wakes, as it does after a pause, the kernel writes its core's number into the C library's record of it
/// (rseq). That lies within this distance of the address that identifies the thread.
const THREAD_RECORD: u64 = 4096;
/// The size of `struct rseq`.
const RSEQ_SIZE: u64 = 32;
const LISTED_CHANGES: usize = 10;

pub fn check(config: &JudgeConfig, attach: &Attach) -> Option<Verdict> {
    if !matches!(attach.truth_source, TruthSource::Checkpoint)
        || !attach.windows.iter().any(|window| window.is_after_subject)
    {
        return None;
    }
    if config.declared_changes.contains(&Aspect::Memory) {
        return Some(Verdict::not_judged("the manifest declares that the subject changes it"));
    }
    if config.own_changes.contains(&Aspect::Memory) {
        return Some(Verdict::not_judged("the target's memory also changes with nothing attached"));
    }
    let still: Vec<_> = attach.windows.iter().filter(|window| stood_still(window)).collect();
    if still.is_empty() {
        return Some(Verdict::not_judged("the target did not stand still, or its memory could not be copied"));
    }
    Some(still.into_iter().find_map(objection).into())
}

fn stood_still(window: &Window) -> bool {
    window.memory_changes.is_some() && !window.threads_after.is_empty() && window.threads_that_ran().is_empty()
}

fn objection(window: &Window) -> Option<Objection> {
    let idents: Vec<_> = window.truth.iter().flat_map(|truth| &truth.threads).map(|thread| thread.ident).collect();
    let is_from_kernel = |change: &MemoryChange| {
        change.length <= RSEQ_SIZE && idents.iter().any(|ident| ident.abs_diff(change.address) < THREAD_RECORD)
    };
    let describe = |change: &MemoryChange| {
        let mapping = if change.mapping.is_empty() { "anonymous memory" } else { &change.mapping };
        format!("{} at {:#x}, in {mapping}", count(change.length, "byte"), change.address)
    };
    let lines: Vec<_> =
        window.memory_changes.iter().flatten().filter(|change| !is_from_kernel(change)).map(describe).collect();
    let objection = Objection::harm(Fault::Changed(Aspect::Memory)).detail(format!(
        "no thread of it ran any code, and yet these differ:\n{}",
        excerpt(&lines.join("\n"), LISTED_CHANGES)
    ));
    (!lines.is_empty()).then_some(objection)
}
