//! One copy of the chunk in which a thread keeps its frames, from 3.11.

use super::Calls;
use crate::target::memory::View;

pub(super) const SMALLEST_CHUNK: u64 = 16 << 10;

#[derive(Clone, Copy, Default)]
pub(super) struct Chunk {
    pub start: u64,
    pub copy: View,
    /// Where the thread's outermost function lies, if that is in this chunk, or else 0.
    pub first_frame: u64,
    /// The highest frame that the copy shows to be live, or 0.
    pub highest: u64,
}

impl Chunk {
    /// The copy from `address` on, if that holds at least `len` bytes.
    #[inline]
    pub fn rest_from(self, address: u64, len: u64) -> Option<View> {
        self.copy.rest(address.wrapping_sub(self.start), len)
    }

    pub fn holds(self, address: u64) -> bool {
        self.start != 0 && address.wrapping_sub(self.start) < SMALLEST_CHUNK
    }
}

/// Saves reading the entries beyond a thread's outermost function, which would be one more range for each thread.
pub(super) struct Base {
    first_frame: u64,
    passed: bool,
    /// What the first frame links to, for as long as only entries have followed it.
    entry: Option<u64>,
}

impl Base {
    pub fn of(chunk: Chunk) -> Self {
        Self { first_frame: chunk.first_frame, passed: false, entry: None }
    }

    /// The frame to read after the one at `address`, or 0.
    #[inline]
    pub fn next(&mut self, calls: &Calls, address: u64, previous: u64, is_entry: bool) -> u64 {
        if address == self.first_frame {
            self.passed = true;
            if previous == 0 || calls.is_outermost_entry(address, previous) {
                return 0;
            }
            self.entry = Some(previous);
        } else if !is_entry {
            self.entry = None;
        }
        previous
    }

    pub fn was_passed(&self) -> bool {
        self.passed
    }

    /// Returns whether the entries that were read will not be needed again.
    pub fn finish(self, calls: &mut Calls) -> bool {
        self.entry.inspect(|&entry| calls.note_outermost_entry(self.first_frame, entry)).is_some()
    }
}
