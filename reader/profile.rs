//! Counts stacks over many samples.

use crate::cpython::Location;
use crate::error::unless_torn;
use crate::sampling::{Extent, Runtimes, Sample, SampledThread, Sampler, Timing};
use crate::{Error, Frame, Reader, Result};
use rustc_hash::FxHashMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Thread names are read again this often, since a thread may be renamed.
const NAMES_INTERVAL: Duration = Duration::from_secs(1);
/// For a new thread they are read sooner.
const NEW_NAMES_INTERVAL: Duration = Duration::from_millis(20);

/// How often each stack was seen. One sample holds a stack of every thread, whether it runs or waits.
pub struct Profile {
    reader: Reader,
    counts: Counts,
}

/// One stack in one condition, with the number of times that a thread had it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StackCount {
    /// Leaf first. If inner frames are missing, the leaf is the marker `<cut> (latchrig:0)`.
    pub frames: Vec<Frame>,
    /// The thread's id, with [`Profile::by_thread`].
    pub tid: Option<u32>,
    /// The thread's last known name in the `threading` module, with [`Profile::by_thread`].
    pub thread_name: Option<String>,
    /// Whether the thread held the GIL. In a free-threaded build, whether it was attached to its interpreter.
    pub gil: bool,
    /// Whether the thread was running or waiting for a core. On macOS it is the same as `gil`.
    pub active: bool,
    /// The number of samples.
    pub count: u64,
}

impl Profile {
    /// Starts with no samples.
    pub fn new(reader: Reader) -> Self {
        Self { reader, counts: Counts::default() }
    }

    /// Whether [`Profile::counts`] keeps threads apart.
    #[must_use]
    pub fn by_thread(mut self, by_thread: bool) -> Self {
        self.counts.names = by_thread.then(ThreadNames::default);
        self
    }

    /// Takes one sample now, or counts it as dropped if the target was changing or between two programs.
    /// An error means that no later sample can succeed; [`Error::Exited`] is the usual one.
    ///
    /// [`Profile::record`] costs less than a loop around this, and chooses its moments without bias.
    pub fn sample(&mut self) -> Result<()> {
        let sample = self.reader.sampler.sample();
        self.counts.add(&mut self.reader.sampler, sample)
    }

    /// Takes one sample at a random point of each `period`, until `end` or until `keep_going` gives false. That is asked
    /// about 20 times a second or more. At least one sample is taken. Errors are those of [`Profile::sample`].
    ///
    /// On Linux it starts a thread on each core that the target runs on, at real-time priority if that is allowed. The
    /// calling thread's own affinity and priority stay as they are. Without that priority and before Linux 6.12, it leaves
    /// out periods so as to use less processor time than a target that sleeps, which it could not interrupt otherwise.
    pub fn record(&mut self, period: Duration, end: Option<Instant>, keep_going: impl Fn() -> bool) -> Result<()> {
        let mut outcome = Ok(());
        self.reader.sampler.run(Timing { period, end, keep_going: &keep_going }, |sampler, sample| {
            outcome = self.counts.add(sampler, sample);
            if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        outcome
    }

    /// How many samples were taken.
    pub fn samples(&self) -> u64 {
        self.counts.samples
    }

    /// How many were given up on. They are not among [`Profile::samples`].
    pub fn dropped(&self) -> u64 {
        self.counts.dropped
    }

    /// In how many of the samples a stack lacks inner frames, and ends in the marker `<cut>`.
    pub fn shortened(&self) -> u64 {
        self.counts.shortened
    }

    /// In how many of the samples a running thread could not be interrupted on its own core. Such a thread is read as
    /// it runs, or is paused from afar, which finds it in system calls too often.
    pub fn remote(&self) -> u64 {
        self.counts.remote
    }

    /// How many of the samples came more than a millisecond late, which favours the places where the target waits.
    pub fn late(&self) -> u64 {
        self.counts.late
    }

    /// Each stack, apart for each condition that its thread was in. Threads without frames, or whose stack is broken for
    /// good, are left out.
    pub fn counts(&self) -> impl Iterator<Item = StackCount> {
        let counts = self.counts.entries.iter().map(|&(key, count)| StackCount {
            frames: self.frames(key.stack),
            tid: key.tid,
            thread_name: self.counts.names.as_ref().and_then(|names| names.by_tid.get(&key.tid?)?.clone()),
            gil: key.gil,
            active: key.active,
            count,
        });
        counts.filter(|count| !count.frames.is_empty())
    }

    fn frames(&self, stack: usize) -> Vec<Frame> {
        let functions = &self.reader.sampler.runtimes.functions;
        let frame = |&at: &Location| if at == Location::CUT { Frame::cut_marker() } else { functions.frame(at) };
        self.counts.stacks[stack].iter().map(frame).collect()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    /// An index into [`Counts::stacks`].
    stack: usize,
    tid: Option<u32>,
    gil: bool,
    active: bool,
}

#[derive(Default)]
struct Counts {
    stacks: Vec<Arc<[Location]>>,
    stack_numbers: FxHashMap<Arc<[Location]>, usize>,
    entries: Vec<(Key, u64)>,
    entry_numbers: FxHashMap<Key, usize>,
    /// For each thread of the last sample: the version of its stack, and its entry.
    last: Vec<(u64, usize)>,
    /// A buffer for the stack that is being looked up.
    locations: Vec<Location>,
    /// `Some` if threads are kept apart.
    names: Option<ThreadNames>,
    samples: u64,
    dropped: u64,
    shortened: u64,
    remote: u64,
    late: u64,
}

impl Counts {
    fn add(&mut self, sampler: &mut Sampler, sample: Result<Sample>) -> Result<()> {
        let sample = match sample {
            Ok(sample) => sample,
            Err(error) if error.is_torn() || is_between_programs(&error) => {
                self.dropped += 1;
                return Ok(());
            }
            Err(error) => return Err(error),
        };
        let mut is_shortened = false;
        for (index, thread) in sampler.cache.threads().enumerate() {
            if index == self.last.len() {
                self.last.push((0, 0));
            }
            if self.last[index].0 != thread.version {
                self.last[index] = (thread.version, self.entry_of(thread));
            }
            self.entries[self.last[index].1].1 += 1;
            is_shortened |= thread.extent == Extent::Cut;
        }
        self.samples += 1;
        self.shortened += u64::from(is_shortened);
        self.remote += u64::from(sample.is_remote);
        self.late += u64::from(sample.is_late);
        if let Some(names) = &mut self.names {
            names.update(sampler);
        }
        Ok(())
    }

    fn entry_of(&mut self, thread: &SampledThread) -> usize {
        self.locations.clear();
        match thread.extent {
            Extent::Whole => self.locations.extend(thread.locations()),
            Extent::Cut => self.locations.extend([Location::CUT].into_iter().chain(thread.locations())),
            Extent::Broken(_) => {}
        }
        let stack = self.stack_numbers.get(&self.locations[..]).copied().unwrap_or_else(|| {
            let stack = Arc::<[Location]>::from(&self.locations[..]);
            self.stack_numbers.insert(stack.clone(), self.stacks.len());
            self.stacks.push(stack);
            self.stacks.len() - 1
        });
        let tid = thread.tid.filter(|_| self.names.is_some());
        let key = Key { stack, tid, gil: thread.state.is_attached(), active: thread.is_active };
        *self.entry_numbers.entry(key).or_insert_with(|| {
            self.entries.push((key, 0));
            self.entries.len() - 1
        })
    }
}

fn is_between_programs(error: &Error) -> bool {
    matches!(error, Error::Replaced { .. } | Error::NotInitialized { .. } | Error::NotPython { .. })
}

#[derive(Default)]
struct ThreadNames {
    /// `None` for a thread that was looked up and has no name.
    by_tid: FxHashMap<u32, Option<String>>,
    read: Option<Instant>,
}

impl ThreadNames {
    fn update(&mut self, sampler: &mut Sampler) {
        let has_new_thread = sampler.cache.threads().flat_map(|it| it.tid).any(|tid| !self.by_tid.contains_key(&tid));
        let interval = if has_new_thread { NEW_NAMES_INTERVAL } else { NAMES_INTERVAL };
        if self.read.is_some_and(|read| read.elapsed() < interval) {
            return;
        }
        self.read = Some(Instant::now());
        let threads: Vec<_> = sampler.cache.threads().collect();
        let Runtimes { walkers, memory, .. } = &mut sampler.runtimes;
        for group in threads.chunk_by(|one, next| one.state.interpreter == next.state.interpreter) {
            let first = &group[0].state;
            let names = match unless_torn(walkers[first.runtime].thread_names(memory, first.interpreter)) {
                Ok(Some(names)) => names,
                Ok(None) => continue,
                // The threads go by their ids. If the cause lasts, the next sample reports it.
                Err(_) => FxHashMap::default(),
            };
            for thread in group {
                let Some(tid) = thread.tid else { continue };
                let known = self.by_tid.entry(tid).or_default();
                *known = names.get(&thread.state.ident).cloned().or(known.take());
            }
        }
    }
}
