//! Takes one dump: a sample of every thread, with names and ids.

use crate::cpython::Objects;
use crate::sampling::{Extent, Runtimes, SampledThread, Sampler, checked, os_thread_id, while_paused};
use crate::target::{OsThread, Process, Target};
use crate::{Dump, Error, Frame, Result, Thread};
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::{Borrow, BorrowMut};
use std::sync::Arc;

/// How often a dump samples a changing target before it gives up.
const DUMP_ATTEMPTS: u32 = 40;
/// Names and whole stacks are given up on sooner: the rest matters more.
const PATIENT_ATTEMPTS: u32 = 20;
const MAX_REMEMBERED_FUNCTIONS: usize = 1 << 18;
const MAX_DUMP_TEXT: usize = 1 << 30;

/// Reads the stacks of one target, as often as asked.
pub struct Reader {
    pub(crate) sampler: Sampler,
    pub(crate) locals: bool,
}

impl Reader {
    /// Finds the Python runtime in a running process. The process is not stopped.
    pub fn attach(pid: u32) -> Result<Self> {
        Self::new(Arc::new(Process::open(pid)?))
    }

    /// Finds the Python runtime in any target.
    pub fn new(target: Arc<dyn Target>) -> Result<Self> {
        Ok(Self { sampler: Sampler::new(target)?, locals: false })
    }

    /// Whether to hold the target still during each read, so that all its stacks are of one instant.
    #[must_use]
    pub fn pausing(mut self, pause: bool) -> Self {
        self.sampler.pause = pause;
        self
    }

    /// Whether dumps hold each frame's arguments and locals. Those of a running thread are right only with a pause.
    #[must_use]
    pub fn with_locals(mut self, locals: bool) -> Self {
        self.locals = locals;
        self
    }

    /// What is in doubt about every read of this target, such as a version of Python that is not known.
    pub fn warnings(&self) -> &[String] {
        &self.sampler.runtimes.warnings
    }

    /// The stack of every thread, with names and ids.
    pub fn dump(&mut self) -> Result<Dump> {
        let is_still = self.target().is_still();
        if !self.sampler.pause && !is_still {
            return self.dump_without_pausing(false);
        }
        let runnable = self.runnable_threads();
        let mut dump = if self.sampler.pause {
            self.start_afresh();
            let is_whole = |reader: &Self, dump: &Dump| dump.warnings.len() == reader.sampler.runtimes.warnings.len();
            while_paused(self, is_whole, Self::dump_still)?
        } else {
            self.dump_without_pausing(true)?
        };
        for thread in &mut dump.threads {
            thread.running = thread.tid.is_some_and(|tid| runnable.contains(&tid));
        }
        Ok(dump)
    }

    /// The threads that are on a core or wait for one. A pause hides that, so it is asked before.
    pub(crate) fn runnable_threads(&self) -> FxHashSet<u32> {
        self.target().runnable_threads().into_iter().collect()
    }

    /// `still` says whether the target is known to stand still, as it does while the caller has paused it.
    pub(crate) fn dump_without_pausing(&mut self, still: bool) -> Result<Dump> {
        self.start_afresh();
        if still {
            return checked(self, Self::dump_still);
        }
        let pause = std::mem::take(&mut self.sampler.pause);
        let dump = self.dump_running();
        self.sampler.pause = pause;
        dump
    }

    pub(crate) fn target(&self) -> Arc<dyn Target> {
        self.sampler.runtimes.target.clone()
    }

    pub(crate) fn objects(&mut self, runtime: usize) -> Objects<'_> {
        let Runtimes { walkers, memory, .. } = &mut self.sampler.runtimes;
        walkers[runtime].objects(memory)
    }

    fn start_afresh(&mut self) {
        self.sampler.forget_stacks();
        if self.sampler.runtimes.functions.len() > MAX_REMEMBERED_FUNCTIONS {
            self.sampler.forget_functions();
        }
    }

    fn dump_running(&mut self) -> Result<Dump> {
        let mut attempt = 0;
        loop {
            attempt += 1;
            let patient = attempt < PATIENT_ATTEMPTS;
            let outcome = self.sampler.sample().and_then(|_| self.finish_dump(patient));
            match self.sampler.check_identity(outcome) {
                Err(error) if error.is_torn() && attempt < DUMP_ATTEMPTS => {}
                Err(Error::Replaced { .. }) if attempt == 1 => {}
                outcome => return outcome,
            }
        }
    }

    fn dump_still(&mut self) -> Result<Dump> {
        self.sampler.read_still()?;
        let mut dump = self.finish_dump(false)?;
        dump.threads.iter_mut().for_each(|thread| thread.running = false);
        Ok(dump)
    }

    fn finish_dump(&mut self, patient: bool) -> Result<Dump> {
        let os_threads = self.target().threads()?;
        let mut dump = describe(&mut self.sampler, &os_threads, patient)?;
        self.add_details(&mut dump, os_threads.iter().map(|thread| thread.tid))?;
        Ok(dump)
    }
}

impl Borrow<Sampler> for Reader {
    fn borrow(&self) -> &Sampler {
        &self.sampler
    }
}

impl BorrowMut<Sampler> for Reader {
    fn borrow_mut(&mut self) -> &mut Sampler {
        &mut self.sampler
    }
}

/// Turns the last sample into a dump. While `patient`, a cut stack or unreadable names fail the attempt.
fn describe(sampler: &mut Sampler, os_threads: &[OsThread], patient: bool) -> Result<Dump> {
    let sampled: Vec<_> = sampler.cache.threads().collect();
    let Runtimes { target, memory, walkers, functions, warnings, .. } = &mut sampler.runtimes;
    if let Some(thread) = sampled.iter().find(|thread| patient && thread.extent == Extent::Cut) {
        return Err(Error::Inconsistent { what: "stack of the thread", address: thread.state.ident });
    }
    let locations = sampled.iter().flat_map(|thread| thread.locations());
    if locations.map(|location| functions.text_len(location)).sum::<usize>() > MAX_DUMP_TEXT {
        return Err(Error::Limit { what: "bytes of names in its stacks", limit: MAX_DUMP_TEXT as u64 });
    }
    let runtimes: Vec<_> = walkers.iter().map(|walker| walker.describe(memory)).collect::<Result<_>>()?;
    let outer_by_inner: FxHashMap<_, _> = os_threads.iter().map(|thread| (thread.inner_tid, thread.tid)).collect();

    let mut threads = Vec::new();
    let mut collecting = false;
    let mut warnings = warnings.clone();
    for group in sampled.chunk_by(|one, next| one.state.interpreter == next.state.interpreter) {
        let (walker, address) = (&walkers[group[0].state.runtime], group[0].state.interpreter);
        let interpreter = walker.interpreter_id(memory, address)?;
        collecting |= walker.is_collecting(memory, address)?;
        let names = match walker.thread_names(memory, address) {
            Err(error) if !patient && (error.is_torn() || matches!(error, Error::Limit { .. })) => {
                warnings.push(format!("no thread names for interpreter {interpreter}: {error}"));
                FxHashMap::default()
            }
            names => names?,
        };
        let mut idents = FxHashSet::default();
        for thread in group {
            let state = &thread.state;
            let marker = (thread.extent == Extent::Cut).then(Frame::cut_marker);
            let frames: Vec<_> = marker.into_iter().chain(thread.locations().map(|at| functions.frame(at))).collect();
            // Up to 3.11, the state of a thread that has yet to start carries its creator's identifier.
            if !idents.insert(state.ident) && frames.is_empty() {
                continue;
            }
            let tid = os_thread_id(memory, state, |inner| outer_by_inner.get(&inner).copied())?;
            warnings.extend(incompleteness(thread, tid));
            threads.push(Thread {
                tid,
                name: names.get(&state.ident).cloned(),
                ident: state.ident,
                runtime: state.runtime,
                interpreter,
                gil: state.gil,
                running: thread.is_active,
                frames,
                state: state.address,
            });
        }
    }
    let python = runtimes.first().map(|runtime| runtime.python.clone()).unwrap_or_default();
    Ok(Dump { pid: target.pid(), python, runtimes, threads, native_threads: Vec::new(), collecting, warnings })
}

/// The warning for a stack that is not whole.
fn incompleteness(thread: &SampledThread, tid: Option<u32>) -> Option<String> {
    let cause = match &thread.extent {
        Extent::Whole => return None,
        Extent::Cut => "it kept running, and its innermost calls changed while they were read",
        Extent::Broken(cause) => cause,
    };
    let thread = tid.map_or("a thread that has ended".into(), |tid| format!("thread {tid}"));
    Some(format!("the stack of {thread} is incomplete: {cause}"))
}
