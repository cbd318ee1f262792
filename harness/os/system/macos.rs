//! macOS, through libproc, which needs no task port. This is compiled and linked, but has never been run.

use super::{Os, libproc, procargs};
use crate::os::{State, Thread};
use nix::libc::{self, c_int, pid_t};
use nix::sys::socket::{getsockopt, sockopt::LocalPeerPid};
use std::os::unix::net::UnixStream;
use std::ptr::null_mut;
use std::time::Duration;

pub const OS: Os = Os::Macos;

/// From `sys/proc_info.h`.
const PROC_FLAG_TRACED: u32 = 2;

/// Orphans always pass to launchd. They stay in the keeper's session, and are found by that.
pub fn adopt_orphans() {}

/// macOS lets no thread choose its core, so this does nothing.
pub struct CoreRotation;

impl CoreRotation {
    pub fn new() -> Self {
        Self
    }

    pub fn move_to_next_core(&mut self) {}
}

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

pub fn yama_scope() -> Option<u8> {
    None
}

/// Even root may not attach to a protected binary.
pub fn may_trace_anything() -> bool {
    nix::unistd::geteuid().is_root()
}

/// Empty once the process has ended.
pub fn command_of(pid: u32) -> Vec<String> {
    let (mut name, mut len) = ([libc::CTL_KERN, libc::KERN_PROCARGS2, pid as c_int], 0);
    // SAFETY: without a buffer the call only gives a length. With one, it writes no more than the length that it is given.
    let mut ask = |buffer, len: &mut usize| unsafe { libc::sysctl(name.as_mut_ptr(), 3, buffer, len, null_mut(), 0) };
    ask(null_mut(), &mut len);
    // Into a buffer that is too small, the kernel copies the end of the strings and not their start.
    let mut bytes = vec![0_u8; len + 4096];
    len = bytes.len();
    if ask(bytes.as_mut_ptr().cast(), &mut len) == 0 { procargs::command(&bytes[..len]) } else { Vec::new() }
}

/// As on Linux, the pid stands for the main thread.
pub fn thread(pid: u32, tid: u32) -> Option<Thread> {
    threads(pid).into_iter().find(|thread| tid == pid || thread.tid == tid)
}

/// The threads of a process that have not ended. None, if it is gone.
pub fn threads(pid: u32) -> Vec<Thread> {
    let Some((process, task)) = libproc::summary(pid).zip(libproc::task(pid)) else { return Vec::new() };
    // A tracer becomes the parent.
    let tracer = (process.pbsi_flags & PROC_FLAG_TRACED != 0).then_some(process.pbsi_ppid);
    let describe = |(index, (tid, info)): (usize, (u32, libc::proc_threadinfo))| {
        let name: Vec<_> = info.pth_name.iter().map(|&byte| byte as u8).take_while(|&byte| byte != 0).collect();
        Thread {
            tid,
            is_main: index == 0,
            name: String::from_utf8_lossy(&name).into_owned(),
            state: match info.pth_run_state {
                libc::TH_STATE_RUNNING => State::Running,
                libc::TH_STATE_STOPPED => State::Stopped,
                libc::TH_STATE_UNINTERRUPTIBLE => State::Uninterruptible,
                _ => State::Waiting,
            },
            tracer,
            waits: task.pti_csw as u64,
            // Unlike those of a task, these are nanoseconds.
            computed: Duration::from_nanos(info.pth_user_time + info.pth_system_time),
            ..Thread::default()
        }
    };
    libproc::threads(pid).into_iter().enumerate().map(describe).collect()
}

/// Only shares of time need it, and they are not measured on macOS.
pub fn idle_times() -> Vec<Duration> {
    Vec::new()
}

#[allow(deprecated, reason = "libc would have us take a second crate for this one call")]
pub fn cpu_time(pid: u32) -> Duration {
    let Some(task) = libproc::task(pid) else { return Duration::ZERO };
    // The times are in Mach's ticks, which are nanoseconds only on x86-64.
    let mut tick = libc::mach_timebase_info { numer: 1, denom: 1 };
    // SAFETY: the call writes only to `tick`.
    unsafe { libc::mach_timebase_info(&mut tick) };
    Duration::from_nanos(task.pti_total_user + task.pti_total_system) * tick.numer / tick.denom
}
