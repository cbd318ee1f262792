//! Linux, through `prctl` and `/proc`.

use latchrig_reader::os::parent_of;
use nix::libc::{self, c_int, c_ulong, pid_t};
use std::os::unix::net::UnixStream;
use std::time::Duration;

pub fn adopt_orphans() {
    prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
}

/// For a new process, between `fork` and `exec`.
pub fn prepare_child(harness: pid_t, unprivileged: bool) {
    prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as c_ulong);
    // Under Yama scope 1 this admits the harness's descendants, which the subjects are. It lasts across exec.
    prctl(libc::PR_SET_PTRACER, harness as c_ulong);
    if unprivileged {
        // Root regains at exec only what its bounding set holds. Anyone else has nothing to drop.
        (0..64).for_each(|capability| prctl(libc::PR_CAPBSET_DROP, capability));
        prctl(libc::PR_CAP_AMBIENT, libc::PR_CAP_AMBIENT_CLEAR_ALL as c_ulong);
    }
}

fn prctl(option: c_int, value: c_ulong) {
    // SAFETY: none of the options that we use takes a pointer.
    unsafe { libc::prctl(option, value, 0 as c_ulong, 0 as c_ulong, 0 as c_ulong) };
}

pub fn close_from(first: c_int) {
    // SAFETY: only the keeper calls this, and it never returns to code that owns a descriptor.
    unsafe {
        if libc::syscall(libc::SYS_close_range, first, c_int::MAX, 0) != 0 {
            (first..libc::sysconf(libc::_SC_OPEN_MAX).min(1 << 16) as c_int).for_each(|fd| _ = libc::close(fd));
        }
    }
}

/// Visits the children of this process, without allocating. Not every kernel has a `children` file.
pub fn for_each_child(mut visit: impl FnMut(pid_t)) {
    const NAME: usize = std::mem::offset_of!(libc::dirent64, d_name);
    const LENGTH: usize = std::mem::offset_of!(libc::dirent64, d_reclen);
    let mut entries = [0_u8; 8192];
    // SAFETY: the path is NUL-terminated, and the kernel writes no more than the buffer's length.
    unsafe {
        let us = libc::getpid();
        let folder = libc::open(c"/proc".as_ptr(), libc::O_RDONLY | libc::O_DIRECTORY);
        while let filled @ 1.. = libc::syscall(libc::SYS_getdents64, folder, entries.as_mut_ptr(), entries.len()) {
            let mut rest = &entries[..filled as usize];
            while let Some(&[low, high]) = rest.get(LENGTH..LENGTH + 2) {
                let name = rest[NAME..].split(|&byte| byte == 0).next().unwrap_or_default();
                let pid = str::from_utf8(name).ok().and_then(|digits| digits.parse().ok());
                if let Some(pid) = pid.filter(|&pid| parent_of(pid) == Some(us as u32)) {
                    visit(pid as pid_t);
                }
                rest = &rest[usize::from(u16::from_ne_bytes([low, high]))..];
            }
        }
        libc::close(folder);
    }
}

/// Every orphan becomes the keeper's child, so `wait` knows of them all.
pub fn has_strays() -> bool {
    false
}

/// The process at the other end, as our own PID namespace numbers it.
pub fn peer(stream: &UnixStream) -> std::io::Result<u32> {
    Ok(nix::sys::socket::getsockopt(stream, nix::sys::socket::sockopt::PeerCredentials)?.pid() as u32)
}

/// For how long each core has been idle since the machine started.
pub fn idle_times() -> Vec<Duration> {
    let cores = <procfs::KernelStats as procfs::CurrentSI>::current().map(|stats| stats.cpu_time).unwrap_or_default();
    cores.iter().map(|core| core.idle_duration() + core.iowait_duration().unwrap_or_default()).collect()
}
