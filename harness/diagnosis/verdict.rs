//! From two looks at a tree to a cause. It goes by counters, since a share of the processor says nothing under load.

use super::{Look, memory, pause, python_threads, signal_names};
use crate::os::{Activity, Census, Member, Thread};
use latchrig_reader::Frame;
use std::collections::HashMap;
use std::time::Duration;

/// Of the threads that a verdict rests on, this many are named.
const NAMED: usize = 8;
/// Where debugpy holds a process until a client has set up its session.
const DEBUGGER_WAITS: [&str; 3] = ["wait_for_ready_to_run", "wait_for_client", "block_until_configuration_done"];
/// A thread that waits in one of these is idle, or waits for another thread to finish.
const IDLING_FILES: [&str; 3] = ["/threading.py", "/queue.py", "/concurrent/futures/thread.py"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Stopped,
    AwaitingDebugger,
    Spinning,
    Deadlocked,
    /// For input, a timer or another process.
    Waiting,
    Progressing,
    /// There was no census to be had.
    Unknown,
}

impl Verdict {
    /// For a signature.
    pub fn message(self) -> String {
        let cause = match self {
            Self::Stopped => ": it is stopped",
            Self::AwaitingDebugger => ": it is waiting for a debugger",
            Self::Spinning => ": it is spinning",
            Self::Deadlocked => ": it is deadlocked",
            Self::Waiting => ": it is waiting",
            Self::Progressing => return "the target is still working, and ran out of time".into(),
            Self::Unknown => "",
        };
        format!("the target stopped making progress{cause}")
    }
}

pub struct Diagnosis {
    pub verdict: Verdict,
    /// One line for each thing that the verdict rests on.
    pub findings: Vec<String>,
    /// The threads that those lines name.
    pub(super) suspects: Vec<u32>,
    pub(super) looks: [Look; 2],
}

impl Diagnosis {
    /// Whether it is waiting in a loop, and not in one call.
    pub(super) fn woke(&self) -> bool {
        let [before, after] = &self.looks;
        self.verdict == Verdict::Waiting && changes(&before.census, &after.census).iter().any(Change::has_run)
    }
}

/// What one thread did between two censuses.
pub(super) struct Change<'a> {
    member: &'a Member,
    thread: &'a Thread,
    /// `None` for a new thread.
    was: Option<Activity>,
    activity: Activity,
    waits: u64,
    pub computed: Duration,
    pub queued: Duration,
}

pub(super) fn changes<'a>(before: &Census, after: &'a Census) -> Vec<Change<'a>> {
    let (earlier, unborn): (HashMap<_, _>, _) =
        (before.threads().map(|(member, thread)| (thread.tid, (member, thread))).collect(), Thread::default());
    let change = |(member, thread): (&'a Member, &'a Thread)| {
        let old = earlier.get(&thread.tid).copied();
        let start = old.map_or(&unborn, |(_, old)| old);
        Change {
            member,
            thread,
            was: old.map(|(member, old)| member.activity(old)),
            activity: member.activity(thread),
            waits: thread.waits.saturating_sub(start.waits),
            computed: thread.computed.saturating_sub(start.computed),
            queued: thread.queued.saturating_sub(start.queued),
        }
    };
    after.threads().map(change).collect()
}

impl Change<'_> {
    fn stayed(&self, activity: Activity) -> bool {
        self.was == Some(activity) && self.activity == activity
    }

    fn has_run(&self) -> bool {
        self.waits > 0 || !self.computed.is_zero()
    }

    pub fn is_starved(&self) -> bool {
        self.activity == Activity::Running && !self.has_run()
    }

    /// It wanted a processor all the time. It may have had to hand over the GIL now and then.
    fn is_hot(&self, window: Duration) -> bool {
        let never_slept = self.waits == 0 && self.stayed(Activity::Running);
        let mostly_ran = self.was.is_some() && self.computed + self.queued > window.mul_f64(0.75);
        !self.computed.is_zero() && (never_slept || (mostly_ran && self.computed > window / 20))
    }
}

type Finding = (Option<u32>, String);

struct Inquiry<'a> {
    before: &'a Look,
    after: &'a Look,
    changes: Vec<Change<'a>>,
}

pub(super) fn diagnose(before: Look, after: Look) -> Diagnosis {
    conclude(before, after, &is_computing)
}

/// `computes` says whether a hot thread is getting anywhere, given whether it is alone in its process.
pub(super) fn conclude(before: Look, after: Look, computes: &dyn Fn(u32, u32, bool) -> bool) -> Diagnosis {
    let inquiry = Inquiry { before: &before, after: &after, changes: changes(&before.census, &after.census) };
    let (verdict, mut found) = inquiry.verdict(computes);
    if found.len() > NAMED {
        let rest = found.split_off(NAMED).len();
        found.push((None, format!("and {rest} more")));
    }
    let (suspects, findings): (Vec<_>, _) = found.into_iter().unzip();
    Diagnosis { verdict, findings, suspects: suspects.into_iter().flatten().collect(), looks: [before, after] }
}

fn is_computing(pid: u32, tid: u32, is_alone: bool) -> bool {
    const SAMPLES: u32 = 8;
    // With other threads at work, a change in memory may be theirs.
    if let Some(counts) = is_alone.then(|| memory::counts(pid, tid)).flatten() {
        return counts;
    }
    let functions = |_| {
        pause(Duration::from_millis(10));
        Some(Vec::from_iter(python_threads(pid).remove(&tid)?.frames.into_iter().map(|frame| frame.function)))
    };
    Vec::from_iter((0..SAMPLES).filter_map(functions)).windows(2).any(|pair| pair[0] != pair[1])
}

fn is_idling(frame: &Frame) -> bool {
    IDLING_FILES.iter().any(|file| frame.file.ends_with(file))
}

impl Inquiry<'_> {
    fn verdict(&self, computes: &dyn Fn(u32, u32, bool) -> bool) -> (Verdict, Vec<Finding>) {
        if self.changes.is_empty() {
            return (Verdict::Unknown, Vec::new());
        }
        let window = self.after.census.taken - self.before.census.taken;
        let hot: Vec<_> = self.changes.iter().filter(|change| change.is_hot(window)).collect();
        // A debugger's own threads never rest, so what they do is no progress.
        let causes: [(_, &dyn Fn() -> _); 6] = [
            (Verdict::AwaitingDebugger, &|| self.awaiting_debugger()),
            (Verdict::Progressing, &|| self.progress(&hot, computes)),
            (Verdict::Stopped, &|| self.stopped()),
            (Verdict::Spinning, &|| self.spinning(&hot)),
            (Verdict::Deadlocked, &|| self.deadlocked()),
            (Verdict::Waiting, &|| self.waiting()),
        ];
        let mut found = causes.into_iter().map(|(verdict, find)| (verdict, find()));
        found.find(|(_, findings)| !findings.is_empty()).unwrap_or((Verdict::Unknown, Vec::new()))
    }

    fn finding(&self, change: &Change, does: &str) -> Finding {
        let frames = self.after.frames(change.thread.tid);
        let place = frames.iter().find(|frame| !is_idling(frame)).or(frames.first());
        let place = place.map(|frame| format!(", in {frame}")).unwrap_or_default();
        (Some(change.thread.tid), format!("{} {does}{place}", self.after.who(change.member, change.thread)))
    }

    fn each(&self, holds: impl Fn(&Change) -> bool, does: &str) -> Vec<Finding> {
        self.changes.iter().filter(|change| holds(change)).map(|change| self.finding(change, does)).collect()
    }

    fn siblings(&self, change: &Change) -> impl Iterator<Item = &Change<'_>> {
        let (pid, tid) = (change.member.pid, change.thread.tid);
        self.changes.iter().filter(move |other| other.member.pid == pid && other.thread.tid != tid)
    }

    fn awaiting_debugger(&self) -> Vec<Finding> {
        let is_wait = |frame: &Frame| DEBUGGER_WAITS.contains(&&*frame.function) && frame.file.contains("/debugpy/");
        let is_held = |change: &&Change| {
            [self.before, self.after].iter().all(|look| look.frames(change.thread.tid).iter().any(is_wait))
        };
        let line = |held: &Change| {
            let pid = held.member.pid;
            (Some(held.thread.tid), format!("process {pid} is held by debugpy until a client attaches to it"))
        };
        self.changes.iter().filter(is_held).map(line).collect()
    }

    fn progress(&self, hot: &[&Change], computes: &dyn Fn(u32, u32, bool) -> bool) -> Vec<Finding> {
        let (before, after) = (&self.before.census, &self.after.census);
        let pids = |census: &Census| Vec::from_iter(census.members.iter().map(|member| member.pid));
        if pids(before) != pids(after) {
            return vec![(None, "processes start and end".into())];
        }
        let has_traffic = |member: &&Member| before.member(member.pid).is_some_and(|old| old.traffic != member.traffic);
        if let Some(member) = after.members.iter().find(has_traffic) {
            return vec![(None, format!("process {} reads or writes", member.pid))];
        }
        let has_moved = |change: &Change| {
            let [old, new] = [self.before, self.after].map(|look| look.frames(change.thread.tid));
            let is_hot = hot.iter().any(|hot| hot.thread.tid == change.thread.tid);
            !is_hot && (change.was.is_none() || (change.has_run() && !old.is_empty() && !new.is_empty() && old != new))
        };
        let mut found = self.each(has_moved, "has moved on");
        found.extend(self.each(|change| change.is_starved(), "is ready to run, and gets no processor"));
        if found.is_empty() {
            let is_alone = |change: &Change| self.siblings(change).all(|other| !other.has_run());
            let computing = hot.iter().take(NAMED).find(|hot| computes(hot.member.pid, hot.thread.tid, is_alone(hot)));
            found.extend(computing.map(|change| self.finding(change, "computes, and its state keeps changing")));
        }
        found
    }

    fn stopped(&self) -> Vec<Finding> {
        self.each(|change| change.stayed(Activity::Stopped) && !change.has_run(), "is stopped")
    }

    fn spinning(&self, hot: &[&Change]) -> Vec<Finding> {
        let mut found = Vec::new();
        for change in hot {
            let does = format!("computed for {:.1} s without getting anywhere", change.computed.as_secs_f64());
            found.push(self.finding(change, &does));
        }
        let is_near = |change: &&Change| hot.iter().any(|hot| hot.member.pid == change.member.pid);
        for change in self.changes.iter().filter(is_near) {
            let undelivered = change.thread.pending & change.thread.blocked;
            if undelivered != 0 {
                found.push(self.finding(change, &format!("has {} pending and blocked", signal_names(undelivered))));
            }
        }
        found
    }

    /// In Python code of its own, and not in `join` or on an empty queue.
    fn wants_a_lock(&self, change: &Change) -> bool {
        change.stayed(Activity::Lock) && self.after.frames(change.thread.tid).first().is_some_and(|top| !is_idling(top))
    }

    /// Those that want the GIL wake every few milliseconds to ask for it, and get no further.
    fn is_stuck_with_the_gil(&self, holder: &Change) -> bool {
        let has_gil = |look: &&Look| look.stacks.get(&holder.thread.tid).is_some_and(|python| python.has_gil);
        let is_no_help = |other: &Change| match other.has_run() {
            true => other.member.pid == holder.member.pid && !self.after.frames(other.thread.tid).is_empty(),
            false => other.activity != Activity::Timer,
        };
        let is_stuck = holder.stayed(Activity::Lock) && !holder.has_run();
        is_stuck && [self.before, self.after].iter().all(has_gil) && self.changes.iter().all(is_no_help)
    }

    /// Who holds a lock cannot be seen from outside. So no thread may be left that could still release one.
    fn deadlocked(&self) -> Vec<Finding> {
        if self.changes.iter().any(Change::has_run) {
            return self.each(|change| self.is_stuck_with_the_gil(change), "holds the GIL, and waits for a lock");
        }
        let is_locked = |change: &Change| change.stayed(Activity::Lock);
        let has_timer = self.changes.iter().any(|change| change.activity == Activity::Timer);
        let is_stuck = |change: &Change| {
            let others = || self.siblings(change);
            // A main thread often sleeps, or joins with a timeout, while the others work.
            let is_cycle = self.wants_a_lock(change)
                && others().any(|other| self.wants_a_lock(other))
                && others().all(|other| is_locked(other) || other.thread.is_main);
            is_cycle || (!has_timer && is_locked(change) && others().all(is_locked))
        };
        let mut found = self
            .each(|change| self.wants_a_lock(change) && is_stuck(change), "waits for a lock that nobody will release");
        found.extend(self.each(|change| !self.wants_a_lock(change) && is_stuck(change), "waits for another thread"));
        found
    }

    fn waiting(&self) -> Vec<Finding> {
        let is_python = |change: &Change| !self.after.frames(change.thread.tid).is_empty();
        let mut telling: Vec<_> =
            self.changes.iter().filter(|change| is_python(change) || change.thread.is_main).collect();
        telling.sort_by_key(|change| (!self.wants_a_lock(change), !is_python(change)));
        let does = |change: &Change| match change.activity {
            _ if change.has_run() => "wakes and sleeps again",
            Activity::Lock if self.wants_a_lock(change) => "waits for a lock",
            Activity::Lock => "waits for another thread",
            Activity::Timer => "sleeps",
            Activity::Device => "waits for a device",
            _ => "waits for input, a child or a signal",
        };
        telling.into_iter().map(|change| self.finding(change, does(change))).collect()
    }
}
