//! Watching a launch for crashes, and tying what the watch saw to the target's failure.

use super::launch::Launch;
use crate::diagnosis::{Diagnosis, HangDetector, Verdict, explain_caveat, short_command, summarize_crash};
use crate::os::{Caveat, Crash, Ending, is_fault};
use crate::recording::{CrashSummary, TargetEvent, TargetFailure};
use std::sync::Arc;
use std::time::Instant;

/// A shell reports a command that a signal killed with this status plus the signal's number.
const KILLED_STATUS: i32 = 128;

impl Launch {
    /// Adds what the watch knows about a failure.
    pub fn explain(&mut self, failure: TargetFailure) -> TargetFailure {
        let crash = self.crash_behind(&failure.event);
        TargetFailure { crash, watch_notes: self.watch_notes(&failure.event), ..failure }
    }

    /// The crash that explains this failure, if the watch saw one. It is kept for the bundle.
    fn crash_behind(&mut self, event: &TargetEvent) -> Option<CrashSummary> {
        let crashes = self.child.crashes();
        let of_process = |pid: u32| crashes.iter().find(|crash| crash.pid == pid);
        let crash: &Arc<Crash> = match *event {
            TargetEvent::WorkerCrashed { pid, .. } | TargetEvent::WorkerVanished { pid } => of_process(pid),
            // The crashes of a command's other processes have an event of their own, or were expected.
            TargetEvent::Ended { .. } if self.is_command => of_process(self.child.pid()),
            // The process that we started may be a launcher, or may have given up because a worker crashed.
            TargetEvent::Ended { .. } => of_process(self.child.pid()).or(crashes.last()),
            _ => None,
        }?;
        let who = match crash.pid == self.child.pid() {
            _ if self.is_command => short_command(&crash.command, &self.secrets),
            true => "the target".into(),
            false => format!("process {} of the target", crash.pid),
        };
        let mut summary = summarize_crash(crash, &who);
        // Otherwise one crash would have two signatures, by whether a subject was attached at that moment.
        if !self.is_watched_throughout {
            summary.place = None;
        }
        self.crash = Some((crash.clone(), summary.clone()));
        Some(summary)
    }

    /// What the user should know about the watch, given this failure.
    fn watch_notes(&self, event: &TargetEvent) -> Vec<String> {
        let signal = match *event {
            TargetEvent::Ended { ending: Ending::Signal(signal), .. } | TargetEvent::WorkerCrashed { signal, .. } => {
                signal
            }
            TargetEvent::Ended { ending: Ending::Status(status), .. } => status - KILLED_STATUS,
            _ => 0,
        };
        let lacks_stack = is_fault(signal) && self.crash.is_none();
        let mut caveats = self.child.watch_caveats();
        caveats.retain(|caveat| match caveat {
            Caveat::Unavailable(_) | Caveat::GaveWay(_) => lacks_stack,
            Caveat::Unprivileged(_) => true,
            Caveat::ShownAsTraced | Caveat::InterruptedCall => false,
        });
        let mut notes: Vec<_> = caveats.iter().map(|caveat| explain_caveat(caveat, &self.secrets)).collect();
        if lacks_stack && notes.is_empty() && (self.is_attached_to || !self.is_watched_throughout) {
            notes.push(
                "there is no stack of the crash: the watch for crashes gave way to the subject; try `--subject none`"
                    .into(),
            );
        }
        notes
    }

    /// The diagnosis must not see our own tracing, and pauses the target to read its native stacks.
    pub fn check_for_hang(&self, detector: &mut HangDetector) -> Option<Diagnosis> {
        if Instant::now() < detector.due() {
            return None;
        }
        self.child.suspend_watch();
        let mut diagnosis = detector.check();
        // The hook of chaos has state of its own, which makes a spin look like a computation.
        let may_be_chaos =
            diagnosis.as_ref().map_or(detector.is_long_silent(), |found| found.verdict != Verdict::Deadlocked);
        if may_be_chaos && self.end_chaos(detector) {
            diagnosis = None;
        }
        if diagnosis.is_none() && !self.is_attached_to {
            self.child.resume_watch();
        }
        diagnosis
    }

    /// Chaos may be why the target is out of time, so it ends, and the target gets all its time again. False if there
    /// is no chaos to end.
    fn end_chaos(&self, detector: &mut HangDetector) -> bool {
        let has_ended = self.chaos.as_ref().is_some_and(|chaos| chaos.end(self.child.keeper()));
        if has_ended {
            detector.restart();
        }
        has_ended
    }

    /// Leaves the target untraced, for a subject and for the checks of what the subject did to it.
    pub fn begin_attaching(&mut self) {
        self.is_attached_to = true;
        self.child.suspend_watch();
    }

    pub fn end_attaching(&mut self) {
        self.is_attached_to = false;
        self.child.resume_watch();
    }
}
