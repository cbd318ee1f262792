//! The subject let go of the target: no thread is left stopped or traced, and a stopped target was not resumed.

use crate::trial::judge::verdict::{Objection, Verdict};
use crate::trial::model::Defect;
use crate::trial::recording::{Attach, Doubt, JudgeConfig, Reply, Window};
use latchrig_inspect::os::{State, Thread};

pub fn check(_: &JudgeConfig, attach: &Attach) -> Option<Verdict> {
    if let Some(objection) = attach.windows.iter().find_map(objection) {
        return Some(Verdict::Fail(objection));
    }
    let mut last_windows = attach.windows.iter().filter(|window| window.is_after_subject).peekable();
    last_windows.peek()?;
    if last_windows.all(|window| window.was_held) {
        return Some(Verdict::not_judged("the process was stopped or traced before the attach"));
    }
    Some(Verdict::Pass)
}

fn objection(window: &Window) -> Option<Objection> {
    if window.was_resumed {
        return Some(Objection::harm(Defect::Resumed));
    }
    if matches!(window.reply, Reply::StayedStopped) {
        return Some(Objection::harm(Defect::LeftStopped));
    }
    if !window.is_after_subject || window.was_held {
        return None;
    }
    // A tracer of the scenario's own stops threads as it pleases.
    let is_stopped = |thread: &&Thread| thread.state == State::Stopped && window.own_tracer.is_none();
    let is_traced = |thread: &&Thread| thread.tracer.is_some() && thread.tracer != window.own_tracer;
    let threads = || window.threads_after.iter();
    let (defect, thread) = match threads().find(is_stopped) {
        Some(thread) => (Defect::LeftStopped, thread),
        None => (Defect::LeftTraced, threads().find(is_traced)?),
    };
    let tracer = thread.tracer.map(|tracer| format!(", by process {tracer}")).unwrap_or_default();
    let detail = format!("thread {} of process {}{tracer}", thread.tid, window.pid);
    // A helper of the subject may take a moment longer to let go.
    Some(Objection::harm(defect).detail(detail).doubt(Doubt::PassingChange))
}
