//! Why a target could not be read.

use std::path::PathBuf;

/// The result of anything that touches a target.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a target could not be read. [`Error::help`] gives the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message is the variant's description")]
pub enum Error {
    #[error("there is no process {pid}")]
    NoSuchProcess { pid: u32 },
    #[error("process {pid} has exited")]
    Exited { pid: u32 },
    #[error("process {pid} replaced its program with exec")]
    Replaced { pid: u32 },
    #[error("permission to read process {pid} was denied: {denial}")]
    Permission { pid: u32, denial: Denial },
    #[error("process {pid} cannot be paused: process {tracer} already traces it")]
    Traced { pid: u32, tracer: u32 },
    #[error("process {pid} cannot be paused: thread {tid} is in an uninterruptible wait")]
    Unstoppable { pid: u32, tid: u32 },
    #[error("process {pid} is not Python: nothing in its memory is a CPython runtime")]
    NotPython { pid: u32 },
    #[error("process {pid} maps Python, but no runtime is initialized{candidates}")]
    NotInitialized { pid: u32, candidates: String },
    #[error("process {pid} runs {what}")]
    Unsupported { pid: u32, what: String },
    #[error("cannot read {len} bytes at {address:#x}")]
    Unreadable { address: u64, len: u64 },
    #[error("the {what} at {address:#x} is not consistent")]
    Inconsistent { what: &'static str, address: u64 },
    #[error("the target has more than {limit} {what}")]
    Limit { what: &'static str, limit: u64 },
    #[error("{}: {problem}", path.display())]
    File { path: PathBuf, problem: String },
    #[error("cannot {action}: {source}")]
    Os { action: String, source: std::io::Error },
}

/// Which rule kept us out of a process.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message is the variant's description")]
pub enum Denial {
    #[error("it belongs to user {owner}, and this is user {us}")]
    OtherUser { owner: u32, us: u32 },
    #[error("it runs in group {group}, and this process in group {ours}")]
    OtherGroup { group: u32, ours: u32 },
    #[error("/proc hides it from this user")]
    Hidden,
    #[error("it is marked non-dumpable")]
    NonDumpable,
    #[error("Yama's ptrace_scope is {scope}")]
    Yama { scope: u8 },
    #[error("a sandbox or security module forbids it, or it has capabilities that this process lacks")]
    Sandbox,
    #[error("macOS refused its task port")]
    TaskPort,
}

impl Error {
    /// A stable name for the cause, for scripts.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::NoSuchProcess { .. } => "no-such-process",
            Self::Exited { .. } => "exited",
            Self::Replaced { .. } => "replaced",
            Self::Permission { .. } => "permission",
            Self::Traced { .. } => "traced",
            Self::Unstoppable { .. } => "unstoppable",
            Self::NotPython { .. } => "not-python",
            Self::NotInitialized { .. } => "not-initialized",
            Self::Unsupported { .. } => "unsupported",
            Self::Unreadable { .. } => "unreadable",
            Self::Inconsistent { .. } => "inconsistent",
            Self::Limit { .. } => "limit",
            Self::File { .. } => "file",
            Self::Os { .. } => "os",
        }
    }

    /// What to do about it, where something can be done.
    pub fn help(&self) -> Option<&'static str> {
        Some(match self {
            Self::NoSuchProcess { .. } => "check the pid; inside a container, a process has another pid than outside",
            Self::Permission { denial, .. } => denial.help(),
            Self::Traced { .. } | Self::Unstoppable { .. } => "read it without pausing: leave out `--pause`",
            Self::NotPython { .. } => {
                "if it is a launcher such as `uv run` or a shell, add `--subprocesses`; if it has yet to start Python, \
                 add `--wait 2s`"
            }
            Self::NotInitialized { .. } | Self::Replaced { .. } => "it may still be starting; add `--wait 2s`",
            Self::Unsupported { .. } => "use a 64-bit release of CPython 3.8 to 3.15",
            Self::Unreadable { .. } | Self::Inconsistent { .. } => {
                "a running target may be changing too fast to read; try `--pause`"
            }
            Self::Exited { .. } | Self::Limit { .. } | Self::File { .. } | Self::Os { .. } => return None,
        })
    }

    /// Whether reading a running target again may succeed.
    pub(crate) fn is_torn(&self) -> bool {
        matches!(self, Self::Unreadable { .. } | Self::Inconsistent { .. })
    }

    pub(crate) fn os(action: impl Into<String>, source: impl Into<std::io::Error>) -> Self {
        Self::Os { action: action.into(), source: source.into() }
    }

    pub(crate) fn file(path: &std::path::Path, problem: impl ToString) -> Self {
        Self::File { path: path.to_owned(), problem: problem.to_string() }
    }
}

impl Denial {
    fn help(&self) -> &'static str {
        match self {
            Self::OtherUser { .. } => "run as that user, or with sudo",
            Self::OtherGroup { .. } => "run in that group, as with `sg`, or with sudo",
            Self::Hidden => "run as the user that it belongs to, or with sudo",
            Self::NonDumpable => "run with sudo, or have the target call prctl(PR_SET_DUMPABLE, 1)",
            Self::Yama { scope: 1 } => {
                "run with sudo, have the target call prctl(PR_SET_PTRACER), or run \
                 `sudo sysctl kernel.yama.ptrace_scope=0`"
            }
            Self::Yama { scope: 2 } => "run with sudo, or run `sudo sysctl kernel.yama.ptrace_scope=0`",
            Self::Yama { .. } => {
                "scope 3 bars even root until the next boot; lower kernel.yama.ptrace_scope and reboot"
            }
            Self::Sandbox => "run with sudo; in a container, add the capability SYS_PTRACE",
            Self::TaskPort => {
                "run with sudo, or sign this program with the entitlement com.apple.security.cs.debugger. Not even \
                 root can read a protected binary (one of Apple's, or one with the hardened runtime that lacks the \
                 entitlement com.apple.security.get-task-allow): use a Python from Homebrew, uv or conda"
            }
        }
    }
}

/// Turns a read that hit unmapped or changing memory into `None`, and keeps errors that end the whole attach.
pub(crate) fn unless_torn<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.is_torn() => Ok(None),
        Err(error) => Err(error),
    }
}
