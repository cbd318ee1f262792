//! Linux, through `sched_setaffinity` and `personality`. Both act on one thread, so a spare thread can try them out.

use super::Layout;
use crate::os::system::threads;
use latchrig_reader::target::Process;
use nix::libc::{self, c_ulong, cpu_set_t, pid_t};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::LazyLock;

const CALLING_THREAD: pid_t = 0;
const ALL_CORES: std::ops::Range<usize> = 0..libc::CPU_SETSIZE as usize;
/// With this argument, `personality` only gives the current one.
const QUERY: c_ulong = 0xffff_ffff;

/// A launch's restriction to some of our cores.
pub struct Cores {
    chosen: Vec<usize>,
}

/// Empty if the thread is gone.
fn affinity(thread: pid_t) -> Vec<usize> {
    // SAFETY: all zeros are an empty set, the kernel writes no more than its size, and each index lies inside it.
    unsafe {
        let mut set: cpu_set_t = std::mem::zeroed();
        libc::sched_getaffinity(thread, size_of::<cpu_set_t>(), &mut set);
        ALL_CORES.filter(|&core| libc::CPU_ISSET(core, &set)).collect()
    }
}

/// It does not allocate, so it may run between `fork` and `exec`. Each core is one of `ALL_CORES`.
fn set_affinity(thread: pid_t, cores: impl IntoIterator<Item = usize>) {
    // SAFETY: as in `affinity`.
    unsafe {
        let mut set: cpu_set_t = std::mem::zeroed();
        cores.into_iter().for_each(|core| libc::CPU_SET(core, &mut set));
        libc::sched_setaffinity(thread, size_of::<cpu_set_t>(), &set);
    }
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
            if affinity(thread.tid as pid_t) == self.chosen {
                set_affinity(thread.tid as pid_t, ours.iter().copied());
            }
        }
    }
}
