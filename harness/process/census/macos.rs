//! A census from libproc, which needs no task port. This is compiled and linked, but has never been run.

use super::{Activity, Member, Thread, procargs};
use crate::process::system::libproc;
use nix::libc::{self, c_int};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::ptr::{null, null_mut};
use std::time::Duration;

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

pub(super) fn member(pid: u32) -> Option<Member> {
    let (parent, threads) = (parent_of(pid)?, threads(pid));
    // SAFETY: the structure holds only integers, and is the one that belongs to this flavor.
    let usage = unsafe {
        let mut usage: libc::rusage_info_v2 = std::mem::zeroed();
        libc::proc_pid_rusage(pid as c_int, libc::RUSAGE_INFO_V2, (&raw mut usage).cast());
        usage
    };
    let traffic = usage.ri_diskio_bytesread + usage.ri_diskio_byteswritten;
    (!threads.is_empty()).then(|| Member { pid, parent, command: command_of(pid), traffic, threads })
}

pub fn thread(pid: u32, tid: u32) -> Option<Thread> {
    threads(pid).into_iter().find(|thread| thread.tid == tid)
}

fn threads(pid: u32) -> Vec<Thread> {
    let thread = |(index, (tid, info)): (usize, (u32, libc::proc_threadinfo))| {
        let name: Vec<_> = info.pth_name.iter().map(|&byte| byte as u8).take_while(|&byte| byte != 0).collect();
        Thread {
            tid,
            is_main: index == 0,
            name: String::from_utf8_lossy(&name).into_owned(),
            activity: match info.pth_run_state {
                libc::TH_STATE_RUNNING => Activity::Running,
                libc::TH_STATE_STOPPED => Activity::Stopped,
                libc::TH_STATE_UNINTERRUPTIBLE => Activity::Device,
                _ => Activity::Waiting,
            },
            // Unlike those of a task, these are nanoseconds.
            computed: Duration::from_nanos(info.pth_user_time + info.pth_system_time),
            ..Thread::default()
        }
    };
    libproc::threads(pid).into_iter().enumerate().map(thread).collect()
}

pub(super) fn newest_pid() -> Option<u32> {
    let mut newest = [0];
    libproc::newest_pids(&mut newest).first().map(|&pid| pid as u32)
}

pub(super) fn parent_of(pid: u32) -> Option<u32> {
    libproc::summary(pid).map(|summary| summary.pbsi_ppid)
}

/// A watch gives the status as soon as there is one.
pub(super) fn zombie_status(_pid: u32) -> Option<i32> {
    None
}

/// A kqueue with one event. The kernel gives the status to whoever may signal the process.
pub(super) struct EndWatch {
    queue: OwnedFd,
    status: Option<i32>,
}

impl EndWatch {
    pub fn on(pid: u32) -> Option<Self> {
        let (filter, flags, fflags) = (libc::EVFILT_PROC, libc::EV_ADD, libc::NOTE_EXIT | libc::NOTE_EXITSTATUS);
        let change = libc::kevent { ident: pid as usize, filter, flags, fflags, data: 0, udata: null_mut() };
        // SAFETY: the descriptor is new, and the second call reads one change and has no event to write.
        unsafe {
            let queue = OwnedFd::from_raw_fd(Some(libc::kqueue()).filter(|&fd| fd >= 0)?);
            let is_added = libc::kevent(queue.as_raw_fd(), &change, 1, null_mut(), 0, null()) == 0;
            is_added.then_some(Self { queue, status: None })
        }
    }

    pub fn has_ended(&mut self) -> bool {
        let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: zeroes are a valid event, and the call writes at most one.
        unsafe {
            let mut event: libc::kevent = std::mem::zeroed();
            if libc::kevent(self.queue.as_raw_fd(), null(), 0, &mut event, 1, &at_once) == 1 {
                self.status = Some(event.data as i32);
            }
        }
        self.status.is_some()
    }

    /// As `wait` gives it.
    pub fn status(&self) -> Option<i32> {
        self.status
    }
}
