//! What the checks of a subject's claims beyond stacks have in common.

use super::pairing::Pairing;
use super::verdict::{Objection, Verdict};
use crate::trial::model::{Claim, Defect, ThreadDetails, ThreadKind, TrueThread};
use crate::trial::recording::{Attach, JudgeConfig, Window};
use latchrig_inspect::os::State;

/// A thread of the target, and what the subject says of it.
pub type Described<'a> = (&'a TrueThread, &'a ThreadDetails);

/// Gives `judge` every thread, if the scenario checks the claim and the answer's Python stacks are right.
pub fn check<'a>(
    claim: Claim,
    config: &JudgeConfig,
    attach: &'a Attach,
    judge: impl FnOnce(&Pairing<'a>, &[Described<'a>]) -> Verdict,
) -> Option<Verdict> {
    if !config.claims.contains(&claim) || attach.answer().is_none() {
        return None;
    }
    let Some(pairing) = Pairing::of(attach).filter(|pairing| pairing.inexact.is_empty()) else {
        return Some(Verdict::not_judged(format!("the claim `{claim}` is judged only in one dump with true stacks")));
    };
    let threads: Vec<_> = pairing.exact.iter().map(|(expected, stack)| (expected.thread, &stack.details)).collect();
    if !threads.iter().all(|(thread, _)| is_steady(pairing.window, thread)) {
        return Some(Verdict::not_judged("a thread was not known to stay as the target described it"));
    }
    Some(judge(&pairing, &threads))
}

/// Something that a thread is or is not, with the defect for each way of getting it wrong.
pub struct Flag {
    pub is_set: fn(&ThreadDetails) -> bool,
    pub invented: Defect,
    pub missed: Defect,
}

impl Flag {
    pub fn judge(&self, threads: &[Described]) -> Verdict {
        let is_set = self.is_set;
        let mistaken = threads.iter().find(|(thread, said)| is_set(&thread.details) != is_set(said));
        let objection = mistaken.map(|(thread, said)| {
            Objection::wrong(if is_set(said) { self.invented } else { self.missed }).detail(thread.to_string())
        });
        objection.into()
    }
}

/// Whether the rig controls the thread, and the kernel shows it in the state that the target says.
fn is_steady(window: &Window, thread: &TrueThread) -> bool {
    let seen = window.threads_before.iter().find(|seen| Some(seen.tid) == thread.tid());
    seen.is_some_and(|seen| match thread.details.is_running {
        true => seen.state == State::Running,
        false => thread.kind == ThreadKind::Parked && seen.state.is_waiting(),
    })
}
