//! Frames from 3.11, which lie side by side in a chunk that the thread owns.
//!
//! A running thread makes many calls between our read of its thread state and our read of its chunk, so the state's
//! "current frame" is out of date. For such a thread the top of the stack is found in the one copy of the chunk.

use super::chunk::{Base, Chunk, SMALLEST_CHUNK};
use super::recall::Step;
use super::running::{Handle, MAX_FRAME_BYTES, Sighting};
use super::{Frames, LoopGuard, StackTop, torn_frame};
use crate::Result;
use crate::cpython::code::{CodeId, Location};
use crate::cpython::opcodes::Instruction;
use crate::error::unless_torn;
use crate::target::memory::{Fields, TAG_BITS, View};

const OWNED_BY_THREAD: u8 = 0;
const OWNED_BY_GENERATOR: u8 = 1;
/// From this owner up, a frame only marks where C code entered the interpreter.
const OWNED_BY_C: u8 = 3;
/// A chunk opens with `previous`, `size` and `top`.
const CHUNK_HEADER: u64 = 24;
/// How far past the stale top to copy, for frames that were pushed since.
const HEADROOM: u64 = 1024;

/// A frame's own fields.
#[derive(Clone, Copy)]
struct Header {
    address: u64,
    previous: u64,
    code: u64,
    instruction: u64,
    owner: u8,
    is_entry: bool,
    /// Up to 3.13: its stack pointer is in a register, so it is executing or has called C. No popped frame is so.
    executing: bool,
    stack_pointer: u64,
    bytecode_copy: i32,
}

/// What its code object adds.
#[derive(Clone, Copy)]
struct Resolved {
    code: CodeId,
    location: Location,
    unit: i64,
    /// Python hides a frame until it reaches its first traceable instruction.
    visible: bool,
    function: Location,
    parameters: u64,
    locals: u64,
    bytes: u64,
}

impl Frames<'_> {
    pub(super) fn walk_chunked(&mut self, top: StackTop) -> Result<()> {
        let used = top.chunk_top.wrapping_sub(top.chunk);
        // A chunk is larger than the smallest size only to hold one huge frame.
        let usable = top.chunk != 0 && used <= SMALLEST_CHUNK;
        let mut chunk = match (usable, top.running) {
            (true, true) => self.copy_chunk(top.chunk, (used + HEADROOM).next_multiple_of(512).min(SMALLEST_CHUNK))?,
            // One range in place of a range for each frame, which a snapshot has no use for.
            (true, false) if self.memory.reads_ahead() => self.copy_chunk(top.chunk, used)?,
            _ => Chunk::default(),
        };
        self.recall.check(self.memory, self.codes, chunk);
        if !top.running {
            return self.chain_still(top, chunk);
        }
        if !usable {
            return self.chain_running(top, chunk, top.frame);
        }
        chunk.highest = self.highest_frame(chunk, top)?;
        if chunk.highest == 0 {
            return self.chain_running(top, chunk, top.frame);
        }
        if let Some(leaf) = unless_torn(self.leaf_beyond(chunk, top.frame))?.flatten() {
            let before = self.out.len();
            if unless_torn(self.chain_running(top, chunk, leaf))?.is_some() {
                return Ok(());
            }
            self.out.truncate(before);
            self.shortened = false;
        }
        self.chain_running(top, chunk, chunk.highest)
    }

    fn copy_chunk(&mut self, start: u64, len: u64) -> Result<Chunk> {
        let copy = self.memory.view(start, len)?;
        // A thread's first chunk leaves one slot unused.
        let is_first = len >= CHUNK_HEADER && self.memory.get(copy).word(0) == 0;
        Ok(Chunk { start, copy, first_frame: if is_first { start + CHUNK_HEADER + 8 } else { 0 }, ..Chunk::default() })
    }

    /// A pause can catch a thread between the stores that link a frame in or out. The chunk then knows better.
    fn chain_still(&mut self, top: StackTop, chunk: Chunk) -> Result<()> {
        let start = self.out.len();
        let outcome = self.chain(chunk, top.frame);
        if !top.active || chunk.start == 0 {
            return outcome.map(drop);
        }
        let is_empty = self.out.len() == start;
        // 3.11 and 3.12 publish a `cframe` before they fill it in, so it may hold what was left on the C stack.
        let is_leftover = top.cframe.is_some() && unless_torn(self.fits_chunk(top, chunk))? != Some(true);
        if matches!(outcome, Ok(true)) && !is_empty && !is_leftover {
            return Ok(());
        }
        let highest = self.highest_frame(chunk, top)?;
        let layout = self.layout;
        let has_left = |header: Header| layout.frame.stacktop.is_some() && !header.executing;
        let has_ended = is_empty && outcome.is_ok() && highest == chunk.first_frame;
        if highest == 0 || (has_ended && has_left(self.header(chunk, highest)?)) {
            return outcome.map(drop);
        }
        self.out.truncate(start);
        self.chain(chunk, highest).map(drop)
    }

    /// Whether the current frame leads into the chunk, and there only to frames that are allocated and do not overlap.
    fn fits_chunk(&mut self, top: StackTop, chunk: Chunk) -> Result<bool> {
        let mut guard = LoopGuard::new("chain of frames");
        let (mut address, mut ceiling) = (top.frame, top.chunk_top);
        while address != 0 && ceiling > chunk.first_frame.max(chunk.start + CHUNK_HEADER) {
            guard.visit(address)?;
            let header = self.header(chunk, address)?;
            if chunk.holds(address) {
                if address.saturating_add(self.resolve(&header)?.bytes) > ceiling {
                    return Ok(false);
                }
                ceiling = address;
            }
            address = header.previous;
        }
        Ok(ceiling != top.chunk_top)
    }

    /// Follows the links as they are. Returns whether they end as a whole stack does.
    fn chain(&mut self, chunk: Chunk, leaf: u64) -> Result<bool> {
        let mut at_root = true;
        let mut guard = LoopGuard::new("chain of frames");
        let (mut address, mut base) = (leaf, Base::of(chunk));
        self.begin_route();
        while address != 0 {
            if let Some(outside) = self.recall.find(address) {
                return self.join_recalled(outside + 1).map(|()| true);
            }
            guard.visit(address)?;
            let copy = self.header_copy(chunk, address)?;
            let header = self.checked_header(address, copy)?;
            let frame = (header.owner < OWNED_BY_C).then(|| self.resolve(&header)).transpose()?;
            let location = frame.filter(|frame| frame.visible).map(|frame| frame.location);
            self.push(Step { address, copy, code: frame.map(|frame| frame.code), location })?;
            address = base.next(self.calls, address, header.previous, header.owner >= OWNED_BY_C);
            at_root = header.owner >= OWNED_BY_C
                || (header.is_entry && (header.owner == OWNED_BY_THREAD || header.executing));
        }
        let whole = at_root || base.was_passed();
        if whole {
            self.end_route(base);
        }
        Ok(whole)
    }

    #[inline]
    pub(super) fn sight_chunked(&mut self, address: u64, copy: View) -> Result<Sighting> {
        let (at, header) = (&self.layout.frame, self.checked_header(address, copy)?);
        let entry =
            Sighting { address, previous: header.previous, live: true, len: at.len, copy, ..Sighting::default() };
        if header.owner >= OWNED_BY_C {
            return Ok(entry);
        }
        let frame = self.resolve(&header)?;
        let (instruction, fields) = (self.instruction(&header, &frame)?, self.memory.get(copy));
        let (handle, live) = match header.owner {
            OWNED_BY_THREAD => {
                let has_returned = instruction == Instruction::Return && !header.executing;
                (Handle::Function(fields.word(at.function) & !TAG_BITS), !has_returned)
            }
            // Yielding unlinks it. On 3.11 it has no link either when C code runs it with no Python frame beneath.
            OWNED_BY_GENERATOR => (Handle::Generator(address), header.previous != 0 || header.executing),
            _ => (Handle::Function(0), false),
        };
        let len = frame.bytes.clamp(at.len, MAX_FRAME_BYTES);
        Ok(Sighting {
            live,
            location: frame.visible.then_some(frame.location),
            function: frame.function,
            code: header.code,
            code_id: Some(frame.code),
            unit: frame.unit,
            instruction,
            awaits_callee: at.stacktop.is_some() && !header.executing,
            is_inlined: header.owner == OWNED_BY_THREAD && !header.is_entry,
            stack_top: at
                .stacktop
                .map_or(header.stack_pointer.wrapping_sub(address), |offset| {
                    at.len.wrapping_add_signed(8 * i64::from(fields.int(offset)))
                })
                .wrapping_sub(at.len + 8 * frame.locals),
            handle,
            arguments: [0, 1]
                .map(|index| if index < frame.parameters { fields.word(at.len + 8 * index) & !TAG_BITS } else { 0 }),
            operands: copy.within(at.len + 8 * frame.locals, len),
            len,
            ..entry
        })
    }

    #[inline]
    fn header(&mut self, chunk: Chunk, address: u64) -> Result<Header> {
        let copy = self.header_copy(chunk, address)?;
        self.checked_header(address, copy)
    }

    #[inline]
    fn header_copy(&mut self, chunk: Chunk, address: u64) -> Result<View> {
        let len = self.layout.frame.len;
        chunk.rest_from(address, len).map_or_else(|| self.memory.view(address, len), |rest| Ok(rest.within(0, len)))
    }

    #[inline]
    fn checked_header(&self, address: u64, copy: View) -> Result<Header> {
        let header = self.decode(address, self.memory.get(copy));
        if header.owner > OWNED_BY_C + 1 || (self.layout.minor == 11 && header.owner >= OWNED_BY_C) {
            return Err(torn_frame(address));
        }
        Ok(header)
    }

    #[inline]
    fn decode(&self, address: u64, frame: Fields) -> Header {
        let at = &self.layout.frame;
        Header {
            address,
            previous: frame.word(at.previous),
            code: frame.word(at.code) & !TAG_BITS,
            instruction: frame.word(at.instruction),
            owner: frame.byte(at.owner),
            is_entry: at.is_entry.is_some_and(|offset| frame.byte(offset) != 0),
            executing: at.stacktop.is_some_and(|offset| frame.int(offset) == -1),
            stack_pointer: at.stack_pointer.map_or(0, |offset| frame.word(offset)),
            bytecode_copy: at.tlbc_index.map_or(0, |offset| frame.int(offset)),
        }
    }

    #[inline]
    fn resolve(&mut self, header: &Header) -> Result<Resolved> {
        let code = self.codes.get(self.memory, self.layout, self.functions, header.code)?;
        let start = code.bytecode(self.memory, self.layout, header.bytecode_copy)?;
        let unit = header.instruction.wrapping_sub(start) as i64 >> 1;
        if unit < -1 || unit > code.units as i64 {
            return Err(torn_frame(header.address));
        }
        Ok(Resolved {
            code: code.id,
            location: Location::new(code.function, code.line(unit)),
            unit,
            visible: header.owner == OWNED_BY_GENERATOR || unit >= code.first_traceable,
            function: code.first_line(),
            parameters: code.parameters,
            locals: code.locals,
            bytes: code.frame_bytes,
        })
    }

    /// The leaf by the thread state, where that is something that climbing the chunk cannot find: a generator, or
    /// what lies above a frame being torn down.
    fn leaf_beyond(&mut self, chunk: Chunk, current: u64) -> Result<Option<u64>> {
        let mut guard = LoopGuard::new("chain of frames");
        let mut address = current;
        while address != 0 && !(chunk.holds(address) && address <= chunk.highest) {
            guard.visit(address)?;
            let header = self.header(chunk, address)?;
            let is_popped = if self.layout.frame.stacktop.is_some() { !header.executing } else { header.code == 0 };
            // A frame that has been popped since still links to the generator that called it.
            if header.owner < OWNED_BY_C && !(chunk.holds(address) && is_popped) {
                // Frames of other sizes may have been laid over it.
                self.resolve(&header)?;
                return Ok((!self.leads_to(chunk, address)?).then_some(address));
            }
            address = header.previous;
        }
        Ok(None)
    }

    /// Whether the chunk shows calls that the frame at `wanted` has made since.
    fn leads_to(&mut self, chunk: Chunk, wanted: u64) -> Result<bool> {
        let mut guard = LoopGuard::new("chain of frames");
        let mut address = chunk.highest;
        while address != 0 && address != wanted && address != chunk.first_frame && !chunk.holds(wanted) {
            guard.visit(address)?;
            address = self.header(chunk, address)?.previous;
        }
        Ok(address == wanted)
    }

    /// Climbs the chunk from its base for as long as the frames are live. With none, gives 0.
    fn highest_frame(&mut self, chunk: Chunk, top: StackTop) -> Result<u64> {
        let known = self.recall.inner_caller(|address| chunk.holds(address) && address < top.chunk_top);
        let mut address = known.unwrap_or(chunk.first_frame.max(chunk.start + CHUNK_HEADER));
        let leaf_is_outside = !chunk.holds(top.frame);
        let (mut highest, mut below) = (0, None::<Header>);
        while let Some(view) = chunk.rest_from(address, self.layout.frame.len) {
            let header = self.decode(address, self.memory.get(view));
            let caller = below.filter(|below| header.previous == below.address && !header.is_entry);
            let was_allocated = address < top.chunk_top;
            let plausible = if self.layout.frame.stacktop.is_none() {
                // From 3.14, popping a frame clears its code.
                header.code != 0 && (was_allocated || caller.is_some() || self.codes.knows(header.code))
            } else if let Some(caller) = caller {
                !caller.executing && (header.executing || was_allocated || !leaf_is_outside)
            } else {
                was_allocated || (header.executing && self.codes.knows(header.code))
            };
            if header.owner != OWNED_BY_THREAD || !plausible {
                break;
            }
            let Some(frame) = unless_torn(self.resolve(&header))? else { break };
            if self.has_returned(&header, &frame)? {
                break;
            }
            // A frame that is releasing its locals has already left the chain.
            let emptied = frame.locals > 0 && header.stack_pointer == address + self.layout.frame.len;
            if frame.visible && !emptied {
                highest = address;
            }
            below = Some(header);
            address += frame.bytes.max(self.layout.frame.len);
        }
        Ok(highest)
    }

    /// Up to 3.13 a popped frame stays as it was, pointing at its `return`.
    fn has_returned(&mut self, header: &Header, frame: &Resolved) -> Result<bool> {
        let may_have = self.layout.frame.stacktop.is_some() && !header.executing;
        Ok(may_have && self.instruction(header, frame)? == Instruction::Return)
    }

    #[inline]
    fn instruction(&mut self, header: &Header, frame: &Resolved) -> Result<Instruction> {
        if !frame.visible {
            return Ok(Instruction::Other);
        }
        let code = self.codes.get(self.memory, self.layout, self.functions, header.code)?;
        let mut before = |units| code.instruction(self.memory, self.layout, frame.unit - units);
        let instruction = before(0)?;
        if self.layout.minor > 12 || header.executing || instruction == Instruction::Return {
            return Ok(instruction);
        }
        // Up to 3.12, a frame that has called Python code points at the last unit of that instruction's cache.
        Ok(match self.layout.minor {
            11 if before(4)? == Instruction::Call => Instruction::Call,
            12 if before(3)? == Instruction::Call || instruction == Instruction::Call => Instruction::Call,
            12 if before(1)? == Instruction::Resume => Instruction::Resume,
            _ => Instruction::Other,
        })
    }
}
