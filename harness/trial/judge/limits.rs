//! Tells a limit of a tool's design from a bug.
//!
//! A limit explains a failure only if the manifest states it, the target is really beyond it, and the tool has not
//! answered falsely.

use super::pairing::Pairing;
use super::verdict::Objection;
use crate::trial::model::{Limits, Outcome, ThreadLimit};
use crate::trial::recording::{Attach, JudgeConfig};

/// The limit that explains the fault that this check found, in words.
pub fn explaining(config: &JudgeConfig, attach: &Attach, check: &str, objection: &Objection) -> Option<String> {
    match (check, objection.outcome) {
        ("exit", Outcome::Error) | ("health", _) if config.declares_pausing && config.forbids_pausing => {
            Some("it stops the target in order to read it".into())
        }
        ("exit", Outcome::Error) => {
            let run = attach.run.as_ref()?;
            let said = run.admitted_failure.as_ref().or(run.complaint.as_ref())?;
            exceeded_cap(&config.limits, attach).filter(|_| config.limits.says.iter().any(|says| says.0.is_match(said)))
        }
        // It marks a stack as incomplete. The `stacks` check then says that frames are missing, as they are.
        ("format", Outcome::Error) => exceeded_cap(&config.limits, attach),
        ("stacks", _) if has_only_cut_stacks_wrong(attach) => exceeded_cap(&config.limits, attach),
        ("stacks", _) if config.limits.threads == Some(ThreadLimit::Main) && has_just_the_main_thread(attach) => {
            Some("it reads only the main thread".into())
        }
        _ => None,
    }
}

fn exceeded_cap(limits: &Limits, attach: &Attach) -> Option<String> {
    let threads = || attach.truths().flat_map(|truth| &truth.threads);
    let names =
        || threads().flat_map(|thread| &thread.frames).flat_map(|frame| frame.file.iter().chain([&frame.function]));
    let depth = limits.depth.filter(|&most| threads().any(|thread| thread.frames.len() > most));
    let length = limits.length.filter(|&most| names().any(|name| name.len() > most));
    let of_depth = depth.map(|most| format!("it reads at most {most} frames of a stack"));
    of_depth.or(length.map(|most| format!("it reads names of at most {most} bytes")))
}

/// Whether each stack that is not exact is marked as cut, and is true as far as it goes.
fn has_only_cut_stacks_wrong(attach: &Attach) -> bool {
    Pairing::of(attach).is_some_and(|pairing| {
        let is_honest = pairing.inexact.iter().all(|(expected, stack)| {
            let Some(stack) = stack.filter(|stack| stack.is_cut) else { return false };
            // The marker stands at one end, unless the manifest's `ignore` has taken it out.
            let truth = &expected.thread.frames;
            let frames = &stack.frames;
            let last = frames.len().saturating_sub(1);
            [&frames[..], &frames[..last], &frames[frames.len() - last..]].into_iter().any(|shown| {
                let Some(lacking) = truth.len().checked_sub(shown.len()) else { return false };
                [&truth[..shown.len()], &truth[lacking..]]
                    .into_iter()
                    .any(|part| pairing.comparer.are_same(part, shown))
            })
        });
        is_honest && pairing.surplus.is_empty()
    })
}

/// Whether the answer is the main thread's true stack, and nothing else.
fn has_just_the_main_thread(attach: &Attach) -> bool {
    Pairing::of(attach).is_some_and(|pairing| {
        let [(only, _)] = pairing.exact[..] else { return false };
        only.thread.tid() == Some(pairing.window.pid) && pairing.pairs().count() == 1 && pairing.surplus.is_empty()
    })
}
