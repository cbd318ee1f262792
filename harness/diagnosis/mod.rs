//! Why a target does not get on, or what it looked like as it failed. All of it is seen from outside.

mod detector;
mod handlers;
mod memory;
mod native;
mod snapshot;
#[cfg(test)]
mod tests;
mod verdict;

pub use detector::HangDetector;
pub use handlers::{Handlers, Owners};
pub use snapshot::FailureSnapshot;
pub use verdict::{Diagnosis, Verdict};

use crate::os::{Census, Member, Thread, interrupt};
use latchrig_reader::{Frame, Reader};
use nix::sys::signal::Signal;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// Of a larger tree, only this many processes have their stacks read.
const MAX_PROCESSES: usize = 64;

/// The Python side of one thread.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PythonThread {
    name: Option<String>,
    has_gil: bool,
    /// Leaf first.
    frames: Vec<Frame>,
}

/// By thread id.
type Stacks = BTreeMap<u32, PythonThread>;

/// A tree of processes at one time.
pub struct Look {
    census: Census,
    stacks: Stacks,
}

/// None for a process that is not Python, or that our reader cannot read.
fn python_threads(pid: u32) -> Stacks {
    let threads = Reader::attach(pid).and_then(|mut reader| reader.dump()).into_iter().flat_map(|dump| dump.threads);
    threads
        .filter_map(|thread| {
            Some((thread.tid?, PythonThread { name: thread.name, has_gil: thread.gil, frames: thread.frames }))
        })
        .collect()
}

impl Look {
    fn at(root: u32) -> Self {
        let census = Census::take(root);
        let stacks = census.members.iter().take(MAX_PROCESSES).flat_map(|member| python_threads(member.pid)).collect();
        Self { census, stacks }
    }

    fn frames(&self, tid: u32) -> &[Frame] {
        self.stacks.get(&tid).map_or(&[], |thread| &thread.frames)
    }

    /// Such as `thread 12 "worker" of process 10`.
    fn who(&self, member: &Member, thread: &Thread) -> String {
        let name = self.stacks.get(&thread.tid).and_then(|python| python.name.as_ref()).unwrap_or(&thread.name);
        format!("thread {} \"{name}\" of process {}", thread.tid, member.pid)
    }
}

/// Ctrl-C only cuts it short: the trial's next wait reports that.
fn pause(duration: Duration) {
    let _ = interrupt::sleep_until(Instant::now() + duration);
}

/// The signals in a mask, by name.
fn signal_names(mask: u64) -> String {
    const LISTED: u32 = 12;
    let name = |number: i32| Signal::try_from(number).map_or(format!("signal {number}"), |signal| signal.to_string());
    match mask.count_ones() {
        0 => "none".into(),
        1..=LISTED => Vec::from_iter((1..=64).filter(|number| mask >> (number - 1) & 1 == 1).map(name)).join(" "),
        _ => format!("{mask:#x}"),
    }
}
