//! A buffer of several megabytes that is cheap to have, in a process that forks for each program that it starts.
//!
//! On the heap, each fork would copy its page tables and make its pages fault again. That took a third of a trial's time.

use memmap2::MmapMut;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, PoisonError};

/// The size of the mappings that are used again. A larger one is unmapped when it is dropped.
const USUAL_SIZE: usize = 32 << 20;
const MAX_SPARE: usize = 8;

static SPARE: Mutex<Vec<MmapMut>> = Mutex::new(Vec::new());

pub struct Buffer {
    /// `None` only while it is being dropped.
    mapping: Option<MmapMut>,
    length: usize,
}

impl Buffer {
    /// Its contents are whatever an earlier user left there.
    pub fn new(length: usize) -> Option<Self> {
        let spare =
            if length <= USUAL_SIZE { SPARE.lock().unwrap_or_else(PoisonError::into_inner).pop() } else { None };
        let mapping = spare.or_else(|| {
            let mapping = MmapMut::map_anon(length.max(USUAL_SIZE)).ok()?;
            #[cfg(target_os = "linux")]
            mapping.advise(memmap2::Advice::DontFork).ok()?;
            Some(mapping)
        })?;
        Some(Self { mapping: Some(mapping), length })
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.mapping.as_ref().map_or(&[], |mapping| &mapping[..self.length])
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.mapping.as_mut().map_or(&mut [], |mapping| &mut mapping[..self.length])
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let mut spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner);
        if self.length <= USUAL_SIZE && spare.len() < MAX_SPARE {
            spare.extend(self.mapping.take());
        }
    }
}
