//! All that the kernel shows of the target is as it was, but for what the manifest declares.

use crate::judge::verdict::{Fault, Verdict};
use crate::model::{Aspect, Mismatch};
use crate::os::Change;
use crate::recording::{Attach, Doubt, Terms, Window};
use crate::text::excerpt;
use std::collections::BTreeSet;

const LISTED_CHANGES: usize = 20;

pub fn check(terms: &Terms, attach: &Attach) -> Option<Verdict> {
    let windows: Vec<_> = attach.windows.iter().filter(|window| window.changes.is_some()).collect();
    let compared = windows.first()?.changes.as_ref().map(|changes| &changes.compared)?;
    let unexplained: Vec<_> = windows.iter().flat_map(|window| unexplained(terms, window)).collect();
    if let Some(first) = unexplained.first() {
        let lines: Vec<_> = unexplained.iter().map(ToString::to_string).collect();
        let help = "A tool that injects code declares what it may leave changed under `injects: {leaves: [...]}`.";
        let fault = Fault::harm(format!("the attach changed the target's {}", first.aspect))
            .detail(format!("{}\n{help}", excerpt(&lines.join("\n"), LISTED_CHANGES)))
            .mismatch(Mismatch::Changed { aspect: first.aspect });
        return Some(Verdict::Fail(fault.doubt(Doubt::PassingChange)));
    }
    if compared.contains(&Aspect::SignalDispositions) {
        Some(Verdict::Pass)
    } else {
        Some(Verdict::not_judged("this system shows only a process's threads"))
    }
}

fn unexplained<'a>(terms: &'a Terms, window: &'a Window) -> impl Iterator<Item = &'a Change> {
    let ran = window.threads_that_ran();
    let changes = window.changes.iter().flat_map(|changes| &changes.changed);
    changes.filter(move |change| {
        let is_allowed = terms.declared_changes.contains(&change.aspect) || terms.own_changes.contains(&change.aspect);
        !is_allowed && !is_explained_by(&ran, change)
    })
}

/// A thread that ran explains the changes that programs make all the time, and those to its own name and mask.
fn is_explained_by(threads_that_ran: &BTreeSet<u32>, change: &Change) -> bool {
    match change.aspect {
        Aspect::SignalMasks | Aspect::ThreadNames => change.tid().is_some_and(|tid| threads_that_ran.contains(&tid)),
        aspect => aspect.changes_as_a_program_runs() && !threads_that_ran.is_empty(),
    }
}
