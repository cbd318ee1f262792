//! Takes one dump: a sample of every thread, with names and ids.

use crate::cpython::Objects;
use crate::memory::downcast;
use crate::sampling::{Extent, Runtimes, SampledThread, Sampler, os_thread_id};
use crate::target::instant::InstantCopy;
use crate::target::{OsThread, Process, Recorder, Target};
use crate::{Dump, Error, Frame, Result, Thread};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;
use std::time::Duration;

/// How often a dump samples a changing target before it gives up.
const DUMP_ATTEMPTS: u32 = 40;
/// Names and whole stacks are given up on sooner: the rest matters more.
const PATIENT_ATTEMPTS: u32 = 20;
/// A pause may catch a thread between two stores that belong together. Only letting it run on mends that.
const MAX_PAUSES: u32 = 10;
const TIME_TO_RUN_ON: Duration = Duration::from_micros(100);
/// No further pause begins once the target has been held this long. With one more of 250 ms, that is under 500 in all.
const MAX_HELD_BEFORE_RETRY: Duration = Duration::from_millis(150);
/// A rehearsal reads a running process, so a list may change under it before it has found most of its pages.
const MAX_REHEARSALS: u32 = 3;
const MISSED_MEMORY: &str =
    "some frames, values or tasks are missing: not all of their memory could be copied in one short pause";
const MAX_REMEMBERED_FUNCTIONS: usize = 1 << 18;
const MAX_DUMP_TEXT: usize = 1 << 30;

/// Reads the stacks of one target, as often as asked.
pub struct Reader {
    pub(crate) sampler: Sampler,
    pub(crate) locals: bool,
    /// Whether a read met something halfway through a change. A limit is not that, and is never a reason to read again.
    pub(crate) is_torn: bool,
}

impl Reader {
    /// Finds the Python runtime in a running process. The process is not stopped.
    pub fn attach(pid: u32) -> Result<Self> {
        Self::new(Arc::new(Process::open(pid)?))
    }

    /// Finds the Python runtime in any target.
    pub fn new(target: Arc<dyn Target>) -> Result<Self> {
        Ok(Self { sampler: Sampler::new(Runtimes::find(target)?), locals: false, is_torn: false })
    }

    /// Whether to hold the target still for a moment in each read, so that all its stacks are of one instant.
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
        Ok(self.dump_and(self.sampler.pause, false, |_, _| Ok(()))?.0)
    }

    /// A dump, and what `read_more` adds to it. With `pause`, both are of one instant.
    pub(crate) fn dump_and<T: Send>(
        &mut self,
        pause: bool,
        with_native_stacks: bool,
        read_more: impl Fn(&mut Self, &mut Dump) -> Result<T> + Sync,
    ) -> Result<(Dump, T)> {
        let target = self.target();
        let is_still = target.is_still();
        self.start_afresh();
        if !pause && !is_still {
            let mut dump = self.dump_running()?;
            let more = read_more(self, &mut dump);
            // A search of the heap passes over what it cannot read, which is everything once the process has gone.
            let more = target.check_identity().and(more);
            return Ok((dump, self.sampler.check_identity(more)?));
        }
        // A pause hides which threads run, so that is asked before.
        let runnable: FxHashSet<u32> = target.runnable_threads().into_iter().collect();
        let read = |reader: &mut Self| {
            let mut dump = reader.dump_still()?;
            for thread in &mut dump.threads {
                thread.running = thread.tid.is_some_and(|tid| runnable.contains(&tid));
            }
            for thread in &mut dump.native_threads {
                thread.running = runnable.contains(&thread.tid);
            }
            let more = read_more(reader, &mut dump)?;
            Ok((dump, more))
        };
        let is_file = is_still && downcast::<Process>(Recorder::bypass(&target)).is_none();
        if pause && !is_file {
            let locals = self.locals;
            return self.sampler.checked(|sampler| read_instant(&sampler.runtimes, locals, with_native_stacks, read));
        }
        self.sampler.checked(|_| Ok(()))?;
        let outcome = read(self);
        self.sampler.check_identity(outcome)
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
        let pause = std::mem::take(&mut self.sampler.pause);
        let mut attempt = 0;
        let outcome = loop {
            attempt += 1;
            let patient = attempt < PATIENT_ATTEMPTS;
            let outcome = self.sampler.sample().and_then(|_| self.finish_dump(patient));
            match self.sampler.check_identity(outcome) {
                Err(error) if error.is_torn() && attempt < DUMP_ATTEMPTS => log::debug!("reading again: {error}"),
                Err(error @ Error::Replaced { .. }) if attempt == 1 => log::debug!("reading again: {error}"),
                outcome => break outcome,
            }
        };
        self.sampler.pause = pause;
        outcome
    }

    /// For a target whose memory does not change.
    pub(crate) fn dump_still(&mut self) -> Result<Dump> {
        self.sampler.read_still()?;
        let mut dump = self.finish_dump(false)?;
        dump.threads.iter_mut().for_each(|thread| thread.running = false);
        Ok(dump)
    }

    fn finish_dump(&mut self, patient: bool) -> Result<Dump> {
        let os_threads = self.target().threads()?;
        let mut dump = describe(self, &os_threads, patient)?;
        self.add_details(&mut dump, os_threads.iter().map(|thread| thread.tid))?;
        Ok(dump)
    }
}

/// Calls `read` with a reader of the process as it was at one instant. Pauses again if that caught it in a change.
fn read_instant<T: Send>(
    runtimes: &Runtimes,
    locals: bool,
    with_native_stacks: bool,
    read: impl Fn(&mut Reader) -> Result<(Dump, T)> + Sync,
) -> Result<(Dump, T)> {
    let copy = Arc::new(InstantCopy::new(Recorder::bypass(&runtimes.target).clone()));
    let read_through = |view| {
        let mut reader = Reader { sampler: Sampler::new(runtimes.through(view)), locals, is_torn: false };
        let outcome = read(&mut reader);
        let is_torn = outcome.as_ref().map_or_else(Error::is_torn, |_| reader.is_torn);
        (outcome, is_torn)
    };
    let mut held = Duration::ZERO;
    let mut pauses = 0;
    loop {
        for _ in 0..MAX_REHEARSALS {
            copy.begin_rehearsal();
            match read_through(copy.clone()) {
                (Err(error), true) => log::debug!("rehearsing again: {error}"),
                _ => break,
            }
        }
        let recorded_copy = Recorder::redirect(&runtimes.target, copy.clone());
        let reading = copy.read_paused(with_native_stacks, || read_through(recorded_copy))?;
        let (mut outcome, is_torn) = reading.answer;
        held += reading.held;
        pauses += 1;
        log::debug!("pause {pauses} took {:?}; torn: {is_torn}, lacks memory: {}", reading.held, reading.has_missed);
        if (is_torn || reading.has_missed) && pauses < MAX_PAUSES && held < MAX_HELD_BEFORE_RETRY {
            std::thread::sleep(TIME_TO_RUN_ON * pauses);
            continue;
        }
        if let Ok((dump, _)) = &mut outcome {
            dump.warnings.extend(reading.has_missed.then(|| MISSED_MEMORY.to_owned()));
        }
        return outcome;
    }
}

/// Turns the last sample into a dump. While `patient`, a cut stack or unreadable names fail the attempt.
fn describe(reader: &mut Reader, os_threads: &[OsThread], patient: bool) -> Result<Dump> {
    let Reader { sampler, is_torn, .. } = reader;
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
            Err(error) if (error.is_torn() && !patient) || matches!(error, Error::Limit { .. }) => {
                *is_torn |= error.is_torn();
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
            *is_torn |= thread.extent != Extent::Whole;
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
