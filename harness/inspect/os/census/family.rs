//! Which processes of a tree are killed by a signal, though their own parents reap them.
//!
//! Tracing would tell, but would shut out every subject and debugger. So each process has a watch on its end, which
//! keeps the exit status. Before Linux 6.15, the status is seen only while the process is a zombie.

use super::native::{EndWatch, newest_pid, zombie_status};
use latchrig_reader::os::{command_of, parent_of};
use latchrig_reader::target::Process;
use nix::sys::resource::{Resource, getrlimit};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

/// A worker that is forked and aborts at once lives for about two of these.
const GLANCE: Duration = Duration::from_millis(1);
/// How often to read the whole tree, which costs far more than to look at the newest pids.
const SURVEY: Duration = Duration::from_millis(500);
const MAX_NEW_PIDS: u32 = 256;
/// For one tree.
const MAX_HANDLES: usize = 256;
/// For each signal, so that a thousand workers ended by SIGTERM do not hide one that crashes.
const MAX_DEATHS: usize = 8;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Death {
    pub pid: u32,
    pub command: Vec<String>,
    pub signal: i32,
}

impl Death {
    /// Whether it is the same program's, by the same signal. Temporary names among the arguments differ each time.
    pub fn is_like(&self, other: &Self) -> bool {
        fn lasting(command: &[String]) -> impl Iterator<Item = &String> {
            command.iter().filter(|word| !word.contains('/'))
        }
        self.signal == other.signal && lasting(&self.command).eq(lasting(&other.command))
    }
}

/// Watches until it is dropped.
pub struct Family(Arc<Mutex<Register>>);

struct Register {
    root: u32,
    living: HashMap<u32, Worker>,
    deaths: Vec<Death>,
    /// The newest pid on the machine at the last two glances. A pid is given out before its process shows.
    newest: [u32; 2],
    surveyed: Option<Instant>,
}

struct Worker {
    handle: Option<Handle>,
    command: Vec<String>,
    found: Instant,
}

/// A watch on a process's end. It takes a descriptor, of which macOS allows only 256 by default.
struct Handle {
    watch: EndWatch,
    _counted: Arc<()>,
}

impl Handle {
    /// `None` once all trees together have a quarter of the descriptors that we may open.
    fn on(pid: u32) -> Option<Self> {
        static COUNT: LazyLock<Arc<()>> = LazyLock::new(Arc::default);
        let (allowed, _) = getrlimit(Resource::RLIMIT_NOFILE).ok()?;
        if Arc::strong_count(&COUNT) as u64 > allowed / 4 {
            return None;
        }
        Some(Self { watch: EndWatch::on(pid)?, _counted: COUNT.clone() })
    }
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
        register.collect_exited(false);
        register.deaths.clone()
    }
}

fn lock(register: &Mutex<Register>) -> MutexGuard<'_, Register> {
    register.lock().unwrap_or_else(PoisonError::into_inner)
}

fn watch(register: &Weak<Mutex<Register>>) {
    while let Some(register) = register.upgrade() {
        lock(&register).poll_new_pids();
        std::thread::sleep(GLANCE);
    }
}

impl Register {
    fn poll_new_pids(&mut self) {
        let earlier = self.newest[0];
        let newest = newest_pid().unwrap_or(0);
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
        self.collect_exited(is_survey);
    }

    fn is_child(&self, pid: u32) -> bool {
        parent_of(pid).is_some_and(|parent| parent == self.root || self.living.contains_key(&parent))
    }

    fn enter(&mut self, pid: u32) {
        let has_room = self.living.len() < MAX_HANDLES;
        let new = || Worker {
            handle: has_room.then(|| Handle::on(pid)).flatten(),
            command: Vec::new(),
            found: Instant::now(),
        };
        self.living.entry(pid).or_insert_with(new);
    }

    /// Only a thorough look takes in the processes that have no handle.
    fn collect_exited(&mut self, thoroughly: bool) {
        let deaths = &mut self.deaths;
        self.living.retain(|&pid, worker| {
            if !worker.handle.as_mut().map_or(thoroughly, |handle| handle.watch.has_ended()) {
                return true;
            }
            // Asked first: a process that is reaped after this has its status kept by the next look.
            let exists = parent_of(pid).is_some();
            let kept = worker.handle.as_ref().and_then(|handle| handle.watch.status());
            let Some(status) = kept.or_else(|| zombie_status(pid)) else {
                return exists;
            };
            let signal = status & 0x7f;
            let is_new = deaths.iter().all(|death| death.pid != pid);
            if signal != 0 && is_new && deaths.iter().filter(|death| death.signal == signal).count() < MAX_DEATHS {
                deaths.push(Death { pid, command: std::mem::take(&mut worker.command), signal });
            }
            false
        });
    }
}
