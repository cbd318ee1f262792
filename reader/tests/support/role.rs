//! This binary again, in a process of its own: as a reader to kill or to strip of rights, or to confine a test.

use super::{Launch, refusal, succeed};
use latchrig_reader::Reader;
use latchrig_reader::target::{Process, Target};
use nix::unistd::{Gid, Uid, geteuid, setgid, setuid};
use std::cell::RefCell;
use std::ffi::OsStr;
use std::process::Command;

const ROLE: &str = "LATCHRIG_TEST_ROLE";
const CONFINED: &str = "LATCHRIG_TEST_CONFINED";
pub const NOBODY: u32 = 65534;

thread_local!(static TEST: RefCell<String> = RefCell::default());

pub fn launch(role: &str, pid: u32) -> Launch {
    Launch::new(Command::new(std::env::current_exe().unwrap()).env(ROLE, format!("{role} {pid}")))
}

pub fn play_if_asked() {
    let Ok(order) = std::env::var(ROLE) else { return };
    let (role, pid) = order.split_once(' ').map(|(role, pid)| (role, pid.parse().unwrap())).unwrap();
    let await_hangup = || _ = std::io::stdin().read_line(&mut String::new());
    match role {
        "hold" => {
            let mut hold = || {
                println!("holding");
                await_hangup();
            };
            Process::open(pid).unwrap().paused(&mut hold).unwrap();
        }
        "dump" => {
            let mut reader = Reader::attach(pid).unwrap().pausing(true);
            println!("dumping");
            while reader.dump().is_ok() {}
        }
        "unprivileged" => {
            if geteuid().is_root() {
                setgid(Gid::from_raw(NOBODY)).and_then(|()| setuid(Uid::from_raw(NOBODY))).unwrap();
            }
            let error = refusal(Reader::attach(pid));
            println!("{error}; {}", error.help().unwrap_or_default());
        }
        _ => panic!("unknown role {role}"),
    }
    std::process::exit(0);
}

pub(super) fn remember_test(name: String) {
    TEST.set(name);
}

/// Runs `body` in a copy of the current test that was started through `wrapper`.
pub fn confined(wrapper: &[impl AsRef<OsStr>], body: impl FnOnce()) {
    if std::env::var_os(CONFINED).is_some() {
        return body();
    }
    let mut command = Command::new(&wrapper[0]);
    command.args(&wrapper[1..]).arg(std::env::current_exe().unwrap()).env(CONFINED, "1");
    let output = succeed(command.args(["--exact", "--color=never", &TEST.take()]));
    assert!(output.contains(" 1 passed;"), "{output}");
}
