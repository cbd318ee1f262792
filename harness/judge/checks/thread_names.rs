//! Each name that is given is the one that `threading` has, and a subject that claims names gives them.

use crate::judge::excuses;
use crate::judge::pairing::{Certainty, Pairing};
use crate::judge::verdict::{Fault, Verdict};
use crate::model::{Mismatch, Stack, TrueThread};
use crate::recording::{Attach, RequiredNames, Terms};

pub fn check(terms: &Terms, attach: &Attach) -> Option<Verdict> {
    let pairing = Pairing::of(attach)?;
    let named = || pairing.pairs().filter(|(expected, _)| expected.certainty != Certainty::Passing);
    if terms.required_names == RequiredNames::None && named().all(|(_, stack)| stack.name.is_none()) {
        return Some(Verdict::not_judged("the subject does not claim thread names, and gave none"));
    }
    let faults = named().filter_map(|(expected, stack)| {
        Some((fault(expected.thread, stack, terms.required_names)?, expected.certainty))
    });
    Some(match faults.min_by_key(|(_, certainty)| *certainty) {
        None => Verdict::Pass,
        Some((fault, Certainty::Known)) => Verdict::Fail(fault),
        Some((fault, _)) => excuses::for_a_thread_that_ran(attach, fault),
    })
}

fn fault(thread: &TrueThread, stack: &Stack, required: RequiredNames) -> Option<Fault> {
    let true_name = thread.name.as_ref()?;
    let is_required =
        required == RequiredNames::All || (required == RequiredNames::AllButMain && true_name != "MainThread");
    let fault = match stack.name.as_ref().filter(|name| !name.is_empty() || true_name.is_empty()) {
        Some(name) if name != true_name => {
            Fault::wrong("a thread has the wrong name").detail(format!("{thread} is called \"{name}\""))
        }
        None if is_required => Fault::wrong("a thread's name is missing").detail(format!("{thread} has no name")),
        _ => return None,
    };
    Some(fault.mismatch(Mismatch::ThreadName { expected: true_name.clone(), got: stack.name.clone() }))
}
