//! Whether anybody will notice that a child process has crashed.
//!
//! A parent that waits for its child is handed the status, so as a rule it has seen the crash. But `multiprocessing`
//! and a bare `os.wait()` also wait, for a program that never looks at the status.

use super::status_use::reads_exit_status;
use crate::os::command_of;
use latchrig_reader::os::parent_of;
use latchrig_reader::os::procfs::{Stat, Status};
use nix::libc;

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
    Status::of(pid).is_some_and(|status| status.ignores(libc::SIGCHLD))
}

/// Whether it runs its parent's own program.
fn is_worker(pid: u32) -> bool {
    Stat::of(pid).is_some_and(|stat| stat.has_flag(libc::PF_FORKNOEXEC))
        || command_of(pid).iter().any(|word| word.contains("from multiprocessing."))
}
