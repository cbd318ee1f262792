//! What differs between systems. Each has a module with the same items.

#[cfg(target_os = "macos")]
pub(super) mod libproc;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod native;

pub use native::{OS, cpu_time, may_trace_anything, peer, thread, threads, yama_scope};
pub(super) use native::{adopt_orphans, close_from, for_each_child, has_strays, prepare_child};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Os {
    Linux,
    Macos,
}

impl fmt::Display for Os {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Linux => "Linux",
            Self::Macos => "macOS",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    Waiting,
    /// By a signal or by a tracer.
    Stopped,
    /// A main thread stays listed like this until the others have ended too.
    #[cfg(target_os = "linux")]
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadStatus {
    pub tid: u32,
    pub state: State,
    pub tracer: Option<u32>,
    /// How often it has gone to sleep. On a loaded machine this is a truer clock of its progress than time.
    /// macOS has one count for a whole process, with the preemptions in it.
    pub waits: u64,
    pub preemptions: u64,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::{Child, Launcher, signal};
    use nix::sys::signal::Signal;
    use std::os::unix::net::{UnixListener, UnixStream};
    use std::process::Command;
    use std::time::{Duration, Instant};

    fn spinner() -> Child {
        let mut command = Command::new("sh");
        command.args(["-c", "while :; do :; done"]);
        Launcher::default().spawn(command).unwrap()
    }

    fn comes_about(holds: impl Fn() -> bool) -> bool {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !holds() && Instant::now() < deadline {
            std::thread::yield_now();
        }
        holds()
    }

    #[test]
    fn a_process_is_seen_to_run_to_stop_and_to_end() {
        let mut child = spinner();
        let pid = child.pid();
        let is_in = |state| thread(pid, pid).is_some_and(|main| main.state == state && main.tracer.is_none());
        assert!(comes_about(|| is_in(State::Running)));
        signal(pid, Signal::SIGSTOP);
        assert!(comes_about(|| is_in(State::Stopped)));
        assert_eq!(threads(pid).iter().map(|thread| thread.state).collect::<Vec<_>>(), [State::Stopped]);
        child.end();
        assert_eq!(threads(pid), []);
    }

    #[test]
    fn cpu_time_rises_and_no_faster_than_the_clock() {
        let (start, child) = (Instant::now(), spinner());
        assert!(comes_about(|| cpu_time(child.pid()) >= Duration::from_millis(100)));
        // The kernel may count in whole ticks.
        assert!(cpu_time(child.pid()) <= start.elapsed() + Duration::from_millis(20));
    }

    #[test]
    fn a_caller_is_known_by_its_pid() {
        let folder = tempfile::tempdir_in("/tmp").unwrap();
        let listener = UnixListener::bind(folder.path().join("line")).unwrap();
        let _caller = UnixStream::connect(folder.path().join("line")).unwrap();
        assert_eq!(peer(&listener.accept().unwrap().0).unwrap(), std::process::id());
    }
}
