//! A target's live runtimes, with the memory and the names through which they are read.

use crate::cpython::{Functions, ListCheck, RawFrame, ThreadState, Walker, live_runtimes};
use crate::memory::Memory;
use crate::target::Target;
use crate::{Error, Result};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// No process can exit or exec and be running Python again in less time than this.
const IDENTITY_INTERVAL: Duration = Duration::from_millis(1);
/// A process may start a second runtime at any time.
const SURVEY_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Runtimes {
    pub target: Arc<dyn Target>,
    pub memory: Memory,
    /// One for each runtime. If it is empty, they are looked for before the next read.
    pub walkers: Vec<Walker>,
    pub functions: Functions,
    /// What the last survey had to say.
    pub warnings: Vec<String>,
    surveyed: Instant,
    identified: Instant,
}

impl Runtimes {
    pub fn find(target: Arc<dyn Target>) -> Result<Self> {
        let (walkers, warnings) = live_runtimes(&*target)?;
        Ok(Self::new(target, walkers, warnings))
    }

    /// The same runtimes, read anew through another view of the same process.
    pub fn through(&self, view: Arc<dyn Target>) -> Self {
        Self::new(view, self.walkers.iter().map(Walker::fresh).collect(), self.warnings.clone())
    }

    fn new(target: Arc<dyn Target>, walkers: Vec<Walker>, warnings: Vec<String>) -> Self {
        let now = Instant::now();
        Self {
            memory: Memory::new(target.clone()),
            target,
            walkers,
            functions: Functions::default(),
            warnings,
            surveyed: now,
            identified: now,
        }
    }

    /// Looks for the runtimes again, if it is time to. Returns whether they are others than before.
    pub fn survey_if_due(&mut self) -> Result<bool> {
        if !self.walkers.is_empty() && self.identified.duration_since(self.surveyed) <= SURVEY_INTERVAL {
            return Ok(false);
        }
        self.survey()
    }

    fn survey(&mut self) -> Result<bool> {
        self.surveyed = Instant::now();
        let known = std::mem::take(&mut self.walkers);
        let (found, warnings) = live_runtimes(&*self.target)?;
        let are_same = known.len() == found.len() && known.iter().zip(&found).all(|(a, b)| a.is_same_runtime(b));
        self.walkers = if are_same { known } else { found };
        self.warnings = warnings;
        Ok(!are_same)
    }

    /// Passes on the outcome of a read, unless that read another program or runtime than it meant to.
    pub fn check_identity<T>(&mut self, outcome: Result<T>) -> Result<T> {
        let now = Instant::now();
        if outcome.is_err() || now.duration_since(self.identified) > IDENTITY_INTERVAL {
            self.identified = now;
            self.target.check_identity()?;
        }
        if let Err(Error::Inconsistent { what: "runtime", .. }) = outcome {
            self.survey()?;
            return Err(Error::Replaced { pid: self.target.pid() });
        }
        outcome
    }

    /// Begins a pass over the target's memory, and fills `states`. `known` gives those that need not be read again.
    pub fn list_threads(
        &mut self,
        check: ListCheck,
        known: impl Fn(u64) -> Option<ThreadState>,
        states: &mut Vec<ThreadState>,
    ) -> Result<()> {
        self.memory.begin()?;
        states.clear();
        for (index, walker) in self.walkers.iter_mut().enumerate() {
            walker.list_threads(&mut self.memory, index, check, &known, states)?;
        }
        Ok(())
    }

    /// Fills `frames` for a state of this pass. After an error it holds those that could be read.
    pub fn read_stack(&mut self, state: &ThreadState, frames: &mut Vec<RawFrame>) -> Result<()> {
        self.walkers[state.runtime].read_stack(&mut self.memory, &mut self.functions, state, frames)
    }
}
