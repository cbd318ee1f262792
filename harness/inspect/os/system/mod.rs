//! What differs between systems. Each has a module with the same items.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod native;

pub(super) use native::{adopt_orphans, close_from, for_each_child, has_strays, prepare_child};
pub use native::{idle_times, peer};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;

pub const OS: Os = if cfg!(target_os = "macos") { Os::Macos } else { Os::Linux };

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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::{Child, Launcher, State, command_of, cpu_time, signal, thread, threads};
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
    #[cfg_attr(target_os = "macos", ignore = "only Linux lets a shell rename itself")]
    fn a_name_and_a_command_need_not_be_utf_8() {
        use std::os::unix::ffi::OsStrExt;
        let mut command = Command::new("sh");
        command.args(["-c", r"printf 'a:\377b' > /proc/$$/comm; while :; do :; done", ""]);
        command.arg(std::ffi::OsStr::from_bytes(b"caf\xe9"));
        let child = Launcher::default().spawn(command).unwrap();
        let is_renamed = |main: &crate::os::Thread| main.is_main && main.name == "a:\u{fffd}b";
        assert!(comes_about(|| threads(child.pid()).iter().any(is_renamed)));
        assert_eq!(command_of(child.pid())[3..], ["", "caf\u{fffd}"]);
    }

    #[test]
    fn cpu_time_rises_and_no_faster_than_the_clock() {
        let start = Instant::now();
        let child = spinner();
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
