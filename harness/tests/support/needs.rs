//! What a test may need of the machine.

#[derive(Clone, Copy)]
pub enum Need {
    Program(&'static str),
    /// It installs interpreters, packages or tools into latchrig's cache.
    Downloads,
    Linux,
    /// It acts as other users.
    Root,
    /// It reads processes that have not named a tracer to Yama.
    Tracing,
    /// It is about an ordinary user under Yama scope 1, as in `ci/yama`.
    Yama,
    /// It mounts something, in a mount namespace of its own.
    Mounts,
    /// It has gdb call a function in a process. gdb 13 cannot on a processor with AMX, and leaves the registers wrong.
    GdbThatCalls,
}

pub const CONDA: Need = Need::Program("micromamba");

pub fn may_download() -> bool {
    std::env::var_os("LATCHRIG_TEST_INSTALL").is_some_and(|value| value == "1")
}

/// 0 for root, and on a kernel without Yama.
fn binding_yama_scope() -> u8 {
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").ok();
    scope.filter(|_| !nix::unistd::geteuid().is_root()).map_or(0, |scope| scope.trim().parse().unwrap())
}

impl Need {
    pub fn lack(self) -> Option<String> {
        match self {
            Self::Program(name) => which::which(name).is_err().then(|| format!("needs `{name}` on the PATH")),
            Self::Downloads => (!may_download()).then(|| "needs downloads; set LATCHRIG_TEST_INSTALL=1".into()),
            Self::Mounts => {
                let probe = duct::cmd!("unshare", "--map-root-user", "--mount", "true").stderr_null().run();
                probe.is_err().then(|| "needs `unshare`, and the right to make a mount namespace".into())
            }
            Self::GdbThatCalls => {
                let commands = ["set breakpoint pending on", "break exit", "run", "call (int) getpid()"];
                let arguments = commands.into_iter().flat_map(|command| ["-ex", command]);
                let probe = duct::cmd("gdb", ["-nx", "-batch", "true"].into_iter().chain(arguments));
                let has_failed = probe.stdout_null().stderr_null().run().is_err();
                has_failed.then(|| "needs a gdb that can call a function on this processor".into())
            }
            Self::Tracing => (binding_yama_scope() > 0).then(|| "needs root, or no Yama".into()),
            Self::Yama => (binding_yama_scope() != 1).then(|| "needs an ordinary user under Yama scope 1".into()),
            Self::Root => (!nix::unistd::geteuid().is_root()).then(|| "needs root".into()),
            Self::Linux => (std::env::consts::OS != "linux").then(|| "needs Linux".into()),
        }
    }
}
