//! Watching a launch for crashes, and tying what the watch saw to the target's failure.

use super::launch::Launch;
use crate::diagnosis::{Examination, HangDetector, HangKind, ObservedCrash, Role};
use crate::recording::{TargetEvent, TargetFailure};
use std::sync::Arc;
use std::time::Instant;

impl Launch {
    /// Adds what the watch knows about a failure.
    pub fn observed_failure(&mut self, event: TargetEvent) -> TargetFailure {
        self.crash = self.crash_behind(&event).map(Arc::new);
        let caveats = self.child.watch_caveats();
        TargetFailure {
            phase: self.phase,
            event,
            crash: self.crash.clone(),
            caveats,
            was_attached_to: self.is_attached_to,
        }
    }

    /// The crash that explains this failure, if the watch saw one.
    fn crash_behind(&self, event: &TargetEvent) -> Option<ObservedCrash> {
        let crashes = self.child.crashes();
        let of_process = |pid: u32| crashes.iter().find(|crash| crash.pid == pid);
        let crash = match event {
            TargetEvent::WorkerCrashed { death, .. } => of_process(death.pid),
            TargetEvent::WorkerVanished { pid } => of_process(*pid),
            // The crashes of a command's other processes have an event of their own, or were expected.
            TargetEvent::Ended { .. } if self.is_command => of_process(self.child.pid()),
            // The process that we started may be a launcher, or may have given up because a worker crashed.
            TargetEvent::Ended { .. } => of_process(self.child.pid()).or(crashes.last()),
            _ => None,
        }?;
        let role = match crash.pid == self.child.pid() {
            _ if self.is_command => Role::Command,
            true => Role::Target,
            false => Role::Worker,
        };
        let mut crash = (**crash).clone();
        self.secrets.hide_in_command_line(&mut crash.command);
        Some(ObservedCrash::new(crash, role))
    }

    /// The diagnosis must not see our own tracing, and pauses the target to read its native stacks.
    pub fn check_for_hang(&self, detector: &mut HangDetector) -> Option<Examination> {
        if Instant::now() < detector.due() {
            return None;
        }
        self.child.suspend_watch();
        let mut examination = detector.check();
        // The hook of chaos has state of its own, which makes a spin look like a computation.
        let may_be_chaos = examination
            .as_ref()
            .map_or(detector.is_long_silent(), |found| found.diagnose().kind != HangKind::Deadlocked);
        if may_be_chaos && self.end_chaos(detector) {
            examination = None;
        }
        if examination.is_none() && !self.is_attached_to {
            self.child.resume_watch();
        }
        examination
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
