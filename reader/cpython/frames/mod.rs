//! Decodes one thread's chain of frames.
//!
//! The thread is taken to stand still. Making sure of that is the job of `sampling`.

mod chunked;
mod half_linked;
mod objects;

use super::code::{Codes, Functions, Location};
use super::layout::Layout;
use crate::target::memory::Memory;
use crate::{Error, Result};

/// The most frames that all threads together may have.
pub(crate) const MAX_FRAMES: usize = 1 << 22;

/// One frame of a chain, as the interpreter keeps it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RawFrame {
    pub address: u64,
    /// `None` for a frame that Python hides.
    pub location: Option<Location>,
}

/// Where a thread state says that its stack is.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct StackTop {
    /// The current frame. On 3.11 and 3.12, the `_PyCFrame` that points to it.
    pub frame: u64,
    /// From 3.11: the chunk in which the thread allocates its frames.
    pub chunk: u64,
    /// The end of what is allocated in the chunk.
    pub chunk_top: u64,
    /// Whether the thread may run Python code, and so may have been interrupted at any instruction.
    pub attached: bool,
}

pub(super) struct FrameDecoder<'a> {
    pub memory: &'a mut Memory,
    pub layout: &'a Layout,
    pub codes: &'a mut Codes,
    pub functions: &'a mut Functions,
    /// Receives the frames, leaf first. After an error it holds those that could be read.
    pub frames: &'a mut Vec<RawFrame>,
}

impl FrameDecoder<'_> {
    pub fn decode(&mut self, mut top: StackTop) -> Result<()> {
        self.frames.clear();
        if let Some(offset) = self.layout.thread.in_cframe.filter(|_| top.frame != 0) {
            top.frame = self.memory.word(top.frame, offset)?;
        }
        if self.layout.minor <= 10 {
            return objects::decode(self, top.frame);
        }
        let chunk = chunked::Chunk::read(self.memory, top)?;
        let chain = chunked::decode(self, chunk, top.frame);
        if top.attached && chunk.is_copied() {
            return half_linked::repair(self, chunk, top, chain);
        }
        chain.map(drop)
    }

    #[inline]
    fn push(&mut self, frame: RawFrame) -> Result<()> {
        if self.frames.len() >= MAX_FRAMES {
            return Err(Error::Limit { what: "frames", limit: MAX_FRAMES as u64 });
        }
        self.frames.push(frame);
        Ok(())
    }
}

/// Notices a loop in a linked list without remembering it (Brent's method).
pub(super) struct LoopGuard {
    what: &'static str,
    marker: u64,
    steps: u64,
}

impl LoopGuard {
    pub fn new(what: &'static str) -> Self {
        Self { what, marker: 0, steps: 0 }
    }

    #[inline]
    pub fn visit(&mut self, address: u64) -> Result<()> {
        if address == self.marker {
            return Err(Error::Inconsistent { what: self.what, address });
        }
        self.steps += 1;
        if self.steps.is_power_of_two() {
            self.marker = address;
        }
        Ok(())
    }
}
