//! Linux, through `sched_setaffinity` and `personality`. Both act on one thread, so a spare thread can try them out.

use super::Layout;
use crate::os::threads;
use latchrig_reader::target::Process;
use nix::libc::{self, c_ulong};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::LazyLock;

const CALLING_THREAD: u32 = 0;
const ALL_CORES: std::ops::Range<usize> = 0..libc::CPU_SETSIZE as usize;
/// With this argument, `personality` only gives the current one.
const QUERY: c_ulong = 0xffff_ffff;

/// A launch's restriction to some of our cores.
pub struct Cores {
    chosen: Vec<usize>,
}

/// Moves the calling thread from one of its cores to the next. Dropping it gives the thread all of them back.
pub struct CoreRotation {
    allowed: Vec<usize>,
    moves: usize,
}

impl CoreRotation {
    pub fn of_this_thread() -> Self {
        Self { allowed: affinity(CALLING_THREAD), moves: 0 }
    }

    pub fn move_to_next_core(&mut self) {
        set_affinity(CALLING_THREAD, self.moves.checked_rem(self.allowed.len()).map(|turn| self.allowed[turn]));
        self.moves += 1;
    }
}

impl Drop for CoreRotation {
    fn drop(&mut self) {
        set_affinity(CALLING_THREAD, self.allowed.iter().copied());
    }
}

/// The cores that a thread may run on. Empty if it is gone.
pub fn affinity(tid: u32) -> Vec<usize> {
    let Ok(set) = sched_getaffinity(Pid::from_raw(tid as i32)) else { return Vec::new() };
    ALL_CORES.filter(|&core| set.is_set(core) == Ok(true)).collect()
}

/// It does not allocate, so it may run between `fork` and `exec`. The kernel refuses an empty set.
fn set_affinity(tid: u32, cores: impl IntoIterator<Item = usize>) {
    let mut set = CpuSet::new();
    cores.into_iter().for_each(|core| _ = set.set(core));
    _ = sched_setaffinity(Pid::from_raw(tid as i32), &set);
}

/// The earlier personality, or -1.
fn personality(value: c_ulong) -> i32 {
    // SAFETY: it takes no pointer.
    unsafe { libc::personality(value) }
}

/// 0 if the user has set an affinity, which is then left as it is. A container's set of cores is not one.
pub fn cores_to_choose_from() -> usize {
    static NUMBER: LazyLock<usize> = LazyLock::new(|| {
        let probe = std::thread::spawn(|| {
            let given = affinity(CALLING_THREAD);
            set_affinity(CALLING_THREAD, ALL_CORES);
            if affinity(CALLING_THREAD) == given { given.len() } else { 0 }
        });
        probe.join().unwrap_or(0)
    });
    *NUMBER
}

/// False if the user has set a personality, or if the call is forbidden, as under Docker's default profile.
pub fn can_choose_layout() -> bool {
    static CAN_CHOOSE: LazyLock<bool> = LazyLock::new(|| {
        let both = Layout::Fixed.personality() | Layout::BottomUp.personality();
        let probe = std::thread::spawn(move || personality(QUERY) == 0 && personality(both.into()) == 0);
        probe.join().unwrap_or(false)
    });
    *CAN_CHOOSE
}

pub fn set_layout(command: &mut Command, layout: Layout) {
    let set = move || {
        personality(layout.personality().into());
        Ok(())
    };
    // SAFETY: the closure makes one system call.
    unsafe { command.pre_exec(set) };
}

impl Cores {
    /// The seed chooses which, so that launches that run at the same time do not all share one.
    pub fn restrict(command: &mut Command, number: usize, seed: u64) -> Self {
        let mut chosen = fastrand::Rng::with_seed(seed).choose_multiple(affinity(CALLING_THREAD), number);
        chosen.sort_unstable();
        let for_child = chosen.clone();
        let set = move || {
            set_affinity(CALLING_THREAD, for_child.iter().copied());
            Ok(())
        };
        // SAFETY: the closure makes one system call, and does not allocate.
        unsafe { command.pre_exec(set) };
        Self { chosen }
    }

    /// Gives all our cores to the descendants of `root`, but for threads that have chosen others of their own.
    pub fn lift(&self, root: u32) {
        let ours = affinity(CALLING_THREAD);
        for thread in Process::descendants(root).into_iter().flat_map(threads) {
            if affinity(thread.tid) == self.chosen {
                set_affinity(thread.tid, ours.iter().copied());
            }
        }
    }
}
