//! Takes the evidence of a failure that needs the processes alive, before they are ended.

use crate::trial::recording::{TargetEvent, TargetFailure};
use latchrig_base::redaction::Secrets;
use latchrig_inspect::diagnosis::{Examination, FailureSnapshot};
use latchrig_inspect::os::{self, signal};
use nix::sys::signal::Signal;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub struct Aftermath {
    /// The ancestor of all the processes.
    root: u32,
    /// Whether they are kept alive for a debugger.
    holds: bool,
    /// Whether to read the native stacks of each.
    is_thorough: bool,
    /// Where a JVM may have written its crash log.
    log_folders: Vec<PathBuf>,
    started: SystemTime,
    snapshot: Option<FailureSnapshot>,
}

impl Aftermath {
    pub fn new(root: u32, settings: super::Settings, folders: [&Path; 2]) -> Self {
        // A JVM falls back on /tmp, whatever TMPDIR says.
        let log_folders = folders.into_iter().chain([Path::new("/tmp")]).map(PathBuf::from).collect();
        let started = SystemTime::now();
        Self { root, holds: settings.hold, is_thorough: settings.thorough, log_folders, started, snapshot: None }
    }

    /// Whether processes have failed, and are being kept.
    pub fn is_holding(&self) -> bool {
        self.holds && self.snapshot.is_some() && !os::living(self.root).is_empty()
    }

    /// Takes the snapshot, unless it has been taken. The watch for crashes must be suspended.
    pub fn secure(&mut self, hang: Option<&Examination>, secrets: &Secrets) {
        if self.snapshot.is_some() {
            return;
        }
        // A hung tree stays as it is. Any other would run on, and end, before the user got to it.
        if self.holds && hang.is_none() {
            os::living(self.root).into_iter().for_each(|pid| signal(pid, Signal::SIGSTOP));
        }
        self.snapshot = Some(FailureSnapshot::take(self.root, hang, self.is_thorough, secrets));
    }

    /// The snapshot, with the crash and the crash logs of any of `pids`.
    pub fn take(&mut self, failure: Option<&TargetFailure>, pids: &[u32], secrets: &Secrets) -> FailureSnapshot {
        match failure.map(|failure| &failure.event) {
            Some(TargetEvent::Hung(examination)) => self.secure(Some(examination), secrets),
            _ => self.secure(None, secrets),
        }
        let mut snapshot = self.snapshot.replace(FailureSnapshot::default()).unwrap_or_default();
        if let Some(crash) = failure.and_then(|failure| failure.crash.as_ref()) {
            snapshot.add_crash(crash, secrets);
        }
        snapshot.add_crash_logs(&self.log_folders, pids, self.started, secrets);
        snapshot
    }
}
