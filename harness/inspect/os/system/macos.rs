//! macOS, through libproc, which needs no task port. This is compiled and linked, but has never been run.

use latchrig_reader::os::libproc;
use nix::libc::{self, c_int, pid_t};
use nix::sys::socket::{getsockopt, sockopt::LocalPeerPid};
use std::os::unix::net::UnixStream;
use std::ptr::null_mut;
use std::time::Duration;

/// Orphans always pass to launchd. They stay in the keeper's session, and are found by that.
pub fn adopt_orphans() {}

/// There is no signal for a parent's death, no tracer to name, and no capability to drop.
pub fn prepare_child(_harness: pid_t, _unprivileged: bool) {}

pub fn close_from(first: c_int) {
    // SAFETY: without a buffer, the call only gives the size of a list with a place for every descriptor. Only the
    // keeper calls this, and it never returns to code that owns one.
    unsafe {
        let size = libc::proc_pidinfo(libc::getpid(), libc::PROC_PIDLISTFDS, 0, null_mut(), 0);
        (first..size / libc::PROC_PIDLISTFD_SIZE).for_each(|fd| _ = libc::close(fd));
    }
}

/// Visits the other members of the session that this process leads, without allocating.
pub fn for_each_child(visit: impl FnMut(pid_t)) {
    // Ours are among the newest even on a machine that has more.
    let (us, mut pids) = (nix::unistd::getpid().as_raw(), [0; 16 << 10]);
    // To `getsid`, the kernel's pid of 0 means the caller.
    let others = libproc::newest_pids(&mut pids).iter().copied().filter(|&pid| pid > 0 && pid != us);
    // SAFETY: the call takes no pointer.
    others.filter(|&pid| unsafe { libc::getsid(pid) } == us).for_each(visit);
}

/// Whether any descendant is left that `wait` does not know of.
pub fn has_strays() -> bool {
    let mut found = false;
    for_each_child(|_| found = true);
    found
}

/// The process at the other end.
pub fn peer(stream: &UnixStream) -> std::io::Result<u32> {
    Ok(getsockopt(stream, LocalPeerPid)? as u32)
}

/// Only shares of time need it, and they are not measured on macOS.
pub fn idle_times() -> Vec<Duration> {
    Vec::new()
}
