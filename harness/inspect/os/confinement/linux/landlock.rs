//! Landlock, which keeps signals and connections to Unix sockets within the processes that share a ruleset.

use crate::os::confinement::Confinement;
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::libc::{self, c_int, c_long};
use nix::sys::stat::Mode;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;

/// The versions of Landlock that can scope signals (Linux 6.12) and Unix sockets with a path (Linux 7.1).
const ABI_WITH_SCOPES: c_long = 6;
const ABI_WITH_UNIX_PATHS: c_long = 9;

const CREATE_RULESET_VERSION: c_int = 1;
const RULE_PATH_BENEATH: c_int = 1;
const ACCESS_FS_REFER: u64 = 1 << 13;
const ACCESS_FS_RESOLVE_UNIX: u64 = 1 << 16;
const SCOPE_SIGNAL: u64 = 1 << 1;

#[repr(C)]
struct RulesetAttributes {
    handled_access_fs: u64,
    handled_access_net: u64,
    scoped: u64,
}

#[repr(C, packed)]
struct PathBeneath {
    allowed_access: u64,
    parent_fd: c_int,
}

pub struct Ruleset(OwnedFd);

impl Ruleset {
    /// `None` if this kernel cannot scope signals. The harness and the subject listen in `own_folder`.
    pub fn new(confinement: &Confinement, own_folder: &Path) -> nix::Result<Option<Self>> {
        // SAFETY: with this flag the kernel reads no attributes.
        let abi = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0_usize, 0_usize, CREATE_RULESET_VERSION) };
        if abi < ABI_WITH_SCOPES {
            return Ok(None);
        }
        // A ruleset that handles any access to files also forbids mounting.
        let scopes_sockets = abi >= ABI_WITH_UNIX_PATHS && !confinement.allows_network && !confinement.allows_mounts;
        let attributes = RulesetAttributes {
            handled_access_fs: if scopes_sockets { ACCESS_FS_RESOLVE_UNIX | ACCESS_FS_REFER } else { 0 },
            handled_access_net: 0,
            scoped: SCOPE_SIGNAL,
        };
        // SAFETY: the size is that of `attributes`, and nothing else owns the descriptor that comes back.
        let ruleset = unsafe {
            let result = libc::syscall(libc::SYS_landlock_create_ruleset, &attributes, size_of_val(&attributes), 0);
            Self(OwnedFd::from_raw_fd(Errno::result(result)? as c_int))
        };
        if scopes_sockets {
            ruleset.allow(ACCESS_FS_RESOLVE_UNIX, own_folder)?;
            // Such a ruleset forbids moving a file to another folder, unless a rule allows it.
            ruleset.allow(ACCESS_FS_REFER, Path::new("/"))?;
        }
        Ok(Some(ruleset))
    }

    fn allow(&self, allowed_access: u64, folder: &Path) -> nix::Result<()> {
        let folder = open(folder, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?;
        let rule = PathBeneath { allowed_access, parent_fd: folder.as_raw_fd() };
        // SAFETY: `rule` has the layout of its kind, and outlives the call.
        let result =
            unsafe { libc::syscall(libc::SYS_landlock_add_rule, self.0.as_raw_fd(), RULE_PATH_BENEATH, &rule, 0) };
        Errno::result(result).map(drop)
    }

    /// Restricts the calling thread, and all that it starts.
    pub fn enforce(&self) -> nix::Result<()> {
        // SAFETY: the call takes no pointer.
        Errno::result(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, self.0.as_raw_fd(), 0) }).map(drop)
    }
}
