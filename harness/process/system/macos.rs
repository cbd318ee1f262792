//! macOS, through libproc, which needs no task port. This is compiled and linked, but has never been run.

use super::{Os, State, ThreadStatus};
use nix::libc::{self, c_int, pid_t, proc_bsdshortinfo, proc_taskinfo, proc_threadinfo};
use nix::sys::socket::{getsockopt, sockopt::LocalPeerPid};
use std::os::unix::net::UnixStream;
use std::time::Duration;

pub const OS: Os = Os::Macos;

// From `sys/proc_info.h`; the last is from its private part.
const PROC_FLAG_TRACED: u32 = 2;
const PROC_PIDTHREADID64INFO: c_int = 15;
const PROC_PIDLISTTHREADIDS: c_int = 28;

/// Orphans always pass to launchd. They stay in the keeper's session, and are found by that.
pub fn adopt_orphans() {}

/// There is no signal for a parent's death, no tracer to name, and no capability to drop.
pub fn prepare_child(_harness: pid_t, _unprivileged: bool) {}

pub fn close_from(first: c_int) {
    // SAFETY: without a buffer, the call only gives the size of a list with a place for every descriptor. Only the
    // keeper calls this, and it never returns to code that owns one.
    unsafe {
        let size = libc::proc_pidinfo(libc::getpid(), libc::PROC_PIDLISTFDS, 0, std::ptr::null_mut(), 0);
        (first..size / libc::PROC_PIDLISTFD_SIZE).for_each(|fd| _ = libc::close(fd));
    }
}

/// Visits the other members of the session that this process leads, without allocating.
pub fn for_each_child(visit: impl FnMut(pid_t)) {
    // The newest processes come first, so ours are among these even on a machine that has more.
    let mut pids: [pid_t; 16 << 10] = [0; _];
    // SAFETY: the call takes the buffer's size in bytes, and returns how many pids it wrote. The others take no pointer.
    unsafe {
        let (us, count) = (libc::getpid(), libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids) as _));
        // To `getsid`, the kernel's pid of 0 means the caller.
        let others = pids.iter().take(count.max(0) as usize).copied().filter(|&pid| pid > 0 && pid != us);
        others.filter(|&pid| libc::getsid(pid) == us).for_each(visit);
    }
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

/// `T` is the structure of integers that belongs to `flavor`.
fn info<T>(pid: u32, flavor: c_int, argument: u64) -> Option<T> {
    let size = size_of::<T>() as c_int;
    // SAFETY: any bits are valid in the three structures that are used, and the call writes at most `size` bytes.
    unsafe {
        let mut info: T = std::mem::zeroed();
        (libc::proc_pidinfo(pid as c_int, flavor, argument, (&raw mut info).cast(), size) == size).then_some(info)
    }
}

/// Oldest first.
fn thread_ids(pid: u32, expected: usize) -> Vec<u64> {
    let mut ids = vec![0_u64; 2 * expected + 16];
    let (buffer, size) = (ids.as_mut_ptr().cast(), size_of_val(&ids[..]) as c_int);
    // SAFETY: the call writes at most `size` bytes, and returns how many.
    let filled = unsafe { libc::proc_pidinfo(pid as c_int, PROC_PIDLISTTHREADIDS, 0, buffer, size) };
    ids.truncate(filled.max(0) as usize / size_of::<u64>());
    ids
}

/// As on Linux, the pid stands for the main thread.
pub fn thread(pid: u32, tid: u32) -> Option<ThreadStatus> {
    threads(pid).into_iter().find(|thread| tid == pid || thread.tid == tid)
}

/// The threads of a process that have not ended. None, if it is gone.
pub fn threads(pid: u32) -> Vec<ThreadStatus> {
    let process = info::<proc_bsdshortinfo>(pid, libc::PROC_PIDT_SHORTBSDINFO, 0);
    let Some((process, task)) = process.zip(info::<proc_taskinfo>(pid, libc::PROC_PIDTASKINFO, 0)) else {
        return Vec::new();
    };
    // A tracer becomes the parent.
    let tracer = (process.pbsi_flags & PROC_FLAG_TRACED != 0).then_some(process.pbsi_ppid);
    let status = |id: u64| {
        let state = match info::<proc_threadinfo>(pid, PROC_PIDTHREADID64INFO, id)?.pth_run_state {
            libc::TH_STATE_HALTED => State::Ended,
            // A signal stops the whole process, whose threads then show as waiting.
            _ if process.pbsi_status == libc::SSTOP => State::Stopped,
            libc::TH_STATE_STOPPED => State::Stopped,
            libc::TH_STATE_RUNNING => State::Running,
            _ => State::Waiting,
        };
        Some(ThreadStatus { tid: id as u32, state, tracer, waits: task.pti_csw as u64, preemptions: 0 })
    };
    let threads = thread_ids(pid, task.pti_threadnum as usize).into_iter().filter_map(status);
    threads.filter(|thread| thread.state != State::Ended).collect()
}

#[allow(deprecated, reason = "libc would have us take a second crate for this one call")]
pub fn cpu_time(pid: u32) -> Duration {
    let Some(task) = info::<proc_taskinfo>(pid, libc::PROC_PIDTASKINFO, 0) else { return Duration::ZERO };
    // The times are in Mach's ticks, which are nanoseconds only on x86-64.
    let mut tick = libc::mach_timebase_info { numer: 1, denom: 1 };
    // SAFETY: the call writes only to `tick`.
    unsafe { libc::mach_timebase_info(&mut tick) };
    Duration::from_nanos(task.pti_total_user + task.pti_total_system) * tick.numer / tick.denom
}
