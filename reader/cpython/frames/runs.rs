//! Saves decoding the outer frames of a busy thread again while their bytes, read anew, are the same.

use crate::cpython::code::Location;
use rustc_hash::FxHashMap;

/// Only threads that are running have use for one.
const MAX_RUNS: usize = 256;

/// Frames of one chunk that link straight to one another.
pub(super) struct Run {
    /// The epoch of the code cache in which it was decoded.
    pub epoch: u64,
    /// The chunk from its start to the end of the top frame's own fields.
    pub bytes: Box<[u8]>,
    pub top: u64,
    /// The frame that follows the run.
    pub next: u64,
    pub locations: Box<[Location]>,
}

/// The longest run of each chunk.
#[derive(Default)]
pub(in crate::cpython) struct Runs(FxHashMap<u64, Run>);

impl Runs {
    /// Drops the chunk's run unless `bytes` and the code behind them still give it. Returns its top frame, or 0.
    pub(super) fn check(&mut self, chunk: u64, epoch: u64, bytes: &[u8]) -> u64 {
        match self.0.get(&chunk) {
            Some(run) if run.epoch == epoch && bytes.starts_with(&run.bytes) => run.top,
            _ => {
                self.0.remove(&chunk);
                0
            }
        }
    }

    pub(super) fn get(&self, chunk: u64) -> Option<&Run> {
        self.0.get(&chunk)
    }

    /// Keeps a run of `frames` frames if it is the longest.
    pub(super) fn offer(&mut self, chunk: u64, frames: usize, run: impl FnOnce() -> Run) {
        if frames > self.0.get(&chunk).map_or(0, |known| known.locations.len()) {
            if self.0.len() >= MAX_RUNS {
                self.0.clear();
            }
            self.0.insert(chunk, run());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::with_new_frames_above(1, b"frames and more", 0x1040)]
    #[case::after_code_was_freed(2, b"frames", 0)]
    #[case::with_one_byte_changed(1, b"flames", 0)]
    #[case::partly_popped(1, b"frame", 0)]
    fn a_run_lasts_while_its_bytes_and_code_do(#[case] epoch: u64, #[case] bytes: &[u8], #[case] top: u64) {
        let mut runs = Runs::default();
        let locations = [Location::default()].into();
        runs.offer(0x1000, 1, || Run { epoch: 1, bytes: b"frames"[..].into(), top: 0x1040, next: 0x1020, locations });
        assert_eq!(runs.check(0x1000, epoch, bytes), top);
        assert_eq!(runs.get(0x1000).is_some(), top != 0);
    }
}
