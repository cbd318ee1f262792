//! Ctrl-C, SIGTERM and SIGHUP as a flag, so that work can stop at a clean point.
//! A second Ctrl-C ends the process at once.

use latchrig_base::error::{Error, Result};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// The longest that any wait goes without looking at the flag.
pub const POLL: Duration = Duration::from_millis(50);

/// The number of the signal that came, or 0.
static RECEIVED: AtomicI32 = AtomicI32::new(0);

extern "C" fn note(signal: i32) {
    RECEIVED.store(signal, Relaxed);
}

pub fn install() {
    let action =
        SigAction::new(SigHandler::Handler(note), SaFlags::SA_RESETHAND | SaFlags::SA_RESTART, SigSet::empty());
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        // SAFETY: the handler only stores to an atomic. These two signals can always be caught.
        let _ = unsafe { sigaction(signal, &action) };
    }
    // A closing terminal may send SIGHUP twice, so this handler stays in place.
    let action = SigAction::new(SigHandler::Handler(note), SaFlags::SA_RESTART, SigSet::empty());
    // SAFETY: as above. The second call puts back the action that the first one returned.
    unsafe {
        // Under `nohup` the run is meant to go on.
        if let Ok(before) = sigaction(Signal::SIGHUP, &action)
            && matches!(before.handler(), SigHandler::SigIgn)
        {
            let _ = sigaction(Signal::SIGHUP, &before);
        }
    }
}

pub fn received() -> Option<Signal> {
    Signal::try_from(RECEIVED.load(Relaxed)).ok()
}

pub fn requested() -> bool {
    received().is_some()
}

pub fn check() -> Result<()> {
    if requested() { Err(Error::interrupted()) } else { Ok(()) }
}

pub fn sleep_until(deadline: Instant) -> Result<()> {
    loop {
        check()?;
        match deadline.checked_duration_since(Instant::now()) {
            Some(left) if !left.is_zero() => std::thread::sleep(left.min(POLL)),
            _ => return Ok(()),
        }
    }
}

/// Ctrl-C only cuts it short, and is left for the next wait to report.
pub fn pause(duration: Duration) {
    let _ = sleep_until(Instant::now() + duration);
}
