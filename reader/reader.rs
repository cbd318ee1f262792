//! Ties a target, its runtimes and their caches together, and decides when to read again.

use crate::cpython::{Conditions, Functions, Location, Objects, ThreadState, Walker, live_runtimes};
use crate::error::unless_torn;
use crate::target::memory::Memory;
use crate::target::{OsThread, Process, Target};
use crate::{Dump, Error, Result, Thread};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How often a dump reads a changing target before it gives up.
const DUMP_ATTEMPTS: u32 = 500;
/// Names and the briefest calls are given up on sooner: the rest matters more.
const PATIENT_ATTEMPTS: u32 = 20;
/// A pause may catch a thread between two stores that belong together. Only letting it run on mends that.
const PAUSE_ATTEMPTS: u32 = 10;
const TIME_TO_RUN_ON: Duration = Duration::from_micros(100);
/// No process can exit or exec and be running Python again in less time than this.
const IDENTITY_INTERVAL: Duration = Duration::from_millis(1);
/// A process may start a second runtime at any time.
const SURVEY_INTERVAL: Duration = Duration::from_secs(1);
const MAX_REMEMBERED_FUNCTIONS: usize = 1 << 18;
const MAX_DUMP_TEXT: usize = 1 << 30;
/// Where a `pthread_t` keeps the kernel's id: in glibc and in musl, each on x86-64 and on arm64, and on macOS.
const PTHREAD_TID_OFFSETS: [u64; 5] = [720, 208, 48, 32, 216];

/// Reads the stacks of one target, as often as asked.
pub struct Reader {
    target: Arc<dyn Target>,
    pause: bool,
    pub(crate) locals: bool,
    memory: Memory,
    walkers: Vec<Walker>,
    warnings: Vec<String>,
    surveyed: Instant,
    identified: Instant,
    /// Whether `threads` and `locations` are the outcome of the bytes that `memory` last saw.
    current: bool,
    pub(crate) functions: Functions,
    pub(crate) threads: Vec<ThreadState>,
    pub(crate) locations: Vec<Location>,
}

impl Reader {
    /// Finds the Python runtime in a running process. The process is not stopped.
    pub fn attach(pid: u32) -> Result<Self> {
        Self::new(Arc::new(Process::open(pid)?))
    }

    /// Finds the Python runtime in any target.
    pub fn new(target: Arc<dyn Target>) -> Result<Self> {
        let (walkers, warnings) = live_runtimes(&*target)?;
        let now = Instant::now();
        Ok(Self {
            memory: Memory::new(target.clone()),
            target,
            pause: false,
            locals: false,
            walkers,
            warnings,
            surveyed: now,
            identified: now,
            current: false,
            functions: Functions::default(),
            threads: Vec::new(),
            locations: Vec::new(),
        })
    }

    /// Whether to hold the target still during each read, so that all its stacks are of one instant.
    #[must_use]
    pub fn pausing(mut self, pause: bool) -> Self {
        self.pause = pause;
        self
    }

    /// Whether dumps hold each frame's arguments and locals. Those of a running thread are right only with a pause.
    #[must_use]
    pub fn with_locals(mut self, locals: bool) -> Self {
        self.locals = locals;
        self
    }

    /// The stack of every thread, with names and ids.
    pub fn dump(&mut self) -> Result<Dump> {
        self.read_dump(self.pause || self.target.is_still())
    }

    /// For a caller that has paused the target itself, or has found that it cannot.
    pub(crate) fn dump_without_pausing(&mut self, still: bool) -> Result<Dump> {
        let pause = std::mem::take(&mut self.pause);
        let dump = self.read_dump(still);
        self.pause = pause;
        dump
    }

    pub(crate) fn target(&self) -> Arc<dyn Target> {
        self.target.clone()
    }

    pub(crate) fn objects(&mut self, runtime: usize) -> Objects<'_> {
        self.walkers[runtime].objects(&mut self.memory)
    }

    fn read_dump(&mut self, still: bool) -> Result<Dump> {
        if self.functions.len() > MAX_REMEMBERED_FUNCTIONS {
            self.functions = Functions::default();
            self.walkers.clear();
        }
        let is_whole = |reader: &Self, dump: &Dump| dump.warnings.len() == reader.warnings.len();
        self.settled(is_whole, |reader| {
            let attempts = if still { 1 } else { DUMP_ATTEMPTS };
            // A thread that took the GIL while it was being read is noticed only by how it differs from the last pass.
            if !still && !reader.current {
                unless_torn(reader.pass(Conditions { still, last_attempt: false }))?;
            }
            let mut attempt = 0;
            loop {
                attempt += 1;
                let patient = attempt < attempts.min(PATIENT_ATTEMPTS);
                match reader
                    .pass(Conditions { still, last_attempt: attempt == attempts })
                    .and_then(|_| reader.describe(patient))
                {
                    Err(error) if error.is_torn() && attempt < attempts => std::thread::yield_now(),
                    outcome => return outcome,
                }
            }
        })
    }

    /// Fills `threads` and `locations`. Returns whether they may differ from those of the last sample.
    pub(crate) fn sample(&mut self, attempts: u32) -> Result<bool> {
        let is_whole =
            |reader: &Self, _: &bool| !reader.threads.iter().any(|state| state.gil && state.broken.is_some());
        self.settled(is_whole, |reader| {
            let mut attempt = 0;
            loop {
                attempt += 1;
                let last_attempt = reader.pause || attempt == attempts;
                match reader.pass(Conditions { still: reader.pause, last_attempt }) {
                    Err(error) if error.is_torn() && !last_attempt => {}
                    outcome => return outcome,
                }
            }
        })
    }

    /// Like [`Self::guarded`], but pauses anew while the target is caught halfway through a change.
    fn settled<T: Send>(
        &mut self,
        is_whole: impl Fn(&Self, &T) -> bool,
        read: impl Fn(&mut Self) -> Result<T> + Sync,
    ) -> Result<T> {
        let attempts = if self.pause { PAUSE_ATTEMPTS } else { 1 };
        for attempt in 1..attempts {
            match self.guarded(&read) {
                Err(error) if error.is_torn() => {}
                Ok(answer) if !is_whole(self, &answer) => self.current = false,
                outcome => return outcome,
            }
            std::thread::sleep(TIME_TO_RUN_ON * attempt);
        }
        self.guarded(&read)
    }

    /// Runs `read`, paused if so asked, and makes sure that it read the runtime that it meant to.
    fn guarded<T: Send>(&mut self, read: impl Fn(&mut Self) -> Result<T> + Sync) -> Result<T> {
        let mut outcome = self.guarded_once(&read);
        if let Err(Error::Replaced { .. }) = outcome {
            self.walkers.clear();
            outcome = self.guarded_once(&read);
        }
        if let Err(Error::Replaced { .. }) = outcome {
            self.walkers.clear();
        }
        self.current &= outcome.is_ok();
        outcome
    }

    fn guarded_once<T: Send>(&mut self, read: &(impl Fn(&mut Self) -> Result<T> + Sync)) -> Result<T> {
        if self.walkers.is_empty() || self.identified.duration_since(self.surveyed) > SURVEY_INTERVAL {
            self.survey()?;
        }
        let outcome = if self.pause {
            let mut outcome = None;
            self.target.clone().paused(&mut || outcome = Some(read(self)))?;
            outcome.unwrap_or(Err(Error::Exited { pid: self.target.pid() }))
        } else {
            read(self)
        };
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

    fn survey(&mut self) -> Result<()> {
        self.surveyed = Instant::now();
        let mut known = std::mem::take(&mut self.walkers);
        self.current = false;
        (self.walkers, self.warnings) = live_runtimes(&*self.target)?;
        for walker in &mut self.walkers {
            if let Some(index) = known.iter().position(|known| known.is_same_runtime(walker)) {
                *walker = known.swap_remove(index);
            }
        }
        Ok(())
    }

    fn pass(&mut self, conditions: Conditions) -> Result<bool> {
        // The walk is a function of the bytes that it reads, so the same bytes need no second walk.
        let was_current = std::mem::take(&mut self.current);
        let changed = !(self.memory.begin()? && was_current);
        if changed {
            self.memory.count_walk();
            self.threads.clear();
            self.locations.clear();
            for (index, walker) in self.walkers.iter_mut().enumerate() {
                walker.walk(
                    &mut self.memory,
                    &mut self.functions,
                    index,
                    conditions,
                    (&mut self.threads, &mut self.locations),
                )?;
            }
        }
        self.current = true;
        Ok(changed)
    }

    /// Turns the last pass into a dump. While `patient`, a shortened stack or unreadable names fail the attempt.
    fn describe(&mut self, patient: bool) -> Result<Dump> {
        if let Some(state) = self.threads.iter().find(|state| patient && state.shortened) {
            return Err(Error::Inconsistent { what: "stack of the thread", address: state.ident });
        }
        if self.locations.iter().map(|&location| self.functions.text_len(location)).sum::<usize>() > MAX_DUMP_TEXT {
            return Err(Error::Limit { what: "bytes of names in its stacks", limit: MAX_DUMP_TEXT as u64 });
        }
        let runtimes: Vec<_> =
            self.walkers.iter().map(|walker| walker.describe(&mut self.memory)).collect::<Result<_>>()?;
        let os_threads =
            self.target.threads()?.into_iter().map(|OsThread { tid, inner_tid }| (inner_tid, tid)).collect();
        let (mut threads, mut warnings) = (Vec::new(), self.warnings.clone());
        for states in self.threads.chunk_by(|one, next| one.interpreter == next.interpreter) {
            let (walker, address) = (&self.walkers[states[0].runtime], states[0].interpreter);
            let interpreter = walker.interpreter_id(&mut self.memory, address)?;
            let names = match walker.thread_names(&mut self.memory, address) {
                Err(error) if !patient && (error.is_torn() || matches!(error, Error::Limit { .. })) => {
                    warnings.push(format!("no thread names for interpreter {interpreter}: {error}"));
                    FxHashMap::default()
                }
                names => names?,
            };
            let mut idents = FxHashSet::default();
            for state in states {
                // Up to 3.11, the state of a thread that has yet to start carries its creator's identifier.
                if idents.insert(state.ident) || !state.frames.is_empty() {
                    let tid = os_thread_id(&mut self.memory, state, &os_threads)?;
                    let shortened = state.shortened.then_some("its innermost calls are too brief to confirm");
                    if let Some(cause) = state.broken.as_deref().or(shortened) {
                        let thread = tid.map_or("a thread that has ended".into(), |tid| format!("thread {tid}"));
                        warnings.push(format!("the stack of {thread} is incomplete: {cause}"));
                    }
                    threads.push(Thread {
                        state: state.address,
                        tid,
                        name: names.get(&state.ident).cloned(),
                        ident: state.ident,
                        runtime: state.runtime,
                        interpreter,
                        gil: state.gil,
                        frames: self.locations[state.frames.clone()]
                            .iter()
                            .map(|&at| self.functions.frame(at))
                            .collect(),
                    });
                }
            }
        }
        let python = runtimes.first().map(|runtime| runtime.python.clone()).unwrap_or_default();
        let mut dump = Dump { pid: self.target.pid(), python, runtimes, threads, native_threads: Vec::new(), warnings };
        self.add_details(&mut dump, os_threads.into_values())?;
        Ok(dump)
    }
}

/// CPython stores the id only from 3.11, and at first forgot to renew it after a fork. The C library always has it.
fn os_thread_id(memory: &mut Memory, state: &ThreadState, outer_by_inner: &FxHashMap<u32, u32>) -> Result<Option<u32>> {
    if let Some(&tid) = state.native_id.and_then(|inner| outer_by_inner.get(&inner)) {
        return Ok(Some(tid));
    }
    for offset in PTHREAD_TID_OFFSETS {
        let field = unless_torn(memory.peek_fields(state.ident.wrapping_add(offset), 4))?;
        if let Some(&tid) = field.and_then(|field| outer_by_inner.get(&(field.int(0) as u32))) {
            return Ok(Some(tid));
        }
    }
    Ok(None)
}
