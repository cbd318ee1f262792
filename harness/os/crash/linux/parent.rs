//! Whether anybody will notice that a child process has crashed.
//!
//! A parent that waits for its child is handed the status, so as a rule it has seen the crash. But `multiprocessing`
//! and a bare `os.wait()` also wait, for a program that never looks at the status.

use super::status_use::reads_exit_status;
use crate::os::census::parent_of;
use crate::os::command_of;
use crate::os::system::proc;
use nix::libc;
use procfs::process::StatFlags;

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
            Some(parent) if reads_exit_status(parent) == Some(false) => child = parent,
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
