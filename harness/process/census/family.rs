//! Which processes of a tree are killed by a signal, though their own parents reap them.
//!
//! Tracing would tell, but would shut out every subject and debugger. So each process is watched through a pidfd,
//! which from Linux 6.15 keeps the exit status. Before that, the status is seen only while the process is a zombie.

use super::{command_of, number, read, stat_field};
use latchrig_reader::target::Process;
use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

/// A worker that is forked and aborts at once lives for about two of these.
const GLANCE: Duration = Duration::from_millis(1);
/// How often to read the whole tree, which costs far more than to look at the newest pids.
const SURVEY: Duration = Duration::from_millis(500);
const MAX_NEW_PIDS: u32 = 256;
/// Well below the usual limit on open files.
const MAX_HANDLES: usize = 256;
/// For each signal, so that a thousand workers ended by SIGTERM do not hide one that crashes.
const MAX_DEATHS: usize = 8;

#[derive(Clone, Debug)]
pub struct Death {
    pub pid: u32,
    pub command: Vec<String>,
    pub signal: i32,
}

/// Watches until it is dropped.
pub struct Family(Arc<Mutex<Register>>);

struct Register {
    root: u32,
    living: HashMap<u32, Worker>,
    deaths: Vec<Death>,
    /// The newest pid on the machine at the last two glances. A pid is given out before `/proc` shows it.
    newest: [u32; 2],
    surveyed: Option<Instant>,
}

struct Worker {
    handle: Option<OwnedFd>,
    command: Vec<String>,
    found: Instant,
}

impl Family {
    /// Of the descendants of `root`.
    pub fn follow(root: u32) -> std::io::Result<Self> {
        let (living, deaths, newest) = (HashMap::new(), Vec::new(), [newest_pid().unwrap_or(0); 2]);
        let register = Arc::new(Mutex::new(Register { root, living, deaths, newest, surveyed: None }));
        let shared = Arc::downgrade(&register);
        if newest_pid().is_some() {
            std::thread::Builder::new().spawn(move || watch(&shared))?;
        }
        Ok(Self(register))
    }

    /// Oldest first, and up to date: a parent that has seen a worker die cannot be ahead of this.
    pub fn deaths(&self) -> Vec<Death> {
        let mut register = lock(&self.0);
        register.bury(false);
        register.deaths.clone()
    }
}

fn lock(register: &Mutex<Register>) -> MutexGuard<'_, Register> {
    register.lock().unwrap_or_else(PoisonError::into_inner)
}

fn watch(register: &Weak<Mutex<Register>>) {
    while let Some(register) = register.upgrade() {
        lock(&register).glance();
        std::thread::sleep(GLANCE);
    }
}

fn newest_pid() -> Option<u32> {
    read("/proc/loadavg".into())?.split_whitespace().next_back()?.parse().ok()
}

impl Register {
    fn glance(&mut self) {
        let (earlier, newest) = (self.newest[0], newest_pid().unwrap_or(0));
        self.newest = [self.newest[1], newest];
        let has_lost_track = newest.checked_sub(earlier).is_none_or(|new| new > MAX_NEW_PIDS);
        let is_survey = has_lost_track || self.surveyed.is_none_or(|time| time.elapsed() > SURVEY);
        if is_survey {
            Process::descendants(self.root).into_iter().for_each(|pid| self.enter(pid));
            self.surveyed = Some(Instant::now());
        } else {
            for pid in earlier + 1..=newest {
                if self.is_child(pid) {
                    self.enter(pid);
                }
            }
        }
        // A new process has its parent's command until it calls exec.
        for (&pid, worker) in self.living.iter_mut().filter(|(_, one)| is_survey || one.found.elapsed() < 20 * GLANCE) {
            worker.command = Some(command_of(pid)).filter(|now| !now.is_empty()).unwrap_or(worker.command.clone());
        }
        self.bury(is_survey);
    }

    /// Threads draw their ids from the same numbers.
    fn is_child(&self, pid: u32) -> bool {
        let status = read(format!("/proc/{pid}/status")).unwrap_or_default();
        let is_ours = |parent: u64| parent == u64::from(self.root) || self.living.contains_key(&(parent as u32));
        number(&status, "Tgid") == Some(pid.into()) && number(&status, "PPid").is_some_and(is_ours)
    }

    fn enter(&mut self, pid: u32) {
        let has_room = self.living.len() < MAX_HANDLES;
        let new = || Worker {
            handle: has_room.then(|| pidfd::open(pid)).flatten(),
            command: Vec::new(),
            found: Instant::now(),
        };
        self.living.entry(pid).or_insert_with(new);
    }

    /// Only a thorough look takes in the processes that have no handle.
    fn bury(&mut self, thoroughly: bool) {
        let deaths = &mut self.deaths;
        self.living.retain(|&pid, worker| {
            if !worker.handle.as_ref().map_or(thoroughly, pidfd::has_ended) {
                return true;
            }
            let stat = read(format!("/proc/{pid}/stat"));
            let zombie = stat.as_deref().filter(|stat| stat_field(stat, 3) == Some("Z"));
            let kept = worker.handle.as_ref().and_then(pidfd::status);
            let Some(status) = kept.or_else(|| stat_field(zombie?, 52)?.parse().ok()) else { return stat.is_some() };
            let signal = status & 0x7f;
            let is_new = deaths.iter().all(|death| death.pid != pid);
            if signal != 0 && is_new && deaths.iter().filter(|death| death.signal == signal).count() < MAX_DEATHS {
                deaths.push(Death { pid, command: std::mem::take(&mut worker.command), signal });
            }
            false
        });
    }
}

#[cfg(target_os = "linux")]
mod pidfd {
    use nix::libc;
    use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
    use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};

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

    pub fn open(pid: u32) -> Option<OwnedFd> {
        // SAFETY: the call takes no pointer, and the descriptor that it returns is new.
        unsafe {
            let fd = libc::syscall(libc::SYS_pidfd_open, pid, 0);
            (fd >= 0).then(|| OwnedFd::from_raw_fd(fd as i32))
        }
    }

    pub fn has_ended(handle: &OwnedFd) -> bool {
        poll(&mut [PollFd::new(handle.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1)
    }

    /// As `wait` gives it, once the process has been reaped.
    pub fn status(handle: &OwnedFd) -> Option<i32> {
        let mut info = Info { mask: INFO_EXIT, ..Info::default() };
        // SAFETY: the request's number holds the size of `Info`, and the kernel writes no more than that.
        let result = unsafe { libc::ioctl(handle.as_raw_fd(), GET_INFO as _, &raw mut info) };
        (result == 0 && info.mask & INFO_EXIT != 0).then_some(info.exit_code)
    }
}

#[cfg(not(target_os = "linux"))]
mod pidfd {
    use std::os::fd::OwnedFd;

    pub fn open(_: u32) -> Option<OwnedFd> {
        None
    }

    pub fn has_ended(_: &OwnedFd) -> bool {
        false
    }

    pub fn status(_: &OwnedFd) -> Option<i32> {
        None
    }
}
