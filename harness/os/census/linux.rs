//! A census from `/proc`.

use super::Activity;
use crate::os::system::proc::process;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use procfs::process::Syscall;
use procfs::{Current, LoadAverage};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};

/// The bytes that a process has read and written.
pub(super) fn traffic(pid: u32) -> u64 {
    process(pid).and_then(|process| process.io().ok()).map_or(0, |io| io.rchar + io.wchar)
}

/// What a sleeping thread waits for. gVisor does not tell, and Linux tells only those who may trace the process.
pub(super) fn wait_of(pid: u32, tid: u32) -> Activity {
    match process(pid).and_then(|process| process.task_from_tid(tid as i32).ok()?.syscall().ok()) {
        Some(Syscall::Running) => Activity::Running,
        Some(Syscall::Blocked { syscall_number, argument_registers, .. }) => {
            wait_in(syscall_number, argument_registers)
        }
        _ => Activity::Waiting,
    }
}

fn wait_in(call: i64, arguments: [u64; 6]) -> Activity {
    match call {
        libc::SYS_futex if arguments[3] == 0 => Activity::Lock,
        libc::SYS_futex | libc::SYS_nanosleep | libc::SYS_clock_nanosleep | libc::SYS_restart_syscall => {
            Activity::Timer
        }
        // Up to 3.10, `time.sleep` is a `select` on no descriptor.
        libc::SYS_pselect6 if arguments[0] == 0 => Activity::Timer,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_select if arguments[0] == 0 => Activity::Timer,
        _ => Activity::Waiting,
    }
}

pub(super) fn newest_pid() -> Option<u32> {
    LoadAverage::current().ok().map(|load| load.latest_pid)
}

/// `None` for a thread, which draws its id from the same numbers.
pub(super) fn parent_of(pid: u32) -> Option<u32> {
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
