//! What each thread of a tree of processes is doing. Each system has a module with the same items.

mod family;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod native;

pub use family::{Death, Family};

use super::system::{command_of, threads};
use super::thread::{State, Thread};
use latchrig_reader::target::Process;
use std::collections::BTreeMap;
use std::time::Instant;

pub struct Census {
    pub taken: Instant,
    /// Parents before their children.
    pub members: Vec<Member>,
}

#[derive(Clone, Debug, Default)]
pub struct Member {
    pub pid: u32,
    pub parent: u32,
    pub command: Vec<String>,
    /// Bytes read and written. macOS counts only those of disks.
    pub traffic: u64,
    /// Those that have not ended.
    pub threads: Vec<Thread>,
    /// By thread id.
    pub activities: BTreeMap<u32, Activity>,
}

impl Member {
    fn read(pid: u32) -> Option<Self> {
        let parent = native::parent_of(pid)?;
        let threads = Some(threads(pid)).filter(|threads| !threads.is_empty())?;
        let activity = |thread: &Thread| match thread.state {
            State::Running => Activity::Running,
            State::Stopped => Activity::Stopped,
            State::Uninterruptible => Activity::Device,
            State::Waiting => native::wait_of(pid, thread.tid),
        };
        let activities = threads.iter().map(|thread| (thread.tid, activity(thread))).collect();
        Some(Self { pid, parent, command: command_of(pid), traffic: native::traffic(pid), threads, activities })
    }

    pub fn activity(&self, thread: &Thread) -> Activity {
        self.activities.get(&thread.tid).copied().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Activity {
    Running,
    /// By a signal or by a tracer.
    Stopped,
    /// In a wait that no signal ends, as for a disk.
    Device,
    /// On a futex with no timeout: only another thread or process can wake it.
    Lock,
    /// It will wake by itself.
    Timer,
    /// For input, a child, a signal, or something that we may not see.
    #[default]
    Waiting,
}

impl Census {
    /// Of the descendants of `root`.
    pub fn take(root: u32) -> Self {
        Self {
            members: Process::descendants(root).into_iter().filter_map(Member::read).collect(),
            taken: Instant::now(),
        }
    }

    pub fn member(&self, pid: u32) -> Option<&Member> {
        self.members.iter().find(|member| member.pid == pid)
    }

    pub fn threads(&self) -> impl Iterator<Item = (&Member, &Thread)> {
        self.members.iter().flat_map(|member| member.threads.iter().map(move |thread| (member, thread)))
    }
}
