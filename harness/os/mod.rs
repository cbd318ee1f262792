//! Starting, watching and ending processes. The harness's `unsafe` code and its knowledge of the system live here.
#![allow(unsafe_code)]

mod capture;
mod census;
mod child;
mod confinement;
mod crash;
pub mod file_watch;
mod input;
pub mod interrupt;
mod keeper;
pub mod placement;
mod state;
mod suspension;
mod system;
mod termination;
mod thread;

pub use capture::Tap;
pub use census::{Blockage, Census, Channel, Death, Descriptor, Family, Futex, Member, Wait, is_in_tree, shows_waits};
pub use child::{Child, Ending, Finished, Launcher, OnTerminated, signal, signal_name, signal_names};
pub use confinement::{Confinement, join_network_of};
pub use crash::{
    Caveat, Crash, FaultSignal, Hold, Origin, disable_crash_watch, is_crash_watch_enabled, is_fault, sample_registers,
};
pub use input::has_input;
pub use state::{Change, Changes, Memory, MemoryChange, ProcessState, shares_pid_namespace};
pub use suspension::time_suspended;
pub use system::{
    CoreRotation, OS, Os, command_of, cpu_time, idle_times, may_trace_anything, peer, thread, threads, yama_scope,
};
pub use termination::{Terminated, living};
pub use thread::{State, Thread};

use crate::error::{Context, Result};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::os::fd::BorrowedFd;
use std::time::Instant;

/// The index of the first of `sources` that has something to read, or `None` at the deadline. It stops at Ctrl-C.
pub fn first_readable(sources: &[BorrowedFd], deadline: Instant) -> Result<Option<usize>> {
    let mut polled: Vec<_> = sources.iter().map(|&source| PollFd::new(source, PollFlags::POLLIN)).collect();
    loop {
        interrupt::check()?;
        let left = deadline.saturating_duration_since(Instant::now());
        let millis = left.min(interrupt::POLL).as_micros().div_ceil(1000) as u16;
        match poll(&mut polled, PollTimeout::from(millis)) {
            Ok(0) if left.is_zero() => return Ok(None),
            Ok(0) | Err(Errno::EINTR) => {}
            ready => {
                return ready.map(|_| polled.iter().position(|fd| fd.any() != Some(false))).doing("wait for a process");
            }
        }
    }
}

/// Under Yama scope 1, only the process that we started has named us as its tracer. Its children do not inherit that.
pub fn subjects_reach_only_the_first_process() -> bool {
    yama_scope() == Some(1) && !may_trace_anything()
}
