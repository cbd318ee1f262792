//! Keeping a failed launch alive, for `--hold`.

use super::target::Launch;
use latchrig_inspect::diagnosis::FailureSnapshot;
use latchrig_inspect::os::{self, interrupt};
use std::fmt;
use std::time::{Duration, Instant};

/// A failed launch whose processes are kept for a debugger. Dropping it ends them.
pub struct Held {
    launch: Launch,
}

impl fmt::Debug for Held {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.pids()).finish()
    }
}

impl Held {
    pub(super) fn new(launch: Launch) -> Self {
        Self { launch }
    }

    pub fn pids(&self) -> Vec<u32> {
        let mut pids = os::living(self.launch.tree.child.keeper());
        // The one that crashed comes first.
        let crashes = self.launch.tree.child.crashes();
        pids.sort_by_key(|&pid| crashes.iter().all(|crash| crash.pid != pid));
        pids
    }

    pub fn tree(&self) -> String {
        FailureSnapshot::tree(self.launch.tree.child.keeper(), &self.launch.tree.secrets)
    }

    /// Until Ctrl-C, or until none of the processes is left.
    pub fn wait(&self) {
        while !self.pids().is_empty() && interrupt::sleep_until(Instant::now() + Duration::from_millis(250)).is_ok() {}
    }
}
