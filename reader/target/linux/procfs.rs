//! What `/proc` says about a process.

use crate::target::OsThread;
use crate::{Denial, Error, Result};
use rustc_hash::FxHashMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;

const CAP_SYS_PTRACE: u64 = 1 << 19;
const PF_KTHREAD: u64 = 0x0020_0000;
const PF_EXITING: u64 = 0x4;

pub(super) struct Procfs {
    pub pid: u32,
    /// With the pid, this names the process for good.
    started: u64,
    /// Whether it is in a PID namespace below ours.
    nested: bool,
}

pub(super) struct Stat {
    pub state: u8,
    parent: u32,
    flags: u64,
    started: u64,
}

impl Stat {
    fn read(path: String) -> Option<Self> {
        let text = fs::read(path).ok()?;
        // The name before the last parenthesis is the target's own text.
        let fields = str::from_utf8(&text[memchr::memrchr(b')', &text)? + 1..]).ok()?;
        let fields: Vec<_> = fields.split_ascii_whitespace().collect();
        let number = |index: usize| fields.get(index)?.parse::<u64>().ok();
        Some(Self {
            state: fields.first()?.as_bytes()[0],
            parent: number(1)? as u32,
            flags: number(6)?,
            started: number(19)?,
        })
    }

    pub fn is_dead(&self) -> bool {
        matches!(self.state, b'Z' | b'X') || self.flags & PF_EXITING != 0
    }

    pub fn is_stopped(&self) -> bool {
        matches!(self.state, b'T' | b't')
    }
}

struct Status(String);

impl Status {
    fn read(path: String) -> Option<Self> {
        Some(Self(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned()))
    }

    fn field(&self, name: &str) -> &str {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap_or_default().trim()
    }

    fn numbers(&self, name: &str) -> Vec<u32> {
        self.field(name).split_ascii_whitespace().filter_map(|number| number.parse().ok()).collect()
    }
}

fn numbered_entries(path: &str) -> Vec<u32> {
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

impl Procfs {
    pub fn open(id: u32) -> Result<Self> {
        let missing = || Error::NoSuchProcess { pid: id };
        let status = Status::read(format!("/proc/{id}/status")).ok_or_else(missing)?;
        let pid = status.numbers("Tgid").first().copied().unwrap_or(id);
        let stat = Stat::read(format!("/proc/{pid}/stat")).ok_or_else(missing)?;
        if stat.flags & PF_KTHREAD != 0 {
            return Err(Error::NotPython { pid });
        }
        Ok(Self { pid, started: stat.started, nested: status.numbers("NSpid").len() > 1 })
    }

    pub fn stat(&self, tid: u32) -> Option<Stat> {
        Stat::read(format!("/proc/{}/task/{tid}/stat", self.pid))
    }

    fn status(&self, tid: u32) -> Option<Status> {
        Status::read(format!("/proc/{}/task/{tid}/status", self.pid))
    }

    pub fn tids(&self) -> Vec<u32> {
        numbered_entries(&format!("/proc/{}/task", self.pid))
    }

    pub fn tracer(&self, tid: u32) -> Option<u32> {
        self.status(tid)?.numbers("TracerPid").first().copied().filter(|&tracer| tracer != 0)
    }

    /// A thread through which the address space can be reached. The main one can exit before the others.
    pub fn living_thread(&self) -> Result<u32> {
        let exited = || Error::Exited { pid: self.pid };
        let leader = || self.stat(self.pid).filter(|stat| stat.started == self.started);
        if leader().is_some_and(|stat| !stat.is_dead()) {
            return Ok(self.pid);
        }
        let other = self.tids().into_iter().find(|&tid| self.stat(tid).is_some_and(|stat| !stat.is_dead()));
        // A thread that calls exec takes over the main thread's id, perhaps since the first look.
        let leader = leader().ok_or_else(exited)?;
        (!leader.is_dead()).then_some(self.pid).or(other).ok_or_else(exited)
    }

    /// Tries `access` on a file of a living thread, and again if that thread ended meanwhile.
    fn through_thread<T>(&self, name: &str, access: impl Fn(&str) -> std::io::Result<T>) -> Result<T> {
        let mut attempts = 0..100;
        loop {
            let tid = self.living_thread()?;
            let path = format!("/proc/{}/task/{tid}/{name}", self.pid);
            let result = access(&path);
            if self.stat(tid).is_some_and(|stat| !stat.is_dead()) || attempts.next().is_none() {
                return result.map_err(|error| match error.kind() {
                    ErrorKind::PermissionDenied => self.denied(tid),
                    _ => Error::os(format!("read {path}"), error),
                });
            }
        }
    }

    pub fn open_memory(&self) -> Result<File> {
        self.through_thread("mem", |path| File::open(path))
    }

    pub fn maps(&self) -> Result<Vec<u8>> {
        self.through_thread("maps", |path| {
            let mut text = Vec::with_capacity(64 << 10);
            std::io::Read::read_to_end(&mut File::open(path)?, &mut text).map(|_| text)
        })
    }

    pub fn threads(&self) -> Result<Vec<OsThread>> {
        let inner = |tid| if self.nested { self.status(tid)?.numbers("NSpid").pop() } else { Some(tid) };
        Ok(self.tids().into_iter().filter_map(|tid| Some(OsThread { tid, inner_tid: inner(tid)? })).collect())
    }

    pub fn all_stopped(&self) -> bool {
        let halted = |tid| self.stat(tid).is_none_or(|stat| stat.is_stopped() || stat.is_dead());
        halted(self.pid) && self.tids().into_iter().all(halted)
    }

    /// The kernel says only "no". This repeats its checks, in its order, to find which one failed.
    pub fn denied(&self, tid: u32) -> Error {
        let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").ok();
        let scope = scope.and_then(|text| text.trim().parse().ok()).unwrap_or(0);
        let ours = Status::read("/proc/self/status".into());
        let capabilities = ours.and_then(|status| u64::from_str_radix(status.field("CapEff"), 16).ok());
        let privileged = capabilities.is_some_and(|bits| bits & CAP_SYS_PTRACE != 0);
        let us = nix::unistd::geteuid().as_raw();
        let owner = self.status(tid).and_then(|status| status.numbers("Uid").into_iter().find(|&uid| uid != us));
        // The files of a non-dumpable process pass to root.
        let disowned = fs::metadata(format!("/proc/{}/task/{tid}/mem", self.pid)).is_ok_and(|file| file.uid() != us);
        let denial = match owner {
            _ if scope >= 3 => Denial::Yama { scope },
            _ if privileged => Denial::Sandbox,
            Some(owner) => Denial::OtherUser { owner, us },
            None if disowned => Denial::NonDumpable,
            None if scope > 0 => Denial::Yama { scope },
            None => Denial::Sandbox,
        };
        Error::Permission { pid: self.pid, denial }
    }
}

/// Goes by each process's parent, since not every kernel has the `children` files.
pub(super) fn descendants(root: u32) -> Vec<u32> {
    let mut children: FxHashMap<u32, Vec<u32>> = FxHashMap::default();
    for pid in numbered_entries("/proc") {
        if let Some(stat) = Stat::read(format!("/proc/{pid}/stat")) {
            children.entry(stat.parent).or_default().push(pid);
        }
    }
    let mut found = children.remove(&root).unwrap_or_default();
    let mut next = 0;
    while let Some(pid) = found.get(next) {
        found.extend(children.remove(pid).unwrap_or_default());
        next += 1;
    }
    found
}
