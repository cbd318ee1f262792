//! The thread that traces a paused target. It runs borrowed closures, one at a time.
//!
//! A scoped thread for each would do, but a new thread may wait milliseconds for its first turn beside a busy target.

use nix::unistd::{Pid, gettid};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

type Job<'a> = &'a mut (dyn FnMut() + Send + 'a);

pub(super) struct TracerThread {
    jobs: Sender<Job<'static>>,
    outcomes: Receiver<std::thread::Result<()>>,
    thread: JoinHandle<Pid>,
}

impl TracerThread {
    /// The thread inherits the caller's blocked signals, and ends when this is dropped.
    pub fn start() -> std::io::Result<Self> {
        let ((jobs, queue), (report, outcomes)) = (channel::<Job>(), channel());
        let serve = move || {
            queue.into_iter().for_each(|job| _ = report.send(catch_unwind(AssertUnwindSafe(job))));
            gettid()
        };
        Ok(Self { jobs, outcomes, thread: std::thread::Builder::new().spawn(serve)? })
    }

    /// Has the thread run `job`, and calls `meanwhile` at each `interval` until it is done. An error is its panic.
    pub fn run(&mut self, job: Job, interval: Duration, meanwhile: impl Fn()) -> std::thread::Result<()> {
        // SAFETY: only the lifetime changes. This function neither returns nor unwinds before the thread has reported
        // that it is done with `job`, or has ended.
        _ = self.jobs.send(unsafe { std::mem::transmute::<Job<'_>, Job<'static>>(job) });
        loop {
            match self.outcomes.recv_timeout(interval) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Timeout) => _ = catch_unwind(AssertUnwindSafe(&meanwhile)),
                Err(RecvTimeoutError::Disconnected) => return Err(Box::new("the thread has ended")),
            }
        }
    }

    /// Returns once the kernel is done with the thread, which is a moment after `join` returns.
    pub fn end(self) {
        drop(self.jobs);
        let Ok(tid) = self.thread.join() else { return };
        while std::fs::exists(format!("/proc/self/task/{tid}")).unwrap_or(false) {
            std::thread::sleep(Duration::from_micros(50));
        }
    }
}
