//! The stack of a thread that is changing it.
//!
//! Such a thread makes several calls between our reads of two frames, so a frame's link to its caller does not show
//! that the caller, as we read it, was making that call. Each call must be believed by [`Calls`](super::Calls), or else
//! the two frames are watched. If that settles nothing, the stack ends at the caller: it is shorter, and still true.
//! Starting over instead would favour code that makes few calls.

use super::calls::{Call, Inner};
use super::chunk::{Base, Chunk};
use super::crossing::Choices;
use super::recall::Step;
use super::{Frames, LoopGuard, StackTop, torn_frame};
use crate::Result;
use crate::cpython::code::{CodeId, Location};
use crate::cpython::opcodes::Instruction;
use crate::error::unless_torn;
use crate::target::memory::View;

/// No real frame is cut short by this, and a false size costs little.
pub(super) const MAX_FRAME_BYTES: u64 = 16 << 10;
/// A frame lies at most this far past the header of the generator that holds it.
const GENERATOR_FIELDS: u64 = 64;

/// One read of one frame.
#[derive(Clone, Copy, Default)]
pub(super) struct Sighting {
    pub address: u64,
    pub previous: u64,
    /// It has neither returned nor yielded.
    pub live: bool,
    /// `None` for a frame that Python hides.
    pub location: Option<Location>,
    /// Its function's first line.
    pub function: Location,
    /// 0 where C code entered the interpreter.
    pub code: u64,
    pub code_id: Option<CodeId>,
    pub unit: i64,
    pub instruction: Instruction,
    /// Up to 3.13: it has put its stack pointer away. Without a callee, it may have been popped by an exception.
    pub awaits_callee: bool,
    /// If it links straight to its caller, then no C code lies between them.
    pub is_inlined: bool,
    /// From 3.11: where among the operands the function of an inlined call lies.
    pub stack_top: u64,
    pub handle: Handle,
    /// Its first two parameters, or 0. In a method the first seldom tells two calls apart.
    pub arguments: [u64; 2],
    /// Up to 3.10: the last of its locals and cells, or 0.
    pub last_local: u64,
    pub operands: View,
    pub len: u64,
    /// It may hold more or less than the frame.
    pub copy: View,
    /// It comes from the live part of the one copy of the thread's chunk.
    pub in_chunk: bool,
}

impl Sighting {
    /// What a frame that makes progress cannot keep.
    pub fn state(&self) -> (u64, i64, u64, bool) {
        (self.code, self.unit, self.previous, self.live)
    }

    pub fn step(&self) -> Step {
        Step { address: self.address, copy: self.copy.within(0, self.len), code: self.code_id, location: self.location }
    }
}

/// What a frame's caller holds while it runs.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Handle {
    /// Up to 3.10, a frame does not say which function object it runs.
    #[default]
    Unknown,
    Function(u64),
    /// An address inside the generator.
    Generator(u64),
}

/// The last frame that was put on the stack.
#[derive(Clone, Copy)]
pub(super) struct Callee {
    pub frame: Sighting,
    /// The frame that links to the one being read: the callee, or a hidden one.
    pub through: u64,
    /// One of those, if it is hidden only because it has not begun.
    pub unstarted: Option<u64>,
    pub inner: Inner,
    /// Whether the frame being read lies in the same copy.
    pub together: bool,
}

impl Frames<'_> {
    /// Appends the stack from `leaf`, less any inner frames that cannot be confirmed.
    pub(super) fn chain_running(&mut self, top: StackTop, chunk: Chunk, leaf: u64) -> Result<()> {
        let (state, mut top) = (top, StackTop { frame: leaf, ..top });
        let mut guard = LoopGuard::new("chain of frames");
        let (start, mut address, mut ceiling) = (self.out.len(), leaf, u64::MAX);
        let (mut callee, mut root, mut base) = (None::<Callee>, None, Base::of(chunk));
        let (mut last_recalled, mut is_in_chunk, mut choices) = (None, false, Choices::default());
        self.calls.next_stack();
        self.begin_route();
        while address != 0 {
            guard.visit(address)?;
            // Only a stale link leads up the chunk.
            if chunk.holds(address) && address >= std::mem::replace(&mut ceiling, address) {
                return Err(torn_frame(address));
            }
            // To believe whichever of two reads shows a generator would favour generators. The copy of the chunk decides.
            if chunk.holds(address)
                && address <= chunk.highest
                && !std::mem::replace(&mut is_in_chunk, true)
                && address != chunk.highest
                && !self.stays_current(state)?
            {
                return Err(torn_frame(address));
            }
            self.calls.next_turn();
            let first = unless_torn(self.sight(top, chunk, address))?;
            if let Some(callee) = &mut callee {
                callee.together = callee.frame.in_chunk && first.is_some_and(|frame| frame.in_chunk);
            }
            let mut confirmed = first.filter(|frame| self.accepts(frame, callee.as_ref()));
            if confirmed.is_none() {
                confirmed = self.watch(top, address, first, callee.as_ref())?;
            }
            let Some(frame) = confirmed.or(first) else { return Err(torn_frame(address)) };
            confirmed = confirmed.filter(|frame| !self.is_too_new_to_call(frame, callee.as_ref()));
            if confirmed.is_none() {
                self.out.truncate(start);
                self.route.steps.clear();
                (callee, top.frame, last_recalled, self.shortened) = (None, 0, None, true);
                choices = Choices::default();
            }
            // Only the first read can be compared with the next pass, or with the frames that were read beside it.
            let as_read = first.filter(|first| first.state() == frame.state());
            if let Some(call) = callee.and_then(|callee| self.call(&frame, &callee))
                && let Some(doubtful) = choices.pass(self.calls.link(&call), self.out.len() - start)
                && !(as_read.is_some() && self.stands_still(top, &frame)?)
            {
                choices.cut(doubtful);
                self.out.drain(start..start + doubtful);
                self.route.steps.clear();
                (last_recalled, self.shortened) = (None, true);
                callee = callee.filter(|_| self.out.len() > start);
            }
            root = confirmed.or(first.filter(|frame| frame.live));
            if root.is_some_and(|frame| frame.location.is_some()) {
                // A generator leaves no trace in the chunk, so one that is only running in brief spells may be missed.
                if callee.is_none() && self.calls.resumes_generators((frame.function, frame.unit)) {
                    self.shortened = self.shortened || !self.stays_current(state)?;
                }
                self.calls.note_on_stack(frame.function);
                let inner = callee.map(|Callee { frame, inner, .. }| [frame.function, inner[0], inner[1]]);
                callee = Some(Callee {
                    frame,
                    inner: inner.unwrap_or_default(),
                    through: address,
                    unstarted: None,
                    together: false,
                });
            } else if let Some(callee) = &mut callee {
                callee.through = address;
                callee.unstarted = callee.unstarted.or(frame.code_id.map(|_| address));
            }
            let as_read = as_read.filter(|first| first.live);
            let recalled = as_read.and_then(|_| self.recall.find(address));
            root.map(|root| self.push(as_read.unwrap_or(root).step())).transpose()?;
            if as_read.is_none() {
                self.route.steps.clear();
            }
            // What lies outside a frame and its callee was proved when both were as they are now.
            let last_recalled = std::mem::replace(&mut last_recalled, recalled);
            if let Some(outside) =
                recalled.filter(|outside| frame.location.is_some() && last_recalled == Some(outside + 1))
                && choices.are_settled(frame.in_chunk)
            {
                return self.join_recalled(outside);
            }
            address = base.next(self.calls, address, frame.previous, frame.code == 0);
        }
        // A frame that is being set up or put away has no caller either.
        let complete = match root {
            None => leaf == 0,
            Some(_) if self.out.len() == start && (chunk.highest != 0 || self.shortened) => false,
            Some(root) => base.was_passed() || self.is_root([state, top], chunk, &root, callee)?,
        };
        complete.then(|| self.end_route(base)).ok_or(torn_frame(leaf))
    }

    /// Whether a frame without a caller is the thread's first. The thread's top is given as read, and as walked.
    fn is_root(&mut self, tops: [StackTop; 2], chunk: Chunk, root: &Sighting, last: Option<Callee>) -> Result<bool> {
        let ([state, top], is_generator) = (tops, |frame: &Sighting| matches!(frame.handle, Handle::Generator(_)));
        Ok(if self.layout.minor >= 12 {
            // An entry lies on the C stack, where a later call may have written over its link.
            let is_early = |last: Callee| chunk.holds(last.frame.address) || is_generator(&last.frame);
            let ends_early = chunk.highest != 0 && last.is_some_and(is_early);
            root.code == 0 && (!ends_early || self.stays_current(state)?)
        } else if is_generator(root) {
            // A generator is unlinked each time it yields, and may be caught like that by a thread that then stands still.
            chunk.highest == 0 && self.watch_root(top, root)?
        } else {
            self.calls.is_root(root.function) || self.watch_root(top, root)?
        })
    }

    /// A frame that has not begun has made no call. What lies above it was left there by an exception, which up to
    /// 3.12 pops frames without a mark. Later versions hide a frame that does call: the one under `__init__`.
    fn is_too_new_to_call(&self, frame: &Sighting, callee: Option<&Callee>) -> bool {
        self.layout.minor <= 12
            && frame.location.is_none()
            && frame.code != 0
            && callee.is_some_and(|callee| callee.frame.is_inlined && callee.frame.previous == frame.address)
    }

    fn sight(&mut self, top: StackTop, chunk: Chunk, address: u64) -> Result<Sighting> {
        if let Some(copy) = chunk.rest_from(address, self.layout.frame.len) {
            return Ok(Sighting { in_chunk: address <= chunk.highest, ..self.sight_in(top, address, copy)? });
        }
        let header = self.memory.view(address, self.layout.frame.len)?;
        let frame = self.sight_in(top, address, header)?;
        if frame.location.is_none() {
            return Ok(frame);
        }
        let whole = self.memory.view(address, frame.len)?;
        self.sight_in(top, address, whole)
    }

    #[inline]
    pub(super) fn sight_in(&mut self, top: StackTop, address: u64, copy: View) -> Result<Sighting> {
        if self.layout.minor >= 11 { self.sight_chunked(address, copy) } else { self.sight_object(top, address, copy) }
    }

    /// Whether this read of a frame can stand as the caller of `callee`, or as the leaf.
    #[inline]
    pub(super) fn accepts(&mut self, frame: &Sighting, callee: Option<&Callee>) -> bool {
        if callee.is_none() && frame.live && frame.location.is_some() {
            self.calls.note_idle((frame.function, frame.unit));
        }
        let Some(call) = callee.and_then(|callee| self.call(frame, callee)) else { return frame.live };
        frame.live && !callee.is_some_and(|callee| self.is_new_generator(&callee.frame)) && self.calls.believes(call)
    }

    /// Whether its address may be changing hands so fast that the caller held another generator there.
    #[inline]
    pub(super) fn is_new_generator(&self, frame: &Sighting) -> bool {
        matches!(frame.handle, Handle::Generator(object)
            if !self.calls.runs(object, frame.function, 0) && !self.calls.is_fleeting(frame.function))
    }

    #[inline]
    pub(super) fn call(&self, caller: &Sighting, callee: &Callee) -> Option<Call> {
        let (were_together, inner, callee) = (callee.together, callee.inner, &callee.frame);
        let operands = self.memory.get(caller.operands).references();
        // The last bit stands for all further operands.
        let places = |holds: &dyn Fn(u64) -> bool| {
            let found = operands.clone().enumerate().filter(|&(_, object)| holds(object));
            found.fold(0, |bits, (index, _)| bits | 1_u64 << index.min(63))
        };
        let holders = match callee.handle {
            Handle::Unknown => places(&|object| self.calls.runs(object, callee.function, callee.last_local)),
            Handle::Function(function) if callee.is_inlined && callee.previous == caller.address => {
                let slots = caller.operands.within(caller.stack_top, caller.stack_top.saturating_add(16));
                self.memory.get(slots).references().any(|object| object == function).into()
            }
            Handle::Function(function) => places(&|object| object == function),
            Handle::Generator(inside) => {
                let reach = if self.layout.minor >= 11 { self.layout.object.header + GENERATOR_FIELDS } else { 0 };
                places(&|object| inside.wrapping_sub(object) <= reach)
            }
        };
        // What lies further up than its place may be left over from working an argument out.
        let place =
            |index: usize| if callee.handle == Handle::Unknown && holders != 0 { holders << (index + 1) } else { !0 };
        let is_held = |index: usize| {
            callee.arguments[index] != 0 && places(&|object| object == callee.arguments[index]) & place(index) != 0
        };
        let holds_arguments = [0, 1].map(is_held);
        Some(Call {
            caller: caller.function,
            line: caller.location?,
            unit: caller.unit,
            instruction: caller.instruction,
            callee: callee.function,
            inner,
            resumes_generator: matches!(callee.handle, Handle::Generator(_)),
            holders,
            holds_arguments,
            holds_all_arguments: holds_arguments == callee.arguments.map(|argument| argument != 0),
            together: caller.in_chunk && callee.in_chunk,
            were_together,
        })
    }
}
