//! The calls of the scenario's own C code are all there, in order, and between the right Python frames.
//!
//! The native frames of the interpreter and of libraries are not known, so any are allowed.

use crate::trial::judge::claims::{self, Described};
use crate::trial::judge::verdict::{Objection, Verdict};
use crate::trial::model::{Claim, Defect, Mismatch, NativeFrame};
use crate::trial::recording::{Attach, JudgeConfig};

pub fn check(config: &JudgeConfig, attach: &Attach) -> Option<Verdict> {
    claims::check(Claim::NativeStacks, config, attach, |pairing, threads| {
        if threads.iter().all(|(thread, _)| thread.details.native.is_empty()) {
            return Verdict::not_judged("no thread was in the scenario's own C code");
        }
        threads.iter().find_map(|thread| objection(thread, &pairing.truth.native_functions)).into()
    })
}

fn objection((thread, said): &Described, known_functions: &[String]) -> Option<Objection> {
    let truth: Vec<_> = thread.details.native.iter().map(|frame| (frame.function.as_str(), frame.height)).collect();
    let is_known = |(name, _): &(&str, usize)| known_functions.iter().any(|known| known == name);
    let shown: Vec<_> = said.native.iter().map(|frame| (bare_name(frame), frame.height)).filter(is_known).collect();
    let times = |calls: &[(&str, usize)], name: &str| calls.iter().filter(|call| call.0 == name).count();
    let objection = if let Some((name, _)) = shown.iter().find(|(name, _)| times(&shown, name) > times(&truth, name)) {
        Objection::wrong(Defect::InventedNativeFrame).detail(format!("`{name}` in {thread}"))
    } else if let Some((name, _)) = truth.iter().find(|(name, _)| times(&shown, name) < times(&truth, name)) {
        let objection = Objection::wrong(Defect::MissingNativeFrame).detail(format!("`{name}` in {thread}"));
        objection.mismatch(Mismatch::MissingWord { word: (*name).into() })
    } else if let Some((true_call, call)) = truth.iter().zip(&shown).find(|(true_call, call)| true_call.0 != call.0) {
        let detail = format!("{thread} has `{}` where `{}` is shown", true_call.0, call.0);
        Objection::wrong(Defect::NativeFramesOutOfOrder).detail(detail)
    } else {
        let ((name, height), (_, shown_height)) =
            truth.iter().zip(&shown).find(|(true_call, call)| true_call != call)?;
        let detail = format!("in {thread}, {height} Python frames lead to `{name}`, not {shown_height}");
        Objection::wrong(Defect::MisplacedNativeFrame).detail(detail)
    };
    Some(objection)
}

/// Without an offset, arguments or a compiler's suffix.
fn bare_name(frame: &NativeFrame) -> &str {
    frame.function.split(|character: char| !character.is_alphanumeric() && character != '_').next().unwrap_or_default()
}
