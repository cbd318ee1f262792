//! A census from `/proc`.

mod calls;
mod peers;

use super::{Details, Member};
use crate::os::State;
use crate::os::system::proc::{process, status};
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use peers::Peers;
use procfs::process::{StatFlags, Syscall};
use procfs::{Current, LoadAverage};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};

/// The bytes that a process has read and written.
pub(super) fn traffic(pid: u32) -> u64 {
    process(pid).and_then(|process| process.io().ok()).map_or(0, |io| io.rchar + io.wchar)
}

/// Whether the kernel shows which system call a thread is in. gVisor does not.
pub fn shows_waits() -> bool {
    std::path::Path::new("/proc/self/syscall").exists()
}

pub(super) fn add_details(members: &mut [Member]) {
    let Some(mut peers) = members.first().map(|top| Peers::new(top.pid)) else { return };
    for member in members {
        member.details = details(member, &mut peers).unwrap_or_default();
    }
}

fn details(member: &Member, peers: &mut Peers) -> Option<Details> {
    let process = process(member.pid)?;
    let mut details = Details {
        is_fork: process.stat().ok()?.flags & StatFlags::PF_FORKNOEXEC.bits() != 0,
        caught: status(&process.task_main_thread().ok()?).map_or(0, |status| status.sigcgt),
        ..Details::default()
    };
    for thread in &member.threads {
        let Ok(task) = process.task_from_tid(thread.tid as i32) else { continue };
        details.traffic.extend(task.io().ok().map(|io| (thread.tid, io.rchar + io.wchar)));
        // gVisor has no such file, and Linux shows it only to those who may trace the process.
        if let Ok(Syscall::Blocked { syscall_number, argument_registers, .. }) = task.syscall()
            && thread.state != State::Stopped
        {
            details.waits.insert(thread.tid, calls::wait_in(member.pid, syscall_number, argument_registers, peers));
        }
    }
    Some(details)
}

pub(super) fn newest_pid() -> Option<u32> {
    LoadAverage::current().ok().map(|load| load.latest_pid)
}

/// `None` for a thread, which draws its id from the same numbers.
pub fn parent_of(pid: u32) -> Option<u32> {
    // Only a thread has no signal to send to a parent as it ends.
    let stat = process(pid)?.stat().ok().filter(|stat| stat.exit_signal != Some(-1))?;
    Some(stat.ppid as u32)
}

/// As `wait` would give it, for as long as the process is a zombie. gVisor always gives 0.
pub(super) fn zombie_status(pid: u32) -> Option<i32> {
    process(pid)?.stat().ok().filter(|stat| stat.state == 'Z')?.exit_code
}

/// A pidfd. From Linux 6.15 it keeps the status of a process that its parent has reaped.
pub(super) struct EndWatch(OwnedFd);

impl EndWatch {
    pub fn on(pid: u32) -> Option<Self> {
        // SAFETY: the call takes no pointer, and the descriptor that it returns is new.
        unsafe {
            let fd = libc::syscall(libc::SYS_pidfd_open, pid, 0);
            (fd >= 0).then(|| Self(OwnedFd::from_raw_fd(fd as i32)))
        }
    }

    /// A copy of one of the process's descriptors, from Linux 5.6.
    pub fn copy_descriptor(&self, fd: i32) -> Option<OwnedFd> {
        // SAFETY: the call takes no pointer, and the descriptor that it returns is new.
        unsafe {
            let copy = libc::syscall(libc::SYS_pidfd_getfd, self.0.as_raw_fd(), fd, 0);
            (copy >= 0).then(|| OwnedFd::from_raw_fd(copy as i32))
        }
    }

    pub fn has_ended(&mut self) -> bool {
        poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1)
    }

    /// As `wait` gives it.
    pub fn status(&self) -> Option<i32> {
        /// The first version of the kernel's `struct pidfd_info`.
        #[repr(C)]
        #[derive(Default)]
        struct Info {
            mask: u64,
            cgroup: u64,
            ids: [u32; 11],
            exit_code: i32,
        }
        const GET_INFO: u32 = 0xc040_ff0b;
        const INFO_EXIT: u64 = 1 << 3;

        let mut info = Info { mask: INFO_EXIT, ..Info::default() };
        // SAFETY: the request's number holds the size of `Info`, and the kernel writes no more than that.
        let result = unsafe { libc::ioctl(self.0.as_raw_fd(), GET_INFO as _, &raw mut info) };
        (result == 0 && info.mask & INFO_EXIT != 0).then_some(info.exit_code)
    }
}
