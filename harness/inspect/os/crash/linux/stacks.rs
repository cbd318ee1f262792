//! Reads a traced process whose thread has stopped at a fault.

use crate::os::crash::{FaultSignal, Origin};
use crate::os::{thread, threads};
use latchrig_reader::MergedDump;
use latchrig_reader::os::ptrace;
use latchrig_reader::target::{Process, Target};
use nix::libc;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A thread in an uninterruptible wait may never stop. It is then read as it stands.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_micros(200);
/// How far below its stack pointer a function may write or probe.
const REACH_BELOW: u64 = 64 << 10;
/// How far the stack pointer of a function with a huge frame may be beyond the end of the stack.
const REACH_ABOVE: u64 = 64 << 20;

/// Stops the process's other threads and reads all the stacks. The tracer's loop then finds those stops, and ends them.
pub fn read(pid: u32) -> Result<MergedDump, String> {
    let tids = threads(pid).into_iter().map(|thread| thread.tid);
    let mut moving: Vec<_> = tids.filter(|&tid| ptrace::position(tid).is_none()).collect();
    moving.retain(|&tid| ptrace::interrupt(tid).is_ok());
    let deadline = Instant::now() + STOP_TIMEOUT;
    while !moving.is_empty() && Instant::now() < deadline {
        std::thread::sleep(POLL_INTERVAL);
        moving.retain(|&tid| ptrace::position(tid).is_none() && thread(pid, tid).is_some());
    }
    let stacks = Process::open(pid).and_then(|process| MergedDump::of_stopped(Arc::new(process)));
    stacks.map_err(|error| error.to_string())
}

/// Whether the fault is an access just beyond the end of the thread's stack.
pub fn is_overflow(pid: u32, fault: &FaultSignal) -> bool {
    let (libc::SIGSEGV, Origin::Address(address)) = (fault.signal, fault.origin) else { return false };
    let Ok(regions) = Process::open(pid).and_then(|process| process.regions()) else { return false };
    let is_writable =
        |at: u64| regions.iter().any(|region| region.writable && (region.start..region.end).contains(&at));
    let top = fault.stack_pointer;
    match address.checked_sub(top) {
        _ if is_writable(address) => false,
        None | Some(0) => top - address <= REACH_BELOW,
        // With a good stack pointer, this is a write that ran off the other end, as from a buffer on the stack.
        Some(above) => above <= REACH_ABOVE && !is_writable(top),
    }
}
