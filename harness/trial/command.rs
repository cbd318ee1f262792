//! Following a user's own command to its end. It has no channel to us, so all that we know of it is seen from outside.

use super::follower::{Follower, Opportunity};
use super::launch::Launch;
use super::{Flow, Plan};
use crate::diagnosis::HangDetector;
use crate::error::Context;
use crate::model::Phase;
use crate::os::{self, Death, Ending, Family, interrupt};
use crate::recording::{Knowledge, TargetEvent};
use crate::text::{excerpt, shell_line};
use latchrig_reader::target::Process;
use latchrig_reader::{Error as ReadError, Reader};
use std::collections::HashMap;
use std::time::{Duration, Instant};

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// Past its timeout, a command that has printed this much is not given more time for printing.
const FLOOD: u64 = 64 << 20;
/// After this long, a Python that our reader cannot read is attached to all the same.
const START_UP: Duration = Duration::from_secs(5);

pub struct CommandFollower<'a> {
    plan: &'a Plan,
    start: Instant,
    family: Family,
    hang_detector: HangDetector,
    /// How many bytes it had printed at the last look.
    printed: u64,
    /// `None` if nothing is to attach.
    queue: Option<AttachQueue>,
}

/// The processes of the tree, taken in turn.
#[derive(Default)]
struct AttachQueue {
    waiting: Vec<u32>,
    unreadable_since: HashMap<u32, Instant>,
    /// The process that was last taken, and what it was running then.
    current: Option<(u32, Activity)>,
}

/// What a process is in the middle of: its command, then its outermost call.
type Activity = Vec<String>;

impl<'a> CommandFollower<'a> {
    pub fn new(plan: &'a Plan, launch: &Launch, attaches: bool) -> Flow<Self> {
        let root = launch.child.keeper();
        Ok(Self {
            plan,
            start: Instant::now(),
            family: Family::follow(root).doing("watch the command's processes")?,
            hang_detector: HangDetector::new(root, launch.timeout).trusting(),
            printed: 0,
            queue: attaches.then(AttachQueue::default),
        })
    }

    fn conclude(&self, launch: &mut Launch, ending: Ending) -> Flow<()> {
        // All the output must be in before it is searched, and that takes ending whatever is left.
        let has_failed = ending != Ending::Status(0) || launch.printed.matched().is_some();
        if has_failed {
            launch.secure_snapshot();
        }
        launch.settle_output();
        self.search_output(launch)?;
        if has_failed { Err(launch.death(0)) } else { Ok(()) }
    }

    fn search_output(&self, launch: &Launch) -> Flow<()> {
        let fail_on = self.plan.case.scenario.command().and_then(|command| command.fail_on.as_ref());
        let (Some(line), Some(pattern)) = (launch.printed.matched(), fail_on) else {
            return Ok(());
        };
        let line = excerpt(&launch.secrets.hide(&line), 1);
        Err(launch.stop_for(TargetEvent::OutputMatched { pattern: pattern.to_string(), line }))
    }

    fn watch_for_a_hang(&mut self, launch: &mut Launch) -> Flow<()> {
        let has_printed = launch.printed.bytes() != self.printed;
        self.printed = launch.printed.bytes();
        if has_printed {
            self.hang_detector.reset();
        }
        self.hang_detector.note_deaths(&launch.deaths);
        if let Some(diagnosis) = launch.check_for_hang(&mut self.hang_detector) {
            // The diagnosis itself took time.
            let has_moved_on = launch.child.has_ended()? || launch.printed.bytes() != self.printed;
            if !has_moved_on {
                return Err(launch.diagnosed(diagnosis));
            }
            launch.child.resume_watch();
            return Ok(());
        }
        let is_flooding = self.printed > FLOOD && self.start.elapsed() > launch.timeout;
        // A silent command is for the detector to diagnose.
        let is_overdue = has_printed && self.hang_detector.is_over();
        if (is_flooding || is_overdue) && launch.end_chaos(&mut self.hang_detector) {
            self.start = Instant::now();
            return Ok(());
        }
        if is_flooding {
            return Err(launch.stop_for(TargetEvent::PrintedWithoutEnd { bytes: self.printed }));
        }
        if is_overdue {
            launch.child.suspend_watch();
            return Err(launch.diagnosed(self.hang_detector.examine_at_the_limit()));
        }
        Ok(())
    }
}

impl Follower for CommandFollower<'_> {
    fn next(&mut self, launch: &mut Launch) -> Flow<Option<Opportunity>> {
        loop {
            launch.phase = Phase::Run;
            let ending = launch.child.wait(Instant::now() + POLL_INTERVAL)?;
            launch.deaths = self.family.deaths();
            // A worker's death comes before the command's own, which is likely to be a result of it.
            if let Some(event) = crashed_worker(launch, ending) {
                return Err(launch.stop_for(event));
            }
            if let Some(ending) = ending {
                return self.conclude(launch, ending).map(|()| None);
            }
            self.search_output(launch)?;
            self.watch_for_a_hang(launch)?;
            // An attach would disturb the detector's two looks.
            let queue = self.queue.as_mut().filter(|_| !self.hang_detector.is_examining());
            if let Some(pid) = queue.and_then(|queue| queue.take(self.plan, launch)) {
                return Ok(Some(Opportunity::InPassing { pid, knowledge: Knowledge::Command }));
            }
        }
    }

    fn is_ending(&mut self, launch: &mut Launch, patience: Duration) -> Flow<bool> {
        let Some(queue) = &mut self.queue else { return Ok(false) };
        let Some((pid, activity)) = queue.current.clone() else { return Ok(false) };
        interrupt::sleep_until(Instant::now() + patience)?;
        Ok(queue.activity(self.plan, launch, pid) != Some(activity))
    }
}

fn crashed_worker(launch: &Launch, command_ending: Option<Ending>) -> Option<TargetEvent> {
    // The watch misses no worker, however short its life. One that is writing a core is let finish.
    let crashes = launch.child.crashes().into_iter().filter(|crash| crash.is_held || os::threads(crash.pid).is_empty());
    let watched =
        crashes.map(|crash| Death { pid: crash.pid, command: crash.command.clone(), signal: crash.fatal_signal });
    let mut deaths = watched.chain(launch.deaths.iter().cloned());
    let death = deaths.find(|death| death.pid != launch.child.pid() && os::is_fault(death.signal))?;
    let command = excerpt(&launch.secrets.hide(&shell_line(&death.command)), 1);
    Some(TargetEvent::WorkerCrashed { pid: death.pid, signal: death.signal, command, command_ending })
}

impl AttachQueue {
    /// The next process that the subject can be asked to read.
    fn take(&mut self, plan: &Plan, launch: &Launch) -> Option<u32> {
        if self.waiting.is_empty() {
            let child = &launch.child;
            self.waiting = if os::subjects_reach_only_the_first_process() {
                vec![child.pid()]
            } else {
                Process::descendants(child.keeper())
            };
        }
        while let Some(pid) = self.waiting.pop() {
            if let Some(activity) = self.activity(plan, launch, pid) {
                self.current = Some((pid, activity));
                return Some(pid);
            }
        }
        None
    }

    /// `None` unless the process is running a program on a Python that the subject claims. As Python starts, it runs
    /// one thing after another, with no stack in between.
    fn activity(&mut self, plan: &Plan, launch: &Launch, pid: u32) -> Option<Activity> {
        if !Process::descendants(launch.child.keeper()).contains(&pid) {
            return None;
        }
        let mut activity = os::command_of(pid);
        match Reader::attach(pid).and_then(|mut reader| reader.dump()) {
            Ok(dump) => {
                let root = dump.threads.iter().find_map(|thread| thread.frames.last())?;
                activity.extend([root.file.clone(), root.function.clone()]);
                let is_starting = root.file.starts_with("<frozen ") && root.file != "<frozen runpy>";
                let is_ending = dump.runtimes.iter().any(|runtime| runtime.finalizing);
                let is_claimed = dump.python.parse().is_ok_and(|version| plan.tool.claims_version(&version));
                (is_claimed && !is_starting && !is_ending).then_some(activity)
            }
            Err(ReadError::Inconsistent { .. } | ReadError::Unreadable { .. } | ReadError::Limit { .. }) => {
                let since = self.unreadable_since.entry(pid).or_insert_with(Instant::now);
                (since.elapsed() > START_UP).then_some(activity)
            }
            Err(_) => None,
        }
    }
}
