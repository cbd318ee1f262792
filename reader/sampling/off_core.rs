//! Reads the stacks of the threads that are on no core, and proves that each stood still meanwhile.
//!
//! A thread is on no core if it sleeps, is stopped, or waits for a core that one of our threads occupies.

use super::cache::{Extent, StackCache, Stage};
use super::runtimes::Runtimes;
use super::thread_ids;
use crate::Result;
use crate::cpython::{ListCheck, RawFrame};
use crate::os::Placement;
use crate::target::scheduling::ThreadMonitor;

/// How often one attempt starts again because a thread woke or went to sleep under it.
const PASSES: usize = 3;
/// How often a thread is let run on when it was caught with a stack that cannot be decoded.
const MAX_FAILED_READS: u32 = 3;

/// Which moments the stacks of one sample may come from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Moments {
    /// Each thread's stack is of one moment, and the moments lie close together.
    OneForEachThread,
    OneForAll,
}

/// What the reading needs to know of the cores.
pub(super) trait Occupancy {
    /// Whether one of our threads is on this core at some moment during the call.
    fn occupies(&self, core: usize) -> bool;

    /// A thread of the target is on this core, or has just been.
    fn note_activity(&mut self, core: usize, is_runnable: bool);
}

/// For a reading that has no thread on any of the target's cores.
pub(super) struct NoCores;

impl Occupancy for NoCores {
    fn occupies(&self, _core: usize) -> bool {
        false
    }

    fn note_activity(&mut self, _core: usize, _is_runnable: bool) {}
}

/// What a reading leaves to be done.
#[derive(Default)]
pub(super) struct Outcome {
    /// Whether every thread has its stack.
    pub is_complete: bool,
    /// The cores on which the missing threads can be caught.
    pub cores_needed: Vec<usize>,
    /// Whether one of the missing threads runs in real time, and so cannot be taken off its core.
    pub has_real_time_thread: bool,
    /// The threads that were found running or waiting for a core.
    pub runnable: Vec<u32>,
}

impl Outcome {
    /// Whether a thread is missing because it is on a core. If not, one merely woke or went to sleep during its read.
    pub fn has_running_threads(&self) -> bool {
        self.has_real_time_thread || !self.cores_needed.is_empty()
    }
}

pub(super) struct OffCoreReader<'a> {
    pub runtimes: &'a mut Runtimes,
    pub cache: &'a mut StackCache,
    pub monitor: &'a mut ThreadMonitor,
    /// A buffer to decode into.
    pub frames: &'a mut Vec<RawFrame>,
    pub check: ListCheck,
    pub moments: Moments,
}

impl OffCoreReader<'_> {
    pub fn read(&mut self, cores: &mut dyn Occupancy) -> Result<Outcome> {
        let mut outcome = self.pass(cores)?;
        for _ in 1..PASSES {
            if outcome.is_complete || outcome.has_running_threads() {
                break;
            }
            outcome = self.pass(cores)?;
        }
        Ok(outcome)
    }

    fn pass(&mut self, cores: &mut dyn Occupancy) -> Result<Outcome> {
        self.monitor.poll();
        // The proof covers the time from here on, so the memory must be read after this.
        let since = self.monitor.changes();
        self.keep_unchanged_stacks();
        self.cache.relist(self.runtimes, self.check)?;
        thread_ids::assign(self.cache, self.runtimes, self.monitor)?;

        let mut outcome = Outcome::default();
        for index in self.cache.pending() {
            self.read_thread(index, since, cores, &mut outcome)?;
        }
        outcome.is_complete = self.cache.is_complete();
        if outcome.is_complete && self.moments == Moments::OneForAll {
            outcome.is_complete = self.unchanged_threads_stood_still(since);
        }
        Ok(outcome)
    }

    fn keep_unchanged_stacks(&mut self) {
        for thread in &mut self.cache.threads {
            if thread.stage == Stage::Read && self.moments == Moments::OneForEachThread {
                continue;
            }
            let counts = thread.sole_runner.and_then(|tid| self.monitor.counts(tid));
            let is_unchanged = counts.is_some() && counts == thread.read_at && !thread.state.is_attached();
            thread.stage = if is_unchanged { Stage::Unchanged } else { Stage::Pending };
        }
    }

    fn unchanged_threads_stood_still(&mut self, since: u64) -> bool {
        let unchanged = self.cache.threads.iter().filter(|thread| thread.stage == Stage::Unchanged);
        let mut runners = unchanged.filter_map(|thread| thread.sole_runner);
        runners.all(|tid| !self.monitor.has_run_lately(tid) || self.monitor.confirm_still(tid, since))
    }

    fn read_thread(
        &mut self,
        index: usize,
        since: u64,
        cores: &mut dyn Occupancy,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let thread = &self.cache.threads[index];
        let (state, own_tid, sole_runner) = (thread.state, thread.tid, thread.sole_runner);
        // If it is not known which thread runs this state, then all of them must stand still.
        let runners = sole_runner.map_or_else(|| self.monitor.tids(), |tid| vec![tid]);

        let mut is_off_core = true;
        let mut runnable_on = None;
        let mut is_active = false;
        for &tid in &runners {
            let Some(placement) = self.place(tid, cores) else { continue };
            if !placement.runnable {
                continue;
            }
            outcome.runnable.push(tid);
            runnable_on = Some(placement.core).filter(|_| !placement.real_time);
            is_active |= own_tid == Some(tid) || state.is_attached();
            if placement.confirmed_still || cores.occupies(placement.core) {
                continue;
            }
            is_off_core = false;
            if placement.real_time {
                outcome.has_real_time_thread = true;
            } else {
                outcome.cores_needed.push(placement.core);
            }
        }
        self.cache.threads[index].is_active = is_active;
        if !is_off_core {
            return Ok(());
        }

        let decoded = self.runtimes.read_stack(&state, self.frames);
        if !runners.iter().all(|&tid| self.monitor.confirm_still(tid, since)) {
            return Ok(());
        }
        let mut extent = Extent::of(decoded)?;
        if let (Extent::Broken(_), Some(core), true) = (&extent, runnable_on, is_active) {
            // It was caught between two stores that belong together. Only letting it run on mends that.
            let failed_reads = &mut self.cache.threads[index].failed_reads;
            *failed_reads += 1;
            if *failed_reads < MAX_FAILED_READS {
                outcome.cores_needed.push(core);
                return Ok(());
            }
            self.frames.clear();
            extent = Extent::Cut;
        }
        self.cache.store(index, self.frames, extent)?;
        self.cache.threads[index].read_at = sole_runner.and_then(|tid| self.monitor.counts(tid));
        Ok(())
    }

    fn place(&mut self, tid: u32, cores: &mut dyn Occupancy) -> Option<Placement> {
        let mut placement = self.monitor.place(tid)?;
        if !placement.runnable && !placement.confirmed_still && !cores.occupies(placement.core) {
            placement.runnable = self.monitor.only_seems_asleep(tid);
        }
        let has_just_run = !placement.confirmed_still && self.monitor.has_run_lately(tid);
        if (placement.runnable || has_just_run) && !placement.real_time {
            cores.note_activity(placement.core, placement.runnable);
        }
        Some(placement)
    }
}
