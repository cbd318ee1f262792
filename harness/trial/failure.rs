//! Observing a target's crash or hang, and keeping what it leaves.

use super::launch::Launch;
use super::{Flow, Stop};
use crate::dap;
use crate::diagnosis::{Examination, FailureSnapshot, HangDetector, MAX_TIMEOUTS};
use crate::model::Phase;
use crate::os::{self, Ending, Finished, signal};
use crate::recording::TargetEvent;
use crate::text::ends;
use nix::sys::signal::Signal;
use std::sync::Arc;
use std::time::{Duration, Instant};

impl Launch {
    /// Ends the trial with what has been seen of the target.
    pub fn stop_for(&self, event: TargetEvent) -> Stop {
        Stop::Target(Box::new(event))
    }

    /// For a wait that has already lasted its whole timeout.
    pub fn hang(&mut self) -> Stop {
        self.child.suspend_watch();
        self.diagnosed(HangDetector::examine_now(self.child.keeper(), self.timeout))
    }

    pub fn diagnosed(&mut self, mut examination: Examination) -> Stop {
        examination.neglected = dap::neglected(&dap::transcript(self.folder()));
        examination.read_stacks_of_parties();
        let examination = Arc::new(examination);
        self.examination = Some(examination.clone());
        self.stop_for(TargetEvent::Hung(examination))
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
        let Finished { stdout, stderr, .. } = self.settle_output();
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
        if self.settings.hold && self.examination.is_none() {
            os::living(root).into_iter().for_each(|pid| signal(pid, Signal::SIGSTOP));
        }
        self.failure_snapshot =
            Some(FailureSnapshot::take(root, self.examination.as_deref(), self.settings.thorough, &self.secrets));
    }

    pub fn take_snapshot(&mut self) -> FailureSnapshot {
        self.secure_snapshot();
        let mut snapshot = self.failure_snapshot.replace(FailureSnapshot::default()).unwrap_or_default();
        if let Some(crash) = &self.crash {
            snapshot.add_crash(crash, &self.secrets);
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

    /// The output. It ends every process, unless they are to be held.
    pub fn settle_output(&mut self) -> Finished {
        let is_held =
            self.settings.hold && self.failure_snapshot.is_some() && !os::living(self.child.keeper()).is_empty();
        if is_held { self.child.so_far() } else { self.child.end() }
    }

    pub fn without_secrets(&self, finished: Finished) -> Finished {
        let [stdout, stderr] = [&finished.stdout, &finished.stderr].map(|text| self.secrets.hide(&ends(text)));
        Finished { stdout, stderr, ..finished }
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
            if let Some(examination) = self.check_for_hang(&mut detector) {
                // The examination itself took time.
                return wait(self, Instant::now())?.ok_or_else(|| self.diagnosed(examination));
            }
        }
    }
}
