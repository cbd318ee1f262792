//! A frame whose variables the target has told has exactly those, with their values.

use crate::trial::judge::claims::{self, Described};
use crate::trial::judge::verdict::{Objection, Verdict};
use crate::trial::model::{Claim, Defect, Local, Mismatch};
use crate::trial::recording::{Attach, JudgeConfig};

pub fn check(config: &JudgeConfig, attach: &Attach) -> Option<Verdict> {
    claims::check(Claim::Locals, config, attach, |_, threads| {
        if threads.iter().all(|(thread, _)| thread.details.locals.is_empty()) {
            return Verdict::not_judged("the target told of no local variable");
        }
        threads.iter().find_map(objection).into()
    })
}

fn objection((thread, said): &Described) -> Option<Objection> {
    let truth = &thread.details.locals;
    let is_same = |one: &Local, other: &Local| one.height == other.height && one.name == other.name;
    for local in truth {
        let Local { name, value, .. } = local;
        let objection = match said.locals.iter().find(|shown| is_same(shown, local)) {
            Some(shown) if is_same_value(&shown.value, value) => continue,
            Some(shown) => Objection::wrong(Defect::WrongLocal)
                .detail(format!("in {thread}, `{name}` is {value}, not {}", shown.value))
                .mismatch(Mismatch::MissingWord { word: value.trim_matches('\'').into() }),
            None => Objection::wrong(Defect::MissingLocal)
                .detail(format!("in {thread}, `{name}` is {value}"))
                .mismatch(Mismatch::MissingWord { word: name.clone() }),
        };
        return Some(objection);
    }
    let mut in_known_frames = said.locals.iter().filter(|shown| truth.iter().any(|local| local.height == shown.height));
    let invented = in_known_frames.find(|shown| !truth.iter().any(|local| is_same(shown, local)))?;
    let detail = format!("in {thread}, `{}` is shown as {}", invented.name, invented.value);
    Some(Objection::wrong(Defect::InventedLocal).detail(detail))
}

/// Tools differ in their quotes.
fn is_same_value(shown: &str, value: &str) -> bool {
    shown.replace('"', "'") == value.replace('"', "'")
}
