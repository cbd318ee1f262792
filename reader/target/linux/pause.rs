//! Holds every thread of a process still, and leaves no trace.
//!
//! - `PTRACE_SEIZE` and `PTRACE_INTERRUPT` send no signal, so if we are killed the kernel just lets the target go on,
//!   and a target that was stopped goes back to being stopped.
//! - A thread may stop on its way to handling a signal. We look at stops with `WNOWAIT`, because collecting one would
//!   make the kernel forget that signal if we died before handing it back.
//! - The tracer is a thread of its own: a tracee that never stops can be released only by its tracer's exit.

use super::procfs::Procfs;
use crate::{Error, Result};
use nix::errno::Errno;
use nix::libc;
use rustc_hash::FxHashSet;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const STOP_TIMEOUT: Duration = Duration::from_secs(5);
/// A stop takes some 20 µs, less than any sleep, so the first moments are spent yielding.
const EAGER_WAIT: Duration = Duration::from_micros(300);
const REAP_INTERVAL: Duration = Duration::from_millis(10);

pub(super) fn during(procfs: &Procfs, work: &mut (dyn FnMut() + Send)) -> Result<()> {
    let tracer = Tracer { procfs, seized: Mutex::default() };
    let (running, finished) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        let trace = || {
            let _running = running;
            let stopped = tracer.stop_all();
            if stopped.is_ok() {
                work();
            }
            tracer.release_all();
            stopped
        };
        let thread = std::thread::Builder::new().spawn_scoped(scope, trace);
        let thread = thread.map_err(|error| Error::os("start a tracer thread", error))?;
        // An exec waits until we reap the threads that it killed, while our next seize waits for the exec.
        while finished.recv_timeout(REAP_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            let seized = tracer.seized().clone();
            seized.into_iter().for_each(|tid| _ = tracer.state(tid));
        }
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

enum State {
    Running,
    /// With the signal that it was about to handle, or 0.
    Stopped(i32),
    Gone,
}

struct Tracer<'a> {
    procfs: &'a Procfs,
    seized: Mutex<Vec<u32>>,
}

impl Tracer<'_> {
    fn seized(&self) -> MutexGuard<'_, Vec<u32>> {
        self.seized.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn stop_all(&self) -> Result<()> {
        self.procfs.living_thread()?;
        let began = Instant::now();
        let mut known = FxHashSet::default();
        // A thread may start another before it stops, so go on until a listing shows nothing new.
        loop {
            let fresh: Vec<_> = self.procfs.tids().into_iter().filter(|&tid| known.insert(tid)).collect();
            if fresh.is_empty() {
                return Ok(());
            }
            let first = self.seized().len();
            let seizing = fresh.into_iter().try_for_each(|tid| self.seize(tid));
            let waiting = self.seized()[first..].to_vec();
            waiting.into_iter().try_for_each(|tid| self.await_stop(tid, began))?;
            seizing?;
        }
    }

    fn seize(&self, tid: u32) -> Result<()> {
        match ptrace(libc::PTRACE_SEIZE, tid, 0) {
            Ok(()) => {
                self.seized().push(tid);
                _ = ptrace(libc::PTRACE_INTERRUPT, tid, 0);
                Ok(())
            }
            Err(Errno::ESRCH) => Ok(()),
            Err(_) => match (self.procfs.tracer(tid), self.procfs.stat(tid)) {
                // A thread that a debugger holds is as still as we could make it.
                (_, stat) if stat.as_ref().is_none_or(|stat| stat.is_dead() || stat.is_stopped()) => Ok(()),
                // It called exec, and now has the id of the main thread.
                (Some(tracer), _) if tracer == nix::unistd::gettid().as_raw() as u32 => Ok(()),
                (Some(tracer), _) => Err(Error::Traced { pid: self.procfs.pid, tracer }),
                (None, _) => Err(self.procfs.denied(tid)),
            },
        }
    }

    fn await_stop(&self, tid: u32, began: Instant) -> Result<()> {
        while let State::Running = self.state(tid) {
            let waited = began.elapsed();
            if waited < EAGER_WAIT {
                std::thread::yield_now();
            } else if self.procfs.stat(tid).is_none_or(|stat| stat.is_dead()) {
                // A main thread that exits before the others is not reported to `waitid`.
                break;
            } else if waited > STOP_TIMEOUT {
                return Err(Error::Unstoppable { pid: self.procfs.pid, tid });
            } else {
                std::thread::sleep(Duration::from_micros(50));
            }
        }
        Ok(())
    }

    fn state(&self, tid: u32) -> State {
        match wait(tid, libc::WSTOPPED | libc::WNOWAIT) {
            Ok(None) | Err(Errno::EINTR) => State::Running,
            Ok(Some((libc::CLD_TRAPPED, status))) if status >> 8 == 0 => State::Stopped(status),
            Ok(Some((libc::CLD_TRAPPED | libc::CLD_STOPPED, _))) => State::Stopped(0),
            Ok(Some(_)) => {
                // The main thread's exit status belongs to the target's parent, which may be this very process.
                if tid != self.procfs.pid {
                    _ = wait(tid, 0);
                }
                State::Gone
            }
            Err(_) => State::Gone,
        }
    }

    fn release_all(&self) {
        let seized = std::mem::take(&mut *self.seized());
        for tid in seized {
            if let State::Stopped(signal) = self.state(tid) {
                _ = ptrace(libc::PTRACE_DETACH, tid, signal);
            }
        }
    }
}

/// nix's wrappers cannot express real-time signals.
fn ptrace(request: impl Into<i64>, tid: u32, data: i32) -> nix::Result<()> {
    // SAFETY: none of the three requests that are used takes a pointer.
    Errno::result(unsafe { libc::syscall(libc::SYS_ptrace, request.into(), i64::from(tid), 0i64, i64::from(data)) })
        .map(drop)
}

/// The code and status of what has happened to a tracee, if anything has.
fn wait(tid: u32, flags: i32) -> nix::Result<Option<(i32, i32)>> {
    // SAFETY: all zeros is a valid `siginfo_t`, and `waitid` leaves it so or fills in the fields of a child's event.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        Errno::result(libc::waitid(libc::P_PID, tid, &mut info, flags | libc::WEXITED | libc::WNOHANG | libc::__WALL))?;
        Ok((info.si_pid() != 0).then(|| (info.si_code, info.si_status())))
    }
}
