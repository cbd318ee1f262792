//! Whether the target is as the subject found it.

use super::Flow;
use super::channel::Order;
use super::launch::Launch;
use crate::os::{self, State, Thread, interrupt, signal};
use crate::outcome::Outcome;
use nix::sys::signal::Signal;
use std::time::{Duration, Instant};

const GLANCE: Duration = Duration::from_millis(20);
/// How long a helper of the subject may take to let go of the target, once the subject itself has ended.
const GRACE: Duration = Duration::from_millis(500);

fn all_stopped(threads: &[Thread]) -> bool {
    !threads.is_empty() && threads.iter().all(|thread| thread.state == State::Stopped)
}

impl Launch {
    /// The process must answer, find nothing amiss in itself, and have no thread stopped or newly traced.
    pub fn check_health(&mut self, index: usize) -> Flow<()> {
        self.peers[index].order(Order::Ping);
        self.await_answer(index)?;
        self.check_released(index)?;
        match &self.peers[index].truth.harm {
            Some(harm) => Err(self.failure(Outcome::Harm, harm).into()),
            None => Ok(()),
        }
    }

    /// A slow answer is no harm on a loaded machine. A stopped thread whose counters stand still will give none.
    pub fn await_answer(&mut self, index: usize) -> Flow<()> {
        let deadline = Instant::now() + self.timeout;
        let (mut held, mut since) = (Vec::new(), Instant::now());
        while !self.poll_report(index, deadline.min(Instant::now() + GLANCE))? {
            let mut now_held = os::threads(self.peers[index].pid);
            now_held.retain(|thread| thread.state == State::Stopped);
            if now_held != held {
                (held, since) = (now_held, Instant::now());
            }
            let expired = Instant::now() >= deadline;
            if !held.is_empty() && (since.elapsed() > GRACE || expired) {
                return Err(self.failure(Outcome::Harm, "the target was left stopped").into());
            } else if expired {
                return Err(self.hang().into());
            }
        }
        Ok(())
    }

    pub fn check_released(&mut self, index: usize) -> Flow<()> {
        let (peer, deadline) = (&self.peers[index], Instant::now() + GRACE);
        let is_traced = |thread: &Thread| thread.tracer.is_some() && thread.tracer != peer.own_tracer;
        loop {
            let threads = os::threads(peer.pid);
            let stopped = threads.iter().find(|thread| thread.state == State::Stopped && peer.own_tracer.is_none());
            let (message, thread) = match (stopped, threads.iter().find(|thread| is_traced(thread))) {
                (Some(thread), _) => ("the target was left stopped", thread),
                (None, Some(thread)) => ("the target was left traced", thread),
                (None, None) => return Ok(()),
            };
            if Instant::now() >= deadline {
                let tracer = thread.tracer.map(|tracer| format!(", by process {tracer}")).unwrap_or_default();
                return Err(self
                    .failure(Outcome::Harm, message)
                    .detail(format!("thread {}{tracer}", thread.tid))
                    .into());
            }
            interrupt::sleep_until(Instant::now() + GLANCE)?;
        }
    }

    pub fn note_tracers(&mut self) {
        for peer in &mut self.peers {
            peer.own_tracer = os::thread(peer.pid, peer.pid).and_then(|thread| thread.tracer);
        }
    }

    /// Returns once SIGSTOP has taken hold of every thread.
    pub fn stop(&mut self, index: usize) -> Flow<()> {
        signal(self.peers[index].pid, Signal::SIGSTOP);
        if self.settles_stopped(index)? {
            Ok(())
        } else {
            Err(self.failure(Outcome::Unmet, "SIGSTOP did not stop the target").into())
        }
    }

    /// Checks that a process which we stopped still is, and lets it go on.
    pub fn resume(&mut self, index: usize) -> Flow<()> {
        self.peers[index].order(Order::Ping);
        if !self.settles_stopped(index)? {
            return Err(self.failure(Outcome::Harm, "a stopped target was resumed").into());
        }
        signal(self.peers[index].pid, Signal::SIGCONT);
        self.await_answer(index)
    }

    /// A thread that a tracer lets go of runs for a moment before it stops again, but gets no further than the kernel.
    fn settles_stopped(&mut self, index: usize) -> Flow<bool> {
        let deadline = Instant::now() + self.timeout;
        while !all_stopped(&os::threads(self.peers[index].pid)) {
            if self.poll_report(index, Instant::now() + Duration::from_millis(1))? || Instant::now() >= deadline {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
