//! What `/proc` says about a process.

use crate::target::{OsThread, family};
use crate::{Denial, Error, Result};
use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat};
use nix::sys::stat::{Mode, fstatat};
use nix::unistd::Pid;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::time::Duration;

const CAP_SYS_PTRACE: u64 = 1 << 19;
const PF_KTHREAD: u64 = 0x0020_0000;
const PF_EXITING: u64 = 0x4;
/// A tracer that has kept a thread stopped for this long is a debugger at its prompt, and not one like strace.
const HELD_FOR: Duration = Duration::from_millis(2);

pub(super) struct Procfs {
    pub pid: u32,
    /// `/proc/PID`. It stays tied to the process, even when another gets the same pid.
    folder: File,
    /// Whether it is in a PID namespace below ours.
    nested: bool,
}

pub(super) struct Stat {
    state: u8,
    parent: u32,
    flags: u64,
    /// Where its code and its stack start. An exec changes them.
    pub layout: [u64; 2],
}

/// `fs::read` would first ask for a size, which these files do not have, and then read in small steps.
fn contents(file: io::Result<File>, expected: usize) -> io::Result<Vec<u8>> {
    let mut text = Vec::with_capacity(expected);
    file?.take(u64::MAX).read_to_end(&mut text).map(|_| text)
}

impl Stat {
    fn read(file: io::Result<File>) -> Option<Self> {
        let text = contents(file, 1024).ok()?;
        // The name before the last parenthesis is the target's own text.
        let fields = str::from_utf8(&text[memchr::memrchr(b')', &text)? + 1..]).ok()?;
        let fields: Vec<_> = fields.split_ascii_whitespace().collect();
        let number = |index: usize| fields.get(index)?.parse::<u64>().ok();
        Some(Self {
            state: fields.first()?.as_bytes()[0],
            parent: number(1)? as u32,
            flags: number(6)?,
            layout: [23, 25].map(|index| number(index).unwrap_or(0)),
        })
    }

    pub fn is_runnable(&self) -> bool {
        self.state == b'R'
    }

    pub fn is_uninterruptible(&self) -> bool {
        self.state == b'D'
    }

    pub fn is_dead(&self) -> bool {
        matches!(self.state, b'Z' | b'X') || self.flags & PF_EXITING != 0
    }
}

struct Status(String);

impl Status {
    fn read(file: io::Result<File>) -> Option<Self> {
        Some(Self(String::from_utf8_lossy(&contents(file, 4096).ok()?).into_owned()))
    }

    fn of(process: impl std::fmt::Display) -> Option<Self> {
        Self::read(File::open(format!("/proc/{process}/status")))
    }

    fn field(&self, name: &str) -> &str {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap_or_default().trim()
    }

    fn numbers(&self, name: &str) -> Vec<u32> {
        self.field(name).split_ascii_whitespace().filter_map(|number| number.parse().ok()).collect()
    }
}

/// The process that has a thread with this id.
fn process_of(tid: u32) -> Option<u32> {
    Status::of(tid)?.numbers("Tgid").pop()
}

/// Why `/proc` does not show a process.
fn absence(pid: u32) -> Error {
    // With `hidepid`, it shows only our own. Asking for a process's group reveals the others, and disturbs nothing.
    match i32::try_from(pid).ok().filter(|&pid| pid > 0).map(|pid| nix::unistd::getpgid(Some(Pid::from_raw(pid)))) {
        Some(Ok(_)) if !fs::exists(format!("/proc/{pid}/stat")).unwrap_or(false) => {
            Error::Permission { pid, denial: Denial::Hidden }
        }
        _ => Error::NoSuchProcess { pid },
    }
}

impl Procfs {
    pub fn open(id: u32) -> Result<Self> {
        if !fs::read_link("/proc/self").is_ok_and(|us| us.as_os_str() == std::process::id().to_string().as_str()) {
            let problem = "it is not mounted, or is that of another PID namespace; run `mount -t proc proc /proc`";
            return Err(Error::os("use /proc", io::Error::other(problem)));
        }
        let status = Status::of(id).ok_or_else(|| absence(id))?;
        let pid = status.numbers("Tgid").pop().unwrap_or(id);
        let folder = File::open(format!("/proc/{pid}")).map_err(|_| absence(id))?;
        let procfs = Self { pid, folder, nested: status.numbers("NSpid").len() > 1 };
        if procfs.stat(pid).is_some_and(|stat| stat.flags & PF_KTHREAD != 0) {
            return Err(Error::NotPython { pid });
        }
        Ok(procfs)
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self { pid: self.pid, folder: self.folder.try_clone()?, nested: self.nested })
    }

    pub fn file(&self, tid: u32, name: &str) -> io::Result<File> {
        let path = format!("task/{tid}/{name}");
        Ok(openat(&self.folder, path.as_str(), OFlag::O_RDONLY | OFlag::O_CLOEXEC, Mode::empty())?.into())
    }

    pub fn stat(&self, tid: u32) -> Option<Stat> {
        Stat::read(self.file(tid, "stat"))
    }

    fn status(&self, tid: u32) -> Option<Status> {
        Status::read(self.file(tid, "status"))
    }

    pub fn tids(&self) -> Vec<u32> {
        let tasks = Dir::openat(&self.folder, "task", OFlag::O_RDONLY | OFlag::O_CLOEXEC, Mode::empty());
        let entries = tasks.into_iter().flatten().map_while(std::result::Result::ok);
        entries.filter_map(|entry| entry.file_name().to_str().ok()?.parse().ok()).collect()
    }

    pub fn tracer(&self, tid: u32) -> Option<u32> {
        let thread = self.status(tid)?.numbers("TracerPid").pop().filter(|&tracer| tracer != 0)?;
        Some(process_of(thread).unwrap_or(thread))
    }

    /// A thread that is stopped at two looks, with the same count at both, has not run in between.
    pub fn switches_if_stopped(&self, tid: u32) -> Option<u64> {
        let status = self.status(tid).filter(|status| status.field("State").starts_with(['T', 't']))?;
        Some(status.field("voluntary_ctxt_switches").parse().unwrap_or(0))
    }

    fn is_alive(&self, tid: u32) -> bool {
        self.stat(tid).is_some_and(|stat| !stat.is_dead())
    }

    /// A thread through which the address space can be reached. The main one can exit before the others.
    pub fn living_thread(&self) -> Result<u32> {
        let mut listed = Vec::new();
        // A thread may start another and end, or call exec and so take over the main thread's id, while we look.
        for _ in 0..100 {
            if self.is_alive(self.pid) {
                return Ok(self.pid);
            }
            let before = std::mem::replace(&mut listed, self.tids());
            if let Some(&tid) = listed.iter().find(|&&tid| self.is_alive(tid)) {
                return Ok(tid);
            }
            if listed == before && !self.is_alive(self.pid) {
                break;
            }
        }
        Err(Error::Exited { pid: self.pid })
    }

    /// Passes a file of a living thread to `access`, and again if that thread ended meanwhile.
    fn through_thread<T>(&self, name: &str, access: impl Fn(io::Result<File>) -> io::Result<T>) -> Result<T> {
        let mut attempts = 0..100;
        loop {
            let tid = self.living_thread()?;
            let result = access(self.file(tid, name));
            // After an exec, the id of a thread that ended is alive again.
            let ended = result.as_ref().is_err_and(|error| error.raw_os_error() == Some(Errno::ESRCH as i32));
            if (self.is_alive(tid) && !ended) || attempts.next().is_none() {
                return result.map_err(|error| match error.kind() {
                    ErrorKind::PermissionDenied => self.denied(tid),
                    _ => Error::os(format!("read /proc/{}/task/{tid}/{name}", self.pid), error),
                });
            }
        }
    }

    pub fn open_memory(&self) -> Result<File> {
        self.through_thread("mem", |file| file)
    }

    pub fn maps(&self) -> Result<Vec<u8>> {
        self.through_thread("maps", |file| contents(file, 64 << 10))
    }

    /// A thread's id in the target's own PID namespace.
    pub fn inner_tid(&self, tid: u32) -> Option<u32> {
        if self.nested { self.status(tid)?.numbers("NSpid").pop() } else { Some(tid) }
    }

    pub fn threads(&self) -> Result<Vec<OsThread>> {
        // Only the main thread stays listed after it has ended.
        let living = self.tids().into_iter().filter(|&tid| tid != self.pid || self.is_alive(tid));
        Ok(living.filter_map(|tid| Some(OsThread { tid, inner_tid: self.inner_tid(tid)? })).collect())
    }

    pub fn all_stopped(&self) -> bool {
        let state = |tid| self.stat(tid).filter(|stat| !stat.is_dead()).map(|stat| (tid, stat.state));
        if state(self.pid).is_some_and(|(_, state)| !matches!(state, b'T' | b't')) {
            return false;
        }
        let others = self.tids().into_iter().filter_map(state).filter(|&(_, state)| state != b'T');
        let traced: Option<Vec<_>> = others.map(|(tid, _)| Some((tid, self.switches_if_stopped(tid)?))).collect();
        traced.is_some_and(|traced| {
            if !traced.is_empty() {
                std::thread::sleep(HELD_FOR);
            }
            traced.into_iter().all(|(tid, switches)| self.switches_if_stopped(tid) == Some(switches))
        })
    }

    /// The kernel says only "no". This repeats its checks, in its order, to find which one failed.
    pub fn denied(&self, tid: u32) -> Error {
        let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").ok();
        let scope = scope.and_then(|text| text.trim().parse().ok()).unwrap_or(0);
        let capabilities = Status::of("self").and_then(|status| u64::from_str_radix(status.field("CapEff"), 16).ok());
        let privileged = capabilities.is_some_and(|bits| bits & CAP_SYS_PTRACE != 0);
        let (us, our_group) = (nix::unistd::geteuid().as_raw(), nix::unistd::getegid().as_raw());
        let other = |ids, ours| self.status(tid)?.numbers(ids).into_iter().find(|&id| id != ours);
        // The files of a non-dumpable process pass to root.
        let memory = fstatat(&self.folder, format!("task/{tid}/mem").as_str(), AtFlags::empty());
        let denial = match (other("Uid", us), other("Gid", our_group)) {
            _ if scope >= 3 => Denial::Yama { scope },
            _ if privileged => Denial::Sandbox,
            (Some(owner), _) => Denial::OtherUser { owner, us },
            (_, Some(group)) => Denial::OtherGroup { group, ours: our_group },
            _ if memory.is_ok_and(|file| file.st_uid != us) => Denial::NonDumpable,
            _ if scope > 0 => Denial::Yama { scope },
            _ => Denial::Sandbox,
        };
        Error::Permission { pid: self.pid, denial }
    }
}

/// Goes by each process's parent, since not every kernel has the `children` files.
pub(super) fn descendants(root: u32) -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let parent = |pid: u32| Some((pid, Stat::read(File::open(format!("/proc/{pid}/stat")))?.parent));
    family::descendants(root, pids.filter_map(parent))
}
