//! Confinement on Linux. Each way out of a launch has its own barrier:
//!
//! | way out | barrier |
//! | --- | --- |
//! | files | a mount namespace with overlays, in [`mounts`] |
//! | IP and abstract Unix sockets | a network namespace that has only its own loopback |
//! | Unix sockets with a path, named pipes, disks | mounts that hide those that [`endpoints`] finds, and [`landlock`] |
//! | signals | [`landlock`], or before Linux 6.12 a filter from [`seccomp`] |
//! | System V IPC and message queues | an IPC namespace |
//!
//! There is no PID namespace: it would change the ids that the target and the subject see, and so the failures.
//!
//! [`Sandbox::plan`] does all that allocates, since [`Sandbox::enter`] runs between `fork` and `exec`.

mod endpoints;
mod landlock;
mod mounts;
mod seccomp;

use super::Confinement;
use landlock::Ruleset;
use latchrig_base::error::{Context, Result};
use mounts::{Mounts, write_file};
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::libc::{self, c_int, c_ulong};
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::unistd::{getegid, geteuid};
use seccomp::Filter;
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

pub const NEEDS: &str = "that needs Linux 5.12, and root or user namespaces";

/// The capabilities by which root could get around the barriers, or change the machine: DAC_READ_SEARCH, NET_ADMIN,
/// SYS_MODULE, SYS_RAWIO, SYS_PTRACE, SYS_ADMIN, SYS_BOOT, SYS_TIME and MKNOD.
const DROPPED_CAPABILITIES: [c_ulong; 9] = [2, 12, 16, 17, 19, 21, 22, 25, 27];

/// All that it takes to confine one process.
pub struct Sandbox {
    namespaces: CloneFlags,
    uid_map: String,
    gid_map: String,
    mounts: Mounts,
    ruleset: Option<Ruleset>,
    filters: Vec<Filter>,
}

impl Sandbox {
    pub fn plan(confinement: &Confinement, own_folder: &Path, working_folder: &Path) -> Result<Self> {
        let own_folder = own_folder.canonicalize().on("find", own_folder)?;
        let working_folder = working_folder.canonicalize().on("find", working_folder)?;
        let ruleset = Ruleset::new(confinement, &own_folder).doing("make a Landlock ruleset")?;
        let mut namespaces = CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWIPC;
        let mut filters = Vec::new();
        if ruleset.is_none() {
            log::debug!("Landlock cannot scope signals here, so a seccomp filter shields the existing processes");
            filters = Filter::shielding_existing_processes()?;
        }
        if !confinement.allows_network {
            namespaces |= CloneFlags::CLONE_NEWNET;
            filters.push(Filter::denying_vsock());
        }
        Ok(Self {
            namespaces,
            uid_map: format!("{0} {0} 1", geteuid()),
            gid_map: format!("{0} {0} 1", getegid()),
            mounts: Mounts::plan(confinement, &own_folder, &working_folder)?,
            ruleset,
            filters,
        })
    }

    /// Confines the calling process, which must have one thread. After an error it must not go on to `exec`.
    pub fn enter(&mut self) -> std::io::Result<()> {
        self.enter_namespaces()?;
        if self.namespaces.contains(CloneFlags::CLONE_NEWNET) {
            bring_loopback_up()?;
        }
        self.mounts.apply()?;
        self.ruleset.iter().try_for_each(Ruleset::enforce)?;
        self.filters.iter().try_for_each(Filter::install)?;
        Ok(drop_privileges()?)
    }

    /// Root needs no user namespace, and without one it keeps its rights over other users' files.
    fn enter_namespaces(&self) -> nix::Result<()> {
        if unshare(self.namespaces).is_ok() {
            return Ok(());
        }
        unshare(self.namespaces | CloneFlags::CLONE_NEWUSER)?;
        write_file(c"/proc/self/setgroups", OFlag::empty(), b"deny")?;
        write_file(c"/proc/self/uid_map", OFlag::empty(), self.uid_map.as_bytes())?;
        write_file(c"/proc/self/gid_map", OFlag::empty(), self.gid_map.as_bytes())
    }
}

/// Makes `command` start in the network namespace of a confined process. A debugger talks to its target over loopback.
pub fn join_network_of(pid: u32, command: &mut Command) {
    // If the process has ended, the command is left to find that out.
    let Ok(network) = File::open(format!("/proc/{pid}/ns/net")) else { return };
    let join = move || {
        if setns(&network, CloneFlags::CLONE_NEWNET).is_ok() {
            return Ok(());
        }
        // An ordinary user has the right to join only from inside the user namespace that owns it.
        // SAFETY: the request takes no argument, and nothing else owns the descriptor that comes back.
        let owner =
            unsafe { OwnedFd::from_raw_fd(Errno::result(libc::ioctl(network.as_raw_fd(), libc::NS_GET_USERNS))?) };
        setns(owner, CloneFlags::CLONE_NEWUSER)?;
        Ok(setns(&network, CloneFlags::CLONE_NEWNET)?)
    };
    // SAFETY: `join` makes only async-signal-safe calls.
    unsafe { command.pre_exec(join) };
}

fn bring_loopback_up() -> nix::Result<()> {
    let handle = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    // SAFETY: all zeros is a valid `ifreq`, and the kernel only reads it.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        Errno::result(libc::ioctl(handle.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)).map(drop)
    }
}

fn drop_privileges() -> nix::Result<()> {
    // SAFETY: none of these calls takes a pointer.
    unsafe {
        for capability in DROPPED_CAPABILITIES {
            Errno::result(libc::prctl(libc::PR_CAPBSET_DROP, capability, 0 as c_ulong, 0 as c_ulong, 0 as c_ulong))?;
        }
        // A descriptor inherited from the user's shell would still lead to the real file or server.
        Errno::result(libc::syscall(libc::SYS_close_range, 3, c_int::MAX, libc::CLOSE_RANGE_CLOEXEC)).map(drop)
    }
}
