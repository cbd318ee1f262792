//! Reads the registers of one running thread, which stops for some microseconds.

use latchrig_reader::os::ptrace::{self, Event, Resume};
use nix::libc;
use std::time::{Duration, Instant};

/// A thread in a long system call stops only when that returns.
const STOP_TIMEOUT: Duration = Duration::from_secs(1);

/// Its general and floating-point registers. `None` if it has another tracer, has ended, or does not stop.
pub fn sample_registers(tid: u32) -> Option<Vec<u64>> {
    // A tracee that never stopped can be released only by the end of the thread that seized it.
    std::thread::scope(|scope| scope.spawn(|| read_at_a_stop(tid)).join()).ok()?
}

fn read_at_a_stop(tid: u32) -> Option<Vec<u64>> {
    ptrace::seize(tid, 0).and_then(|()| ptrace::interrupt(tid)).ok()?;
    let deadline = Instant::now() + STOP_TIMEOUT;
    let event = loop {
        match ptrace::next_event(false).ok()? {
            Some((_, event)) => break event,
            None if Instant::now() < deadline => std::thread::yield_now(),
            None => return None,
        }
    };
    let sets = [libc::NT_PRSTATUS, libc::NT_PRFPREG].map(|set| ptrace::registers(tid, set));
    ptrace::resume(tid, Resume::Untraced, if let Event::Signal(signal) = event { signal } else { 0 });
    let [general, floating] = sets;
    Some([general?, floating?].concat())
}
