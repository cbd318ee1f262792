//! Counts stacks over many samples.

use crate::cpython::Location;
use crate::{Error, Frame, Reader, Result};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// How often one sample reads a changing target before it is dropped.
const ATTEMPTS: u32 = 8;

/// How often each stack was seen. One sample is one read of every thread.
pub struct Profile {
    reader: Reader,
    numbers: FxHashMap<Arc<[Location]>, usize>,
    stacks: Vec<(Arc<[Location]>, u64)>,
    /// The stack that each thread had in the last sample.
    last: Vec<usize>,
    samples: u64,
    dropped: u64,
    shortened: u64,
}

impl Profile {
    /// Starts with no samples.
    pub fn new(reader: Reader) -> Self {
        Self {
            reader,
            numbers: FxHashMap::default(),
            stacks: Vec::new(),
            last: Vec::new(),
            samples: 0,
            dropped: 0,
            shortened: 0,
        }
    }

    /// Takes one sample, or counts it as dropped if the target was changing or between two programs.
    /// An error means that no later sample can succeed; [`Error::Exited`] is the usual one.
    pub fn sample(&mut self) -> Result<()> {
        match self.reader.sample(ATTEMPTS) {
            Ok(changed) => {
                if changed {
                    self.identify_stacks();
                }
                self.last.iter().for_each(|&number| self.stacks[number].1 += 1);
                self.samples += 1;
                self.shortened += u64::from(changed && self.reader.threads.iter().any(|thread| thread.shortened));
            }
            Err(Error::Replaced { .. } | Error::NotInitialized { .. } | Error::NotPython { .. }) => self.dropped += 1,
            Err(error) if error.is_torn() => self.dropped += 1,
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn identify_stacks(&mut self) {
        self.last.resize(self.reader.threads.len(), usize::MAX);
        for (thread, number) in self.reader.threads.iter().zip(&mut self.last) {
            let stack = if thread.broken.is_some() { &[] } else { &self.reader.locations[thread.frames.clone()] };
            if self.stacks.get(*number).is_some_and(|known| *known.0 == *stack) {
                continue;
            }
            *number = self.numbers.get(stack).copied().unwrap_or_else(|| {
                let stack = Arc::<[Location]>::from(stack);
                self.numbers.insert(stack.clone(), self.stacks.len());
                self.stacks.push((stack, 0));
                self.stacks.len() - 1
            });
        }
    }

    /// How many samples were taken.
    pub fn samples(&self) -> u64 {
        self.samples
    }

    /// How many were given up on. They are not among [`Profile::samples`].
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    /// In how many of the samples a stack ends at a caller, because its inner calls were too brief to be confirmed.
    pub fn shortened(&self) -> u64 {
        self.shortened
    }

    /// Each stack, leaf first, with the number of times that a thread had it. Threads without frames, or whose
    /// stack is broken for good, are left out.
    pub fn stacks(&self) -> impl Iterator<Item = (Vec<Frame>, u64)> {
        let frames = |stack: &[Location]| stack.iter().map(|&location| self.reader.functions.frame(location)).collect();
        self.stacks.iter().filter(|(stack, _)| !stack.is_empty()).map(move |(stack, count)| (frames(stack), *count))
    }
}
