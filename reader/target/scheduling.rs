//! What the kernel's scheduler shows of a target's threads, and how one of our threads gets onto their core.
//!
//! Only Linux offers either.

#[cfg(target_os = "linux")]
pub(crate) use super::linux::{
    affinity::{move_to_core, preempts_on_waking, runs_on},
    monitor::ThreadMonitor,
};
#[cfg(not(target_os = "linux"))]
pub(crate) use unavailable::{ThreadMonitor, move_to_core, preempts_on_waking, runs_on};

/// The scheduler's counts for one thread. One or the other changes whenever it gets a core or leaves one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RunCounts {
    /// Brought up to date when the thread leaves a core, and at each of the kernel's ticks.
    pub nanoseconds: u64,
    /// How often it has been given a core.
    pub arrivals: u64,
}

/// Where a thread is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Placement {
    /// The core that it runs on, waits for, or last ran on.
    pub core: usize,
    /// Whether it is running or waiting for a core.
    pub runnable: bool,
    /// Whether it has a real-time policy, under which it would never give its core up to a thread of ours.
    pub real_time: bool,
    /// Whether it has stayed off every core since it was last confirmed to be so.
    pub confirmed_still: bool,
}

#[cfg(not(target_os = "linux"))]
mod unavailable {
    use super::{Placement, RunCounts};
    use crate::Result;
    use crate::target::Target;

    pub fn move_to_core(_core: usize) -> bool {
        false
    }

    pub fn preempts_on_waking() -> bool {
        false
    }

    pub fn runs_on(_core: usize) -> bool {
        false
    }

    /// There is none on this system.
    pub enum ThreadMonitor {}

    impl ThreadMonitor {
        pub fn open(_target: &dyn Target) -> Option<Self> {
            None
        }

        pub fn poll(&mut self) {
            match *self {}
        }

        pub fn scan(&mut self) {
            match *self {}
        }

        pub fn changes(&self) -> u64 {
            match *self {}
        }

        pub fn computed(&self) -> std::time::Duration {
            match *self {}
        }

        pub fn tids(&self) -> Vec<u32> {
            match *self {}
        }

        pub fn outer_tid(&self, _inner_tid: u32) -> Option<u32> {
            match *self {}
        }

        pub fn counts(&self, _tid: u32) -> Option<RunCounts> {
            match *self {}
        }

        pub fn has_run_lately(&self, _tid: u32) -> bool {
            match *self {}
        }

        pub fn place(&mut self, _tid: u32) -> Option<Placement> {
            match *self {}
        }

        pub fn confirm_still(&mut self, _tid: u32, _since: u64) -> bool {
            match *self {}
        }

        pub fn pause_threads(_target: &dyn Target, _tids: &[u32], _work: &mut (dyn FnMut() + Send)) -> Result<()> {
            unreachable!("only a monitor names threads")
        }
    }
}
