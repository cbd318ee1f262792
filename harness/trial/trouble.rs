//! Putting a target's crash or hang into words, and keeping what it leaves.

use super::Flow;
use super::launch::Launch;
use crate::dap;
use crate::diagnosis::{Diagnosis, FailureSnapshot, HangDetector, Verdict};
use crate::error::Result;
use crate::os::{self, Ending, Finished, interrupt, signal};
use crate::outcome::{Failure, Outcome};
use crate::text::complaint;
use latchrig_reader::target::Process;
use nix::sys::signal::Signal;
use std::fmt;
use std::time::{Duration, Instant};

/// A failed launch whose processes are kept for a debugger. Dropping it ends them.
pub struct Held {
    launch: Launch,
}

impl fmt::Debug for Held {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.pids()).finish()
    }
}

impl Held {
    pub fn pids(&self) -> Vec<u32> {
        let mut pids = Process::descendants(self.launch.child.keeper());
        // A zombie is nothing to debug.
        pids.retain(|&pid| !os::threads(pid).is_empty());
        pids
    }

    pub fn tree(&self) -> String {
        FailureSnapshot::tree(self.launch.child.keeper(), &self.launch.secrets)
    }

    /// Until Ctrl-C, or until none of the processes is left.
    pub fn wait(&self) {
        while !self.pids().is_empty() && interrupt::sleep_until(Instant::now() + Duration::from_millis(250)).is_ok() {}
    }
}

impl Launch {
    /// For a wait that has already lasted its whole timeout.
    pub fn hang(&mut self) -> Failure {
        self.diagnosed(HangDetector::examine_now(self.child.keeper()))
    }

    pub fn diagnosed(&mut self, mut diagnosis: Diagnosis) -> Failure {
        let waited = humantime::format_duration(self.timeout);
        let mut lines = dap::neglected(&dap::transcript(self.folder()));
        if !lines.is_empty() {
            diagnosis.verdict = Verdict::AwaitingDebugger;
        }
        lines.extend(diagnosis.findings.iter().cloned());
        lines.push(match diagnosis.verdict {
            Verdict::Progressing => format!("it may be slow, or in an endless loop; its timeout is {waited}"),
            _ => format!("it said nothing for {waited}"),
        });
        // A pool waits for ever for a worker that the kernel killed for its memory.
        lines.extend(self.deaths.iter().map(|death| format!("process {} {}", death.pid, Ending::Signal(death.signal))));
        let failure = self.failure(Outcome::TargetHang, &diagnosis.verdict.message());
        self.diagnosis = Some(diagnosis);
        failure.detail(lines.join("\n"))
    }

    pub fn overtime(&self, limit: Duration) -> Failure {
        let detail =
            format!("it was given {}; if it needs longer, raise the timeout", humantime::format_duration(limit));
        self.failure(Outcome::TargetHang, &Verdict::Progressing.message()).detail(detail)
    }

    /// A process has closed its line, or the one that we started has ended.
    pub fn death(&mut self, index: usize) -> Result<Failure> {
        if index > 0 && !self.child.has_ended()? {
            let pid = self.peers[index].pid;
            return Ok(self.failure(Outcome::TargetCrash, "a worker died").detail(format!("it was process {pid}")));
        }
        let Some(ending) = self.child.wait(Instant::now() + self.timeout)? else { return Ok(self.hang()) };
        self.secure_scene();
        let stderr = self.settle_output().stderr;
        let is_exception = stderr.contains("Traceback (most recent call last):") || stderr.contains("\nSyntaxError:");
        let cause = complaint(&stderr).filter(|_| is_exception).map(|line| format!(": {line}")).unwrap_or_default();
        let last_lines = Vec::from_iter(stderr.lines().rev().take(12)).into_iter().rev();
        let lines: Vec<_> = self.handlers.takeovers().chain(last_lines).collect();
        Ok(self.failure(Outcome::TargetCrash, &format!("the target {ending}{cause}")).detail(lines.join("\n")))
    }

    /// Takes the evidence that needs live processes, unless it has been taken.
    pub fn secure_scene(&mut self) {
        if self.scene.is_some() {
            return;
        }
        let root = self.child.keeper();
        // A hung tree stays as it is. Any other would run on, and end, before the user got to it.
        if self.settings.hold && self.diagnosis.is_none() {
            Process::descendants(root).into_iter().for_each(|pid| signal(pid, Signal::SIGSTOP));
        }
        self.scene = Some(FailureSnapshot::take(root, self.diagnosis.take(), self.settings.thorough, &self.secrets));
    }

    pub fn take_scene(&mut self) -> FailureSnapshot {
        self.secure_scene();
        let mut scene = self.scene.replace(FailureSnapshot::default()).unwrap_or_default();
        let peers = self.peers.iter().map(|peer| peer.pid);
        let pids: Vec<_> = self.deaths.iter().map(|death| death.pid).chain(peers).chain([self.child.pid()]).collect();
        // A JVM falls back on /tmp, whatever TMPDIR says.
        scene.add_crash_logs(
            &[&self.working_folder, self.folder(), "/tmp".as_ref()],
            &pids,
            self.started,
            &self.secrets,
        );
        scene
    }

    /// The output, without secrets. It ends every process, unless they are to be held.
    pub fn settle_output(&mut self) -> Finished {
        let is_held =
            self.settings.hold && self.scene.is_some() && !Process::descendants(self.child.keeper()).is_empty();
        let finished = if is_held { self.child.so_far() } else { self.child.end() };
        self.without_secrets(finished)
    }

    pub fn without_secrets(&self, finished: Finished) -> Finished {
        let [stdout, stderr] = [&finished.stdout, &finished.stderr].map(|text| self.secrets.hide(&ends(text)));
        Finished { stdout, stderr, ..finished }
    }

    pub fn into_held(self) -> Option<Held> {
        self.settings.hold.then_some(Held { launch: self })
    }

    /// Runs `wait` up to one deadline after another, until it gives something or the target is found to hang.
    pub fn patiently<T>(&mut self, mut wait: impl FnMut(&mut Self, Instant) -> Flow<Option<T>>) -> Flow<T> {
        let mut detector = HangDetector::new(self.child.keeper(), self.timeout);
        loop {
            if let Some(found) = wait(self, detector.due())? {
                return Ok(found);
            }
            if let Some(diagnosis) = detector.check() {
                // The diagnosis itself took time.
                return wait(self, Instant::now())?.ok_or_else(|| self.diagnosed(diagnosis).into());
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
