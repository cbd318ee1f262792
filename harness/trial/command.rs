//! Following a user's own command to its end. It has no line to us, so all that we know of it is seen from outside.

use super::judge::Mismatch;
use super::session::Session;
use super::{Exchange, Flow};
use crate::diagnosis::HangDetector;
use crate::error::Context;
use crate::os::{self, Death, Ending, Family, State, interrupt};
use crate::outcome::{Failure, Outcome, Phase};
use crate::text::{excerpt, shell_line};
use latchrig_reader::target::Process;
use latchrig_reader::{Error as ReadError, Reader};
use nix::sys::signal::Signal::{self, SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
use std::collections::HashMap;
use std::time::{Duration, Instant};

const GLANCE: Duration = Duration::from_millis(10);
/// Programs end their own workers with other signals, SIGKILL too, as a matter of course.
const FAULTS: [Signal; 7] = [SIGSEGV, SIGABRT, SIGBUS, SIGILL, SIGFPE, SIGSYS, SIGTRAP];
/// Past its timeout, a command that has printed this much is not given more time for printing.
const FLOOD: u64 = 64 << 20;
/// How long a process that is ending may take to show it, before a failed attach is held against the subject.
const FAREWELL: Duration = Duration::from_millis(250);
/// How long a helper of the subject may take to let go.
const GRACE: Duration = Duration::from_millis(500);
/// After this long, a Python that our reader cannot read is attached to all the same.
const START_UP: Duration = Duration::from_secs(5);

/// The processes of the tree, taken in turn.
#[derive(Default)]
struct Rota {
    left: Vec<u32>,
    unreadable_since: HashMap<u32, Instant>,
}

impl Session<'_> {
    pub fn follow_command(&mut self) -> Flow<()> {
        let (start, root, timeout) = (Instant::now(), self.launch.child.keeper(), self.launch.timeout);
        let family = Family::follow(root).doing("watch the command's processes")?;
        let attaches = self.imitating.is_none() && !self.plan.case.subject.is_nobody();
        let (mut detector, mut rota, mut printed) = (HangDetector::new(root, timeout).trusting(), Rota::default(), 0);
        loop {
            self.launch.phase = Phase::Run;
            let ending = self.launch.child.wait(Instant::now() + GLANCE)?;
            self.launch.deaths = family.deaths();
            self.check_deaths(ending)?;
            if ending.is_some() {
                return self.judge_ending(ending);
            }
            self.check_output()?;
            let has_printed = std::mem::replace(&mut printed, self.launch.printed.bytes()) != printed;
            if has_printed {
                detector.reset();
            }
            if let Some(diagnosis) = detector.check() {
                // The diagnosis itself took time.
                if self.launch.child.has_ended()? || self.launch.printed.bytes() != printed {
                    continue;
                }
                return Err(self.launch.diagnosed(diagnosis).into());
            }
            if printed > FLOOD && start.elapsed() > timeout {
                let detail = format!("it had printed {} MiB; if it should, raise the timeout", printed >> 20);
                return Err(self
                    .launch
                    .failure(Outcome::TargetHang, "the target prints without end")
                    .detail(detail)
                    .into());
            }
            // A silent command is for the detector to diagnose.
            if has_printed && detector.is_over() {
                return Err(self.launch.overtime(detector.limit()).into());
            }
            if attaches && !detector.is_examining() {
                self.attach_to_next(&mut rota)?;
            }
        }
    }

    /// A worker's death comes before the command's own, which is likely to be a result of it.
    fn check_deaths(&self, ending: Option<Ending>) -> Flow<()> {
        let is_fault = |death: &&Death| FAULTS.iter().any(|&fault| fault as i32 == death.signal);
        let mut workers = self.launch.deaths.iter().filter(|death| death.pid != self.launch.child.pid());
        let Some(death) = workers.find(is_fault) else { return Ok(()) };
        let command = excerpt(&self.launch.secrets.hide(&shell_line(&death.command)), 1);
        let sequel = ending.map(|ending| format!("\nthe command itself {ending}")).unwrap_or_default();
        let failure = self.launch.failure(Outcome::TargetCrash, &format!("a worker {}", Ending::Signal(death.signal)));
        Err(failure.detail(format!("it was process {}: {command}{sequel}", death.pid)).into())
    }

    fn judge_ending(&mut self, ending: Option<Ending>) -> Flow<()> {
        // All the output must be in before it is judged, and that takes ending whatever is left.
        let is_failure = ending != Some(Ending::Status(0)) || self.check_output().is_err();
        if is_failure {
            self.launch.secure_scene();
        }
        self.launch.settle_output();
        self.check_output()?;
        if is_failure { Err(self.launch.death(0)?.into()) } else { Ok(()) }
    }

    fn check_output(&self) -> Flow<()> {
        let fail_on = self.plan.case.scenario.command().and_then(|command| command.fail_on.as_ref());
        let (Some(line), Some(pattern)) = (self.launch.printed.matched(), fail_on) else {
            return Ok(());
        };
        let detail = excerpt(&self.launch.secrets.hide(&line), 1);
        Err(Failure::new(Outcome::TargetCrash, Phase::Run, format!("the output matches `{pattern}`"))
            .detail(detail)
            .into())
    }

    fn attach_to_next(&mut self, rota: &mut Rota) -> Flow<()> {
        if rota.left.is_empty() {
            // Under Yama, only the process that we started has named us as its tracer.
            let is_restricted = os::yama_scope() == Some(1) && !os::may_trace_anything();
            let child = &self.launch.child;
            rota.left = if is_restricted { vec![child.pid()] } else { Process::descendants(child.keeper()) };
        }
        while let Some(pid) = rota.left.pop() {
            if let Some(occupation) = self.occupation(pid, rota) {
                return self.attach_to_member(pid, occupation, rota);
            }
        }
        Ok(())
    }

    /// What the process is in the middle of: its command, then its outermost call. `None` unless it is running a program
    /// on a Python that the subject claims. As it starts, it runs one thing after another, with no stack in between.
    fn occupation(&self, pid: u32, rota: &mut Rota) -> Option<Vec<String>> {
        Process::descendants(self.launch.child.keeper()).contains(&pid).then_some(())?;
        let mut occupation = os::command_of(pid);
        match Reader::attach(pid).and_then(|mut reader| reader.dump()) {
            Ok(dump) => {
                let root = dump.threads.iter().find_map(|thread| thread.frames.last())?;
                occupation.extend([root.file.clone(), root.function.clone()]);
                let is_starting = root.file.starts_with("<frozen ") && root.file != "<frozen runpy>";
                let is_ending = dump.runtimes.iter().any(|runtime| runtime.finalizing);
                let is_claimed = dump.python.parse().is_ok_and(|version| self.plan.tool.claims_version(&version));
                (is_claimed && !is_starting && !is_ending).then_some(occupation)
            }
            Err(ReadError::Inconsistent { .. } | ReadError::Unreadable { .. } | ReadError::Limit { .. }) => {
                (rota.unreadable_since.entry(pid).or_insert_with(Instant::now).elapsed() > START_UP)
                    .then_some(occupation)
            }
            Err(_) => None,
        }
    }

    fn attach_to_member(&mut self, pid: u32, occupation: Vec<String>, rota: &mut Rota) -> Flow<()> {
        let (manifest, was_held) = (self.plan.tool.manifest(), held(pid).is_some());
        self.launch.phase = Phase::Attach;
        let mut run = self.start_subject(&manifest.command, pid, 0)?;
        let finished = run.child.wait_within_limit(Instant::now() + self.subject_timeout())?.is_some();
        let answer = self
            .end_after(&mut run, |session| if finished && !was_held { session.await_release(pid) } else { Ok(()) })?;
        let mut exchange = run.exchange;
        let Err(failure) = self.judge_without_truth(&answer, &mut exchange) else { return self.count(None) };
        if !matches!(failure.outcome(), Outcome::Hang | Outcome::Skip) {
            interrupt::sleep_until(Instant::now() + FAREWELL)?;
            if self.occupation(pid, rota) != Some(occupation) {
                return Ok(());
            }
        }
        let message = crate::outcome::generalize(&failure.signature.message, &[pid]);
        self.count(Some((exchange, Failure::new(failure.outcome(), Phase::Attach, message).detail(failure.detail))))
    }

    fn judge_without_truth(&self, answer: &str, exchange: &mut Exchange) -> Result<(), Failure> {
        let manifest = self.plan.tool.manifest();
        self.check_ending(&exchange.finished, &manifest.success)?;
        let stacks = manifest.output.stacks(answer);
        exchange.reported =
            stacks.map_err(|problem| self.wrong(Mismatch::new("the answer cannot be read", problem)))?;
        if exchange.reported.is_empty() { Err(self.wrong(Mismatch::new("no stack was reported", ""))) } else { Ok(()) }
    }

    fn await_release(&self, pid: u32) -> Flow<()> {
        let deadline = Instant::now() + GRACE;
        while let Some(state) = held(pid) {
            if Instant::now() >= deadline {
                let failure = self.launch.failure(Outcome::Harm, &format!("the target was left {state}"));
                return Err(failure.detail(format!("it was process {pid}")).into());
            }
            interrupt::sleep_until(Instant::now() + GLANCE)?;
        }
        Ok(())
    }
}

fn held(pid: u32) -> Option<&'static str> {
    let threads = os::threads(pid);
    let stopped = threads.iter().any(|thread| thread.state == State::Stopped).then_some("stopped");
    stopped.or(threads.iter().any(|thread| thread.tracer.is_some()).then_some("traced"))
}
