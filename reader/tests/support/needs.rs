//! What a case may need of the machine or the interpreter. The error completes "needs ...".

use super::Python;
use nix::sys::resource::{Resource, getrlimit};
use std::process::Command;
use std::sync::LazyLock;

pub type Need = fn(&Python) -> Met;
type Met = Result<(), &'static str>;

fn require(holds: bool, what: &'static str) -> Met {
    holds.then_some(()).ok_or(what)
}

pub fn linux(_: &Python) -> Met {
    require(std::env::consts::OS == "linux", "Linux")
}

pub fn x86_64(_: &Python) -> Met {
    require(std::env::consts::ARCH == "x86_64", "x86-64")
}

pub fn root(_: &Python) -> Met {
    require(nix::unistd::geteuid().is_root(), "root")
}

pub fn cc(_: &Python) -> Met {
    require(which::which("cc").is_ok(), "a C compiler")
}

pub fn gdb(_: &Python) -> Met {
    require(which::which("gdb").is_ok(), "gdb")
}

pub fn eu_stack(_: &Python) -> Met {
    require(which::which("eu-stack").is_ok(), "eu-stack, from elfutils")
}

pub fn zig(_: &Python) -> Met {
    require(which::which("zig").is_ok(), "zig, which ci/cross.d/toolchain installs")
}

pub fn foreign_pythons(_: &Python) -> Met {
    require(std::env::var_os("LATCHRIG_TEST_FOREIGN").is_some(), "LATCHRIG_TEST_FOREIGN, from ci/cross.d/interpreters")
}

pub fn headers(python: &Python) -> Met {
    require(python.facts().includes[0].join("internal").is_dir(), "the interpreter's headers")
}

pub fn interpreter_frames(python: &Python) -> Met {
    require(python.facts().minor >= 11, "Python 3.11 or later")
}

pub fn offsets_table(python: &Python) -> Met {
    require(python.facts().minor >= 13, "Python 3.13 or later")
}

pub fn shared_library(python: &Python) -> Met {
    require(python.facts().shared_library.is_some(), "a shared libpython")
}

pub fn static_library(python: &Python) -> Met {
    require(python.facts().static_library.is_some(), "a static libpython")
}

pub fn kernel_cores(_: &Python) -> Met {
    let pattern = std::fs::read_to_string("/proc/sys/kernel/core_pattern").unwrap_or_default();
    require(pattern.starts_with("core") && !pattern.contains('/'), "a core_pattern of `core`")?;
    require(getrlimit(Resource::RLIMIT_CORE).is_ok_and(|(_, hard)| hard >= 1 << 30), "a higher `ulimit -Hc`")
}

/// Runs a command as root of new user, mount and PID namespaces.
pub const UNSHARE: [&str; 6] = ["unshare", "--map-root-user", "--mount-proc", "--pid", "--fork", "--kill-child"];

pub fn namespaces(_: &Python) -> Met {
    static WORKS: LazyLock<bool> = LazyLock::new(|| {
        Command::new(UNSHARE[0]).args(&UNSHARE[1..]).arg("true").output().is_ok_and(|output| output.status.success())
    });
    require(*WORKS, "`unshare` with user namespaces")
}
