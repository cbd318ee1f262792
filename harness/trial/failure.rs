//! Observing a target's crash or hang, and keeping what it leaves.

use super::launch::Launch;
use super::{Flow, Stop};
use crate::dap;
use crate::diagnosis::{Diagnosis, FailureSnapshot, HangDetector, MAX_TIMEOUTS, Verdict};
use crate::model::Phase;
use crate::os::{Caveat, Ending, Finished, signal};
use crate::recording::{TargetEvent, TargetFailure};
use crate::text::complaint;
use latchrig_reader::target::Process;
use nix::sys::signal::Signal;
use std::time::{Duration, Instant};

impl Launch {
    /// Ends the trial with what has been seen of the target.
    pub fn stop_for(&self, event: TargetEvent) -> Stop {
        let watch_interfered = self.child.watch_caveats().iter().any(Caveat::is_interference);
        let failure =
            TargetFailure { phase: self.phase, event, crash: None, watch_notes: Vec::new(), watch_interfered };
        Stop::Target(Box::new(failure))
    }

    /// For a wait that has already lasted its whole timeout.
    pub fn hang(&mut self) -> Stop {
        self.child.suspend_watch();
        self.diagnosed(HangDetector::examine_now(self.child.keeper()))
    }

    pub fn diagnosed(&mut self, mut diagnosis: Diagnosis) -> Stop {
        let waited = humantime::format_duration(self.timeout);
        let neglected = dap::neglected(&dap::transcript(self.folder()));
        if !neglected.is_empty() {
            diagnosis.overrule(Verdict::AwaitingDebugger, neglected);
        }
        let mut findings = diagnosis.findings.clone();
        match diagnosis.verdict {
            Verdict::Deadlocked => {}
            Verdict::Progressing => findings.push("it may be slow, or in an endless loop".into()),
            _ if diagnosis.stands_despite_output => {}
            _ => findings.push(format!("it said nothing for {waited}")),
        }
        // A pool waits for ever for a worker that the kernel killed for its memory.
        findings
            .extend(self.deaths.iter().map(|death| format!("process {} {}", death.pid, Ending::Signal(death.signal))));
        let (message, place) = (diagnosis.verdict.message(), diagnosis.place());
        self.diagnosis = Some(diagnosis);
        self.stop_for(TargetEvent::Hung { message, place, findings })
    }

    /// A process has closed its channel, or the one that we started has ended.
    pub fn death(&mut self, index: usize) -> Stop {
        let patience = if index > 0 { Duration::ZERO } else { self.timeout };
        let ending = match self.child.wait(Instant::now() + patience) {
            Ok(Some(ending)) => ending,
            Ok(None) if index > 0 => return self.stop_for(TargetEvent::WorkerVanished { pid: self.peers[index].pid }),
            Ok(None) => return self.hang(),
            Err(error) => return Stop::Error(error),
        };
        self.secure_snapshot();
        let crate::os::Finished { stdout, stderr, .. } = self.settle_output();
        let handler_takeovers = self.handlers.takeovers().map(String::from).collect();
        self.stop_for(TargetEvent::Ended { ending, stdout, stderr, handler_takeovers })
    }

    /// Waits for a script that has passed its last checkpoint to exit.
    pub fn await_exit(&mut self) -> Flow<()> {
        match self.patiently(|launch, deadline| Ok(launch.child.wait(deadline)?))? {
            Ending::Status(0) => Ok(()),
            _ => Err(self.death(0)),
        }
    }

    /// Takes the evidence that needs live processes, unless it has been taken.
    pub fn secure_snapshot(&mut self) {
        if self.failure_snapshot.is_some() {
            return;
        }
        self.child.suspend_watch();
        let root = self.child.keeper();
        // A hung tree stays as it is. Any other would run on, and end, before the user got to it.
        if self.settings.hold && self.diagnosis.is_none() {
            Process::descendants(root).into_iter().for_each(|pid| signal(pid, Signal::SIGSTOP));
        }
        self.failure_snapshot =
            Some(FailureSnapshot::take(root, self.diagnosis.take(), self.settings.thorough, &self.secrets));
    }

    pub fn take_snapshot(&mut self) -> FailureSnapshot {
        self.secure_snapshot();
        let mut snapshot = self.failure_snapshot.replace(FailureSnapshot::default()).unwrap_or_default();
        if let Some((crash, summary)) = &self.crash {
            snapshot.add_crash(crash, summary, &self.secrets);
        }
        let peers = self.peers.iter().map(|peer| peer.pid);
        let pids: Vec<_> = self.deaths.iter().map(|death| death.pid).chain(peers).chain([self.child.pid()]).collect();
        // A JVM falls back on /tmp, whatever TMPDIR says.
        snapshot.add_crash_logs(
            &[&self.working_folder, self.folder(), "/tmp".as_ref()],
            &pids,
            self.started,
            &self.secrets,
        );
        snapshot
    }

    /// The output, without secrets. It ends every process, unless they are to be held.
    pub fn settle_output(&mut self) -> Finished {
        let is_held = self.settings.hold
            && self.failure_snapshot.is_some()
            && !Process::descendants(self.child.keeper()).is_empty();
        let finished = if is_held { self.child.so_far() } else { self.child.end() };
        self.without_secrets(finished)
    }

    pub fn without_secrets(&self, finished: Finished) -> Finished {
        let [stdout, stderr] = [&finished.stdout, &finished.stderr].map(|text| self.secrets.hide(&ends(text)));
        Finished { stdout, stderr, ..finished }
    }

    /// Secrets go first, since a complaint is cut to length and half of a secret would not be recognised.
    pub fn complaint_in(&self, finished: &Finished) -> Option<String> {
        [&finished.stderr, &finished.stdout].into_iter().find_map(|text| complaint(&self.secrets.hide(&ends(text))))
    }

    /// For a wait that starts now. The user's own code may take as long as it needs, unless a subject may be what
    /// holds it up.
    pub fn hang_detector(&self) -> HangDetector {
        let left = self.deadline.map(|deadline| deadline.saturating_sub(self.started.elapsed().unwrap_or_default()));
        let is_open_ended =
            self.is_users_own && (self.is_command || (self.phase == Phase::Run && !self.is_attached_to));
        let deadline = left.or((!is_open_ended).then_some(self.timeout * MAX_TIMEOUTS));
        HangDetector::new(self.child.keeper(), self.timeout, deadline)
    }

    /// Runs `wait` up to one deadline after another, until it gives something or the target is found to hang.
    pub fn patiently<T>(&mut self, mut wait: impl FnMut(&mut Self, Instant) -> Flow<Option<T>>) -> Flow<T> {
        let mut detector = self.hang_detector();
        loop {
            if let Some(found) = wait(self, detector.due())? {
                return Ok(found);
            }
            if let Some(diagnosis) = self.check_for_hang(&mut detector) {
                // The diagnosis itself took time.
                return wait(self, Instant::now())?.ok_or_else(|| self.diagnosed(diagnosis));
            }
        }
    }
}

/// A subject's answer may run to 64 MiB. That is too much to keep in a bundle, and slow to search for secrets.
fn ends(text: &str) -> std::borrow::Cow<'_, str> {
    const KEPT: usize = 256 << 10;
    let (head, tail) = (text.floor_char_boundary(KEPT), text.ceil_char_boundary(text.len().saturating_sub(KEPT)));
    if head >= tail {
        text.into()
    } else {
        format!("{}\n[{} bytes left out]\n{}", &text[..head], tail - head, &text[tail..]).into()
    }
}
