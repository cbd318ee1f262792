//! What each thread of a tree of processes is doing. Each system has a module with the same items.

mod family;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod native;
#[cfg(any(target_os = "macos", test))]
mod procargs;

pub use family::{Death, Family};
pub use native::{command_of, thread};

use latchrig_reader::target::Process;
use std::time::{Duration, Instant};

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
}

/// macOS tells neither `waits`, `queued` nor the signals, which stay 0, nor what a thread waits for.
#[derive(Clone, Debug, Default)]
pub struct Thread {
    pub tid: u32,
    pub is_main: bool,
    pub name: String,
    pub activity: Activity,
    /// How often it has gone to sleep.
    pub waits: u64,
    pub computed: Duration,
    /// How long it has been ready to run, with no processor free.
    pub queued: Duration,
    /// Signal 1 is the lowest bit.
    pub blocked: u64,
    pub pending: u64,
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
            members: Process::descendants(root).into_iter().filter_map(native::member).collect(),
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
