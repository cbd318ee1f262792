//! A handle on a process that tells how it ended.

use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};

/// A pidfd. From Linux 6.15 it keeps the status of a process that its parent has reaped.
pub struct EndWatch(OwnedFd);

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
