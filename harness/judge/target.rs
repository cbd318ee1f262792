//! Puts a target's own crash or hang into words. Whether the subject caused it is for a control to show.

use super::failing_exit::FailingExit;
use super::verdict::Fault;
use crate::model::Outcome;
use crate::os::Ending;
use crate::recording::{TargetEvent, TargetFailure};
use crate::text::complaint;

/// The name under which reports show whether the target got to its end.
pub const CHECK: &str = "target";

pub fn fault(observed: &TargetFailure) -> Fault {
    let mut fault = fault_of_event(&observed.event);
    let crash = observed.crash.iter().flat_map(|crash| &crash.lines);
    let mut lines: Vec<&str> = crash.chain([&fault.detail]).chain(&observed.watch_notes).map(String::as_str).collect();
    lines.retain(|line| !line.is_empty());
    fault.detail = lines.join("\n");
    fault.place = observed.crash.as_ref().and_then(|crash| crash.place.clone()).or(fault.place);
    fault
}

fn fault_of_event(event: &TargetEvent) -> Fault {
    let crash = |message: String| Fault::new(Outcome::TargetCrash, message);
    match event {
        TargetEvent::Ended { ending, stdout, stderr, handler_takeovers } => {
            let cause = matches!(ending, Ending::Status(_)).then(|| FailingExit::find(stdout, stderr)).flatten();
            Fault { place: cause.map(|cause| cause.to_string()), ..ended(*ending, stderr, handler_takeovers) }
        }
        TargetEvent::WorkerVanished { pid } => crash("a worker died".into()).detail(format!("it was process {pid}")),
        TargetEvent::WorkerCrashed { pid, signal, command, command_ending } => {
            let sequel = command_ending.map(|ending| format!("\nthe command itself {ending}")).unwrap_or_default();
            crash(format!("a worker {}", Ending::Signal(*signal)))
                .detail(format!("it was process {pid}: {command}{sequel}"))
        }
        TargetEvent::Hung { message, place, findings } => {
            Fault { place: place.clone(), ..Fault::new(Outcome::TargetHang, message) }.detail(findings.join("\n"))
        }
        TargetEvent::OutputMatched { pattern, line } => {
            Fault { is_verbatim: true, ..crash(format!("the output matches `{pattern}`")) }.detail(line)
        }
        TargetEvent::Garbled { problem } => crash("the target sent a garbled message".into()).detail(problem),
        TargetEvent::Unmet { reason } => Fault::new(Outcome::Unmet, reason),
        TargetEvent::Skipped { reason } => Fault::new(Outcome::Skip, reason),
    }
}

fn ended(ending: Ending, stderr: &str, handler_takeovers: &[String]) -> Fault {
    const LAST_LINES: usize = 12;
    let is_exception = stderr.contains("Traceback (most recent call last):") || stderr.contains("\nSyntaxError:");
    let cause = complaint(stderr).filter(|_| is_exception).map(|line| format!(": {line}")).unwrap_or_default();
    let lines: Vec<_> = stderr.lines().collect();
    let last_lines = lines[lines.len().saturating_sub(LAST_LINES)..].iter().copied();
    let detail: Vec<_> = handler_takeovers.iter().map(String::as_str).chain(last_lines).collect();
    Fault::new(Outcome::TargetCrash, format!("the target {ending}{cause}")).detail(detail.join("\n"))
}
