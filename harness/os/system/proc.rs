//! Threads and processes on Linux, from `/proc`.

use crate::os::{State, Thread};
use procfs::process::{Process, Status, Task};
use procfs::{FromRead, ProcResult};
use std::io::Read;
use std::time::Duration;

/// A file as text. Names and command lines need not be UTF-8, and `procfs` refuses those that are not.
struct Text(String);

impl FromRead for Text {
    fn from_read<R: Read>(mut file: R) -> ProcResult<Self> {
        let mut bytes = Vec::with_capacity(2048);
        file.read_to_end(&mut bytes)?;
        Ok(Self(String::from_utf8_lossy(&bytes).into_owned()))
    }
}

pub fn process(pid: u32) -> Option<Process> {
    Process::new(pid.try_into().ok()?).ok()
}

/// `None` on gVisor too, whose file lacks the signal masks.
pub fn status(task: &Task) -> Option<Status> {
    let Text(text) = task.read("status").ok()?;
    let mut status = Status::from_read(text.as_bytes()).ok()?;
    // The parser cuts a name at its first colon.
    status.name = text.lines().next()?.strip_prefix("Name:\t")?.into();
    Some(status)
}

/// Empty once the process has ended.
pub fn command_of(pid: u32) -> Vec<String> {
    let Some(Text(text)) = process(pid).and_then(|process| process.read("cmdline").ok()) else { return Vec::new() };
    text.split_terminator('\0').map(String::from).collect()
}

/// `None` once the thread has ended.
pub fn thread(pid: u32, tid: u32) -> Option<Thread> {
    read_thread(&process(pid)?.task_from_tid(tid.try_into().ok()?).ok()?)
}

/// The threads of a process that have not ended. None, if it is gone.
pub fn threads(pid: u32) -> Vec<Thread> {
    let Some(tasks) = process(pid).and_then(|process| process.tasks().ok()) else { return Vec::new() };
    tasks.map_while(Result::ok).filter_map(|task| read_thread(&task)).collect()
}

pub fn cpu_time(pid: u32) -> Duration {
    let stat = process(pid).and_then(|process| process.stat().ok());
    stat.map_or(Duration::ZERO, |stat| from_ticks(stat.utime + stat.stime))
}

/// For how long each core has been idle since the machine started.
pub fn idle_times() -> Vec<Duration> {
    let cores = <procfs::KernelStats as procfs::CurrentSI>::current().map(|stats| stats.cpu_time).unwrap_or_default();
    cores.iter().map(|core| core.idle_duration() + core.iowait_duration().unwrap_or_default()).collect()
}

fn read_thread(task: &Task) -> Option<Thread> {
    let mut thread = match status(task) {
        Some(status) => Thread {
            state: state(status.state.chars().next()?)?,
            name: status.name,
            tracer: (status.tracerpid > 0).then_some(status.tracerpid as u32),
            waits: status.voluntary_ctxt_switches.unwrap_or(0),
            preemptions: status.nonvoluntary_ctxt_switches.unwrap_or(0),
            blocked: status.sigblk,
            pending: status.sigpnd,
            ..Thread::default()
        },
        None => {
            let stat = task.stat().ok()?;
            Thread { state: state(stat.state)?, name: stat.comm, ..Thread::default() }
        }
    };
    thread.tid = task.tid as u32;
    thread.is_main = task.tid == task.pid;
    // Not every kernel keeps the scheduler's statistics.
    if let Some(schedule) = task.schedstat().ok().filter(|schedule| schedule.sum_exec_runtime > 0) {
        thread.computed = Duration::from_nanos(schedule.sum_exec_runtime);
        thread.queued = Duration::from_nanos(schedule.run_delay);
    } else if let Ok(stat) = task.stat() {
        thread.computed = from_ticks(stat.utime + stat.stime);
    }
    Some(thread)
}

/// `None` for a thread that has ended. A main thread stays listed until the others have ended too.
fn state(letter: char) -> Option<State> {
    match letter {
        'Z' | 'X' => None,
        'R' => Some(State::Running),
        'T' | 't' => Some(State::Stopped),
        'D' => Some(State::Uninterruptible),
        _ => Some(State::Waiting),
    }
}

fn from_ticks(ticks: u64) -> Duration {
    Duration::from_millis(ticks * 1000 / procfs::ticks_per_second())
}
