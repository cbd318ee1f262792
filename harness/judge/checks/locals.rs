//! A frame whose variables the target has told has exactly those, with their values.

use crate::judge::claims::{self, Described};
use crate::judge::verdict::{Fault, Verdict};
use crate::model::{Claim, Local, Mismatch};
use crate::recording::{Attach, Terms};

pub fn check(terms: &Terms, attach: &Attach) -> Option<Verdict> {
    claims::check(Claim::Locals, terms, attach, |_, threads| {
        if threads.iter().all(|(thread, _)| thread.details.locals.is_empty()) {
            return Verdict::not_judged("the target told of no local variable");
        }
        threads.iter().find_map(fault).into()
    })
}

fn fault((thread, said): &Described) -> Option<Fault> {
    let truth = &thread.details.locals;
    let is_same = |one: &Local, other: &Local| one.height == other.height && one.name == other.name;
    for local in truth {
        let Local { name, value, .. } = local;
        let fault = match said.locals.iter().find(|shown| is_same(shown, local)) {
            Some(shown) if is_same_value(&shown.value, value) => continue,
            Some(shown) => Fault::wrong("a local variable has the wrong value")
                .detail(format!("in {thread}, `{name}` is {value}, not {}", shown.value))
                .mismatch(Mismatch::MissingWord { word: value.trim_matches('\'').into() }),
            None => Fault::wrong("a local variable is missing")
                .detail(format!("in {thread}, `{name}` is {value}"))
                .mismatch(Mismatch::MissingWord { word: name.clone() }),
        };
        return Some(fault);
    }
    let mut in_known_frames = said.locals.iter().filter(|shown| truth.iter().any(|local| local.height == shown.height));
    let invented = in_known_frames.find(|shown| !truth.iter().any(|local| is_same(shown, local)))?;
    let detail = format!("in {thread}, `{}` is shown as {}", invented.name, invented.value);
    Some(Fault::wrong("a variable that has no value is shown with one").detail(detail))
}

/// Tools differ in their quotes.
fn is_same_value(shown: &str, value: &str) -> bool {
    shown.replace('"', "'") == value.replace('"', "'")
}
