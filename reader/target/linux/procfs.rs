//! The `/proc` folder of one process, which stays that process's even if its pid is used again.

use crate::memory::OsThread;
use crate::os::procfs::{Stat, Status, contents, is_hidden};
use crate::os::{State, may_trace_anything, yama_scope};
use crate::{Denial, Error, Result};
use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat};
use nix::sys::stat::{Mode, fstatat};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::time::Duration;

/// A tracer that has kept a thread stopped for this long is a debugger at its prompt, and not one like strace.
const HELD_FOR: Duration = Duration::from_millis(2);

pub(super) struct Procfs {
    pub pid: u32,
    /// `/proc/PID`. It stays tied to the process, even when another gets the same pid.
    folder: File,
    /// Whether it is in a PID namespace below ours.
    nested: bool,
}

/// Why `/proc` does not show a process.
fn absence(pid: u32) -> Error {
    if is_hidden(pid) { Error::Permission { pid, denial: Denial::Hidden } } else { Error::NoSuchProcess { pid } }
}

impl Procfs {
    pub fn open(id: u32) -> Result<Self> {
        if !fs::read_link("/proc/self").is_ok_and(|us| us.as_os_str() == std::process::id().to_string().as_str()) {
            let problem = "it is not mounted, or is that of another PID namespace; run `mount -t proc proc /proc`";
            return Err(Error::os("use /proc", io::Error::other(problem)));
        }
        let status = Status::of(id).ok_or_else(|| absence(id))?;
        let pid = status.process().unwrap_or(id);
        let folder = File::open(format!("/proc/{pid}")).map_err(|_| absence(id))?;
        let procfs = Self { pid, folder, nested: status.numbers("NSpid").len() > 1 };
        if procfs.stat(pid).is_some_and(|stat| stat.has_flag(nix::libc::PF_KTHREAD)) {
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

    /// `None` for a thread that has ended.
    pub fn state(&self, tid: u32) -> Option<State> {
        self.stat(tid)?.state()
    }

    pub fn status(&self, tid: u32) -> Option<Status> {
        Status::read(self.file(tid, "status"))
    }

    pub fn tids(&self) -> Vec<u32> {
        let tasks = Dir::openat(&self.folder, "task", OFlag::O_RDONLY | OFlag::O_CLOEXEC, Mode::empty());
        let entries = tasks.into_iter().flatten().map_while(std::result::Result::ok);
        entries.filter_map(|entry| entry.file_name().to_str().ok()?.parse().ok()).collect()
    }

    /// A thread that is stopped at two looks, with the same count at both, has not run in between.
    pub fn switches_if_stopped(&self, tid: u32) -> Option<u64> {
        let status = self
            .status(tid)
            .filter(|status| status.field("State").is_some_and(|state| state.starts_with(['T', 't'])))?;
        Some(status.count("voluntary_ctxt_switches"))
    }

    fn is_alive(&self, tid: u32) -> bool {
        self.state(tid).is_some()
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
        let state = |tid| self.stat(tid).filter(|stat| stat.state().is_some()).map(|stat| (tid, stat.letter));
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
        let scope = yama_scope().unwrap_or(0);
        let (us, our_group) = (nix::unistd::geteuid().as_raw(), nix::unistd::getegid().as_raw());
        let other = |ids, ours| self.status(tid)?.numbers(ids).into_iter().find(|&id| id != ours);
        // The files of a non-dumpable process pass to root.
        let memory = fstatat(&self.folder, format!("task/{tid}/mem").as_str(), AtFlags::empty());
        let denial = match (other("Uid", us), other("Gid", our_group)) {
            _ if scope >= 3 => Denial::Yama { scope },
            _ if may_trace_anything() => Denial::Sandbox,
            (Some(owner), _) => Denial::OtherUser { owner, us },
            (_, Some(group)) => Denial::OtherGroup { group, ours: our_group },
            _ if memory.is_ok_and(|file| file.st_uid != us) => Denial::NonDumpable,
            _ if scope > 0 => Denial::Yama { scope },
            _ => Denial::Sandbox,
        };
        Error::Permission { pid: self.pid, denial }
    }
}
