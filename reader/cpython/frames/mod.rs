//! One thread's chain of frames.

mod calls;
mod chunk;
mod chunked;
mod crossing;
mod habit;
mod objects;
mod recall;
mod running;
mod watch;

pub(super) use calls::Calls;
pub(super) use recall::{Recall, Route};

use super::code::{Codes, Functions, Location};
use super::layout::Layout;
use crate::target::memory::Memory;
use crate::{Error, Result};
use chunk::Base;
use recall::Step;

const MAX_FRAMES: usize = 1 << 22;

/// Where a thread state says that its stack is.
#[derive(Clone, Copy, Default)]
pub(super) struct StackTop {
    pub frame: u64,
    /// Where `frame` was read from.
    pub frame_field: u64,
    /// On 3.11 and 3.12, the field that led to `frame_field`, and its value.
    pub cframe: Option<(u64, u64)>,
    pub chunk: u64,
    /// The end of what is allocated in the chunk.
    pub chunk_top: u64,
    pub tracing: bool,
    /// Whether the thread has the right to run Python code.
    pub active: bool,
    /// Whether the thread may be changing its stack while we read it.
    pub running: bool,
}

impl StackTop {
    /// The fields that lead to the current frame, each with the value that it had.
    fn links(self) -> impl Iterator<Item = (u64, u64)> + Clone {
        self.cframe.into_iter().chain([(self.frame_field, self.frame)])
    }
}

pub(super) struct Frames<'a> {
    pub memory: &'a mut Memory,
    pub layout: &'a Layout,
    pub codes: &'a mut Codes,
    pub functions: &'a mut Functions,
    pub calls: &'a mut Calls,
    pub recall: &'a mut Recall,
    pub route: &'a mut Route,
    /// Whether the last stack lost inner frames that could not be confirmed.
    pub shortened: bool,
    /// Each stack is appended here, leaf first.
    pub out: &'a mut Vec<Location>,
}

impl Frames<'_> {
    pub fn walk(&mut self, mut top: StackTop) -> Result<()> {
        if let Some(offset) = self.layout.thread.in_cframe.filter(|_| top.frame != 0) {
            top.cframe = Some((top.frame_field, top.frame));
            top.frame_field = top.frame.wrapping_add(offset);
            top.frame = self.memory.word(top.frame, offset)?;
        }
        self.shortened = false;
        if self.layout.minor >= 11 { self.walk_chunked(top) } else { self.walk_objects(top) }
    }

    fn begin_route(&mut self) {
        self.route.steps.clear();
        self.route.recalled = None;
    }

    #[inline]
    fn push(&mut self, step: Step) -> Result<()> {
        self.check_room(1)?;
        self.out.extend(step.location);
        self.route.steps.push(step);
        Ok(())
    }

    /// Ends the stack with the outermost `frames` of the last one.
    fn join_recalled(&mut self, frames: usize) -> Result<()> {
        self.check_room(frames)?;
        self.out.extend(self.recall.locations(frames).iter().rev());
        self.route.recalled = Some(frames);
        Ok(())
    }

    /// The steps have reached the root of a whole stack.
    fn end_route(&mut self, base: Base) {
        if base.finish(self.calls) {
            while self.route.steps.pop_if(|step| step.code.is_none()).is_some() {}
        }
        self.route.recalled = Some(0);
    }

    #[inline]
    fn check_room(&self, frames: usize) -> Result<()> {
        if self.out.len().max(self.route.steps.len()) + frames > MAX_FRAMES {
            return Err(Error::Limit { what: "frames", limit: MAX_FRAMES as u64 });
        }
        Ok(())
    }
}

fn torn_frame(address: u64) -> Error {
    Error::Inconsistent { what: "frame", address }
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
