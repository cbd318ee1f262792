//! The last chain of frames of one thread, so that only the part of it that has changed is decoded and proved again.
//!
//! The bytes are still read anew in every pass. A frame is recalled only while it, each frame outside it and all their
//! code objects are as they were.

use super::chunk::Chunk;
use crate::cpython::code::{CodeId, Codes, Location};
use crate::target::memory::{Memory, View};

/// A frame that is unchanged may have returned, so a chain can join a little further out.
const PROBED: usize = 4;
/// Frames that lie this close are compared in one piece.
const MAX_GAP: u64 = 512;

/// A frame that a walk has decoded.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub address: u64,
    pub copy: View,
    /// `None` where C code entered the interpreter.
    pub code: Option<CodeId>,
    /// `None` for a frame that Python hides.
    pub location: Option<Location>,
}

/// How a walk went from the leaf to the root.
#[derive(Default)]
pub(in crate::cpython) struct Route {
    /// Leaf first.
    pub(super) steps: Vec<Step>,
    /// How many recalled frames follow the steps. `None` if the walk did not end as a whole stack does.
    pub(super) recalled: Option<usize>,
}

struct Mark {
    address: u64,
    len: u32,
    code: Option<CodeId>,
    /// How many locations it and the frames outside it give.
    depth: u32,
}

/// Frames at rising addresses, from a single read.
struct Piece {
    address: u64,
    copy: View,
    first_mark: usize,
}

/// All its lists are root first.
#[derive(Default)]
pub(in crate::cpython) struct Recall {
    marks: Vec<Mark>,
    locations: Vec<Location>,
    pieces: Vec<Piece>,
    /// The walk that the copies belong to, and the epoch of the code cache in it.
    walk: u64,
    epoch: u64,
}

impl Recall {
    /// Forgets the outermost frame that has changed, and all inside it.
    pub(super) fn check(&mut self, memory: &mut Memory, codes: &mut Codes, chunk: Chunk) {
        let mut kept = self.marks.len();
        for index in 0..self.pieces.len() {
            let Piece { address, copy: before, first_mark } = self.pieces[index];
            let in_chunk = chunk.rest_from(address, before.len()).map(|rest| rest.within(0, before.len()));
            let now = in_chunk.or_else(|| memory.batched(address, before.len())).unwrap_or_default();
            let same = memory.unchanged(now, before, self.walk);
            self.pieces[index].copy = now;
            if same < before.len() {
                let end = self.pieces.get(index + 1).map_or(kept, |next| next.first_mark);
                kept = first_mark + self.marks[first_mark..end].partition_point(|mark| mark.end() <= address + same);
                break;
            }
        }
        if self.epoch != codes.epoch() {
            let is_stale = |mark: &Mark| mark.code.is_some_and(|code| !codes.has_lasted(memory, code, self.epoch));
            kept = self.marks[..kept].iter().position(is_stale).unwrap_or(kept);
        }
        (self.walk, self.epoch) = (memory.walk(), codes.epoch());
        self.truncate(kept);
    }

    /// How many frames lie outside the one at `address`, if that is among the innermost.
    #[inline]
    pub(super) fn find(&self, address: u64) -> Option<usize> {
        let first = self.marks.len().saturating_sub(PROBED);
        self.marks[first..].iter().position(|mark| mark.address == address).map(|index| first + index)
    }

    /// Where one of the innermost frames lies that `is_fit`. It was a caller, and its callee is unchanged too.
    pub(super) fn inner_caller(&self, is_fit: impl Fn(u64) -> bool) -> Option<u64> {
        let callers = self.marks.windows(2).rev().skip(1).take(PROBED);
        callers
            .filter(|pair| pair[1].depth > pair[0].depth)
            .map(|pair| pair[1].address)
            .find(|&address| is_fit(address))
    }

    /// Those of the outermost `frames`, root first.
    pub(super) fn locations(&self, frames: usize) -> &[Location] {
        &self.locations[..self.marks[..frames].last().map_or(0, |mark| mark.depth as usize)]
    }

    /// Takes over a route that was walked since the last check.
    pub fn follow(&mut self, route: &Route) {
        let Some(recalled) = route.recalled else { return };
        self.truncate(recalled);
        for &Step { address, copy, code, location } in route.steps.iter().rev() {
            let joined = self.pieces.last_mut().and_then(|piece| {
                let gap = address.checked_sub(piece.address + piece.copy.len()).filter(|&gap| gap <= MAX_GAP)?;
                piece.copy.through(gap, copy).map(|both| piece.copy = both)
            });
            if joined.is_none() {
                self.pieces.push(Piece { address, copy, first_mark: self.marks.len() });
            }
            self.locations.extend(location);
            self.marks.push(Mark { address, len: copy.len() as u32, code, depth: self.locations.len() as u32 });
        }
    }

    fn truncate(&mut self, frames: usize) {
        if frames == self.marks.len() {
            return;
        }
        self.locations.truncate(self.locations(frames).len());
        self.marks.truncate(frames);
        self.pieces.truncate(self.pieces.partition_point(|piece| piece.first_mark < frames));
        if let Some((piece, mark)) = self.pieces.last_mut().zip(self.marks.last()) {
            piece.copy = piece.copy.within(0, mark.end() - piece.address);
        }
    }
}

impl Mark {
    fn end(&self) -> u64 {
        self.address + u64::from(self.len)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Result;
    use crate::target::{OsThread, PAGE, Region, Target};
    use rstest::rstest;
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

    /// Root first: three side by side, and one far away.
    const FRAMES: [u64; 4] = [PAGE, PAGE + 96, PAGE + 192, 9 * PAGE];

    /// All zeroes, but for the byte at this address.
    #[derive(Default)]
    struct Speck(AtomicU64);

    impl Target for Speck {
        fn pid(&self) -> u32 {
            1
        }

        fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
            buffer.iter_mut().zip(address..).for_each(|(byte, at)| *byte = (at == self.0.load(Relaxed)).into());
            Ok(())
        }

        fn regions(&self) -> Result<Vec<Region>> {
            Ok(Vec::new())
        }

        fn threads(&self) -> Result<Vec<OsThread>> {
            Ok(Vec::new())
        }

        fn reads_ahead(&self) -> bool {
            true
        }
    }

    fn next_walk(memory: &mut Memory) {
        memory.begin().unwrap();
        memory.count_walk();
    }

    fn walked(memory: &mut Memory) -> Recall {
        let (mut recall, mut route) = (Recall::default(), Route { recalled: Some(0), ..Route::default() });
        next_walk(memory);
        recall.check(memory, &mut Codes::default(), Chunk::default());
        for address in FRAMES.into_iter().rev() {
            let location = Some(Location::new(address as u32, None));
            route.steps.push(Step { address, copy: memory.view(address, 80).unwrap(), code: None, location });
        }
        recall.follow(&route);
        recall
    }

    #[rstest]
    #[case::elsewhere(PAGE + 300, 4)]
    #[case::in_the_leaf(9 * PAGE + 79, 3)]
    #[case::in_the_middle(PAGE + 96, 1)]
    #[case::among_the_locals_of_the_root(PAGE + 88, 1)]
    #[case::in_the_root(PAGE + 8, 0)]
    fn only_the_frames_outside_a_change_are_recalled(#[case] changed: u64, #[case] kept: usize) {
        let target = Arc::new(Speck::default());
        let mut memory = Memory::new(target.clone());
        let mut recall = walked(&mut memory);
        target.0.store(changed, Relaxed);
        next_walk(&mut memory);
        recall.check(&mut memory, &mut Codes::default(), Chunk::default());
        assert_eq!(
            FRAMES.map(|address| recall.find(address)),
            [0, 1, 2, 3].map(|index| (index < kept).then_some(index))
        );
        let expected = FRAMES.map(|address| Location::new(address as u32, None));
        assert_eq!(recall.locations(kept), &expected[..kept]);
    }

    #[test]
    fn nothing_is_recalled_across_a_walk_that_passed_the_thread_by() {
        let mut memory = Memory::new(Arc::new(Speck::default()));
        let mut recall = walked(&mut memory);
        (0..2).for_each(|_| next_walk(&mut memory));
        recall.check(&mut memory, &mut Codes::default(), Chunk::default());
        assert_eq!(FRAMES.map(|address| recall.find(address)), [None; 4]);
    }
}
