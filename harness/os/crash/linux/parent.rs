//! Whether anybody will notice that a child process has crashed.
//!
//! A parent that waits for its child is handed the status, so as a rule it has seen the crash. But `multiprocessing`
//! and a bare `os.wait()` also wait, for a program that never looks at the status.

use crate::os::census::parent_of;
use crate::os::command_of;
use crate::os::system::proc;
use latchrig_reader::Reader;
use latchrig_reader::strands::Request;
use nix::libc;
use procfs::process::StatFlags;

/// The names by which Python code learns how a worker ended.
const STATUS_NAMES: [&str; 15] = [
    "exitcode",
    "returncode",
    "waitpid",
    "waitid",
    "wait3",
    "wait4",
    "waitstatus_to_exitcode",
    "WIFEXITED",
    "WIFSIGNALED",
    "WEXITSTATUS",
    "WTERMSIG",
    "SIGABRT",
    "SIGSEGV",
    "ProcessPoolExecutor",
    "BrokenProcessPool",
];
/// A worker's workers, and a fork server between each two.
const MAX_GENERATIONS: usize = 8;

/// True only if that is known: the kernel discards the status, or no code of the program asks for it.
pub fn is_overlooked(pid: u32) -> bool {
    let Some(parent) = parent_of(pid) else { return false };
    if ignores_children(parent) {
        return true;
    }
    let mut child = pid;
    for _ in 0..MAX_GENERATIONS {
        if !is_worker(child) {
            return child != pid;
        }
        match parent_of(child) {
            Some(parent) if may_ask_for_status(parent) == Some(false) => child = parent,
            _ => return false,
        }
    }
    false
}

fn ignores_children(pid: u32) -> bool {
    let status = proc::process(pid).and_then(|process| proc::status(&process.task_main_thread().ok()?));
    status.is_some_and(|status| status.sigign >> (libc::SIGCHLD - 1) & 1 == 1)
}

/// Whether it runs its parent's own program.
fn is_worker(pid: u32) -> bool {
    let flags = proc::process(pid).and_then(|process| process.stat().ok()).map_or(0, |stat| stat.flags);
    flags & StatFlags::PF_FORKNOEXEC.bits() != 0
        || command_of(pid).iter().any(|word| word.contains("from multiprocessing."))
}

/// `None` if it is not Python, or if its code is too much to search.
fn may_ask_for_status(pid: u32) -> Option<bool> {
    let request = Request { with_reach: true, ..Request::default() };
    let strands = Reader::attach(pid).and_then(|mut reader| reader.strands(&request)).ok()?;
    let running = strands.iter().filter(|strand| !strand.frames.is_empty());
    let reaches: Vec<_> = running.map(|strand| strand.reach.as_ref()).collect::<Option<_>>()?;
    let asks = reaches.iter().any(|reach| STATUS_NAMES.iter().any(|&name| reach.names.contains(name)));
    log::debug!("process {pid}, whose worker crashed, has code that asks for an exit status: {asks}");
    (!reaches.is_empty()).then_some(asks)
}
