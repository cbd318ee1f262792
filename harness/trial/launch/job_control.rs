//! Asking a process at a checkpoint to report, and stopping and resuming it.

use super::channel::Order;
use super::flow::{Flow, Stop};
use super::target::Launch;
use crate::trial::recording::{Reply, TargetEvent, Window};
use latchrig_inspect::os::{self, State, interrupt, signal};
use nix::sys::signal::Signal;
use std::time::{Duration, Instant};

/// How long a helper of the subject may take to let go of the target, once the subject itself has ended.
pub const GRACE: Duration = Duration::from_millis(500);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

impl Launch {
    pub fn ping(&mut self, index: usize) -> Flow<Reply> {
        self.peers[index].order(Order::Ping);
        self.await_reply(index)
    }

    /// A slow reply is no harm on a loaded machine. A stopped thread whose counters stand still will give none.
    pub fn await_reply(&mut self, index: usize) -> Flow<Reply> {
        let deadline = Instant::now() + self.tree.limits.timeout;
        let mut stopped = Vec::new();
        let mut stopped_since = Instant::now();
        while !self.poll_report(index, deadline.min(Instant::now() + POLL_INTERVAL))? {
            let mut now_stopped = os::threads(self.peers[index].pid);
            now_stopped.retain(|thread| thread.state == State::Stopped);
            if now_stopped != stopped {
                stopped = now_stopped;
                stopped_since = Instant::now();
            }
            let has_expired = Instant::now() >= deadline;
            if !stopped.is_empty() && (stopped_since.elapsed() > GRACE || has_expired) {
                return Ok(Reply::StayedStopped);
            }
            if has_expired {
                return Err(self.tree.timed_out());
            }
        }
        Ok(Reply::Report(self.peers[index].truth.clone().into()))
    }

    /// Returns once SIGSTOP has taken hold of every thread.
    pub fn stop(&mut self, index: usize) -> Flow<()> {
        signal(self.peers[index].pid, Signal::SIGSTOP);
        if self.settles_stopped(index)? {
            return Ok(());
        }
        Err(Stop::from(TargetEvent::Unmet { reason: "SIGSTOP did not stop the target".into() }))
    }

    /// Lets a process that we stopped go on, if it still is stopped, and has it report.
    pub fn resume(&mut self, index: usize, window: &mut Window) -> Flow<()> {
        self.peers[index].order(Order::Ping);
        window.was_resumed = !self.settles_stopped(index)?;
        if !window.was_resumed {
            signal(window.pid, Signal::SIGCONT);
            window.reply = self.await_reply(index)?;
        }
        Ok(())
    }

    /// Stops and continues the main process under a sampler that takes a sample every `interval`.
    pub fn stop_and_continue(&mut self, interval: Duration, window: &mut Window) -> Flow<()> {
        signal(window.pid, Signal::SIGSTOP);
        // A first reply may slip out while another thread has yet to take the signal.
        for patience in [interval * 4, Duration::from_secs(1)] {
            self.peers[0].order(Order::Ping);
            if !self.poll_report(0, Instant::now() + patience)? {
                signal(window.pid, Signal::SIGCONT);
                window.reply = self.await_reply(0)?;
                return Ok(());
            }
            interrupt::sleep_until(Instant::now() + Duration::from_millis(250))?;
        }
        window.was_resumed = true;
        Ok(())
    }

    /// A thread that a tracer lets go of runs for a moment before it stops again, but gets no further than the kernel.
    fn settles_stopped(&mut self, index: usize) -> Flow<bool> {
        let deadline = Instant::now() + self.tree.limits.timeout;
        loop {
            let threads = os::threads(self.peers[index].pid);
            if !threads.is_empty() && threads.iter().all(|thread| thread.state == State::Stopped) {
                return Ok(true);
            }
            if self.poll_report(index, Instant::now() + Duration::from_millis(1))? || Instant::now() >= deadline {
                return Ok(false);
            }
        }
    }
}
