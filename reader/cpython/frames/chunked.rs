//! Frames from 3.11, which lie side by side in a chunk that the thread owns.
//!
//! A running thread makes many calls between our read of its thread state and our read of its chunk, so the state's
//! "current frame" is out of date. For such a thread the top of the stack is found in the one copy of the chunk.

use super::{Frames, LoopGuard, StackTop, torn_frame};
use crate::Result;
use crate::cpython::code::Location;
use crate::error::unless_torn;
use crate::target::memory::{Fields, View};

const OWNED_BY_THREAD: u8 = 0;
const OWNED_BY_GENERATOR: u8 = 1;
/// From this owner up, a frame only marks where C code entered the interpreter.
const OWNED_BY_C: u8 = 3;
/// A chunk opens with `previous`, `size` and `top`.
const CHUNK_HEADER: u64 = 24;
const SMALLEST_CHUNK: u64 = 16 << 10;
/// How far past the stale top to copy, for frames that were pushed since.
const HEADROOM: u64 = 1024;
/// The low bits of a reference in a frame are tags.
const TAG_BITS: u64 = 3;

#[derive(Clone, Copy, Default)]
struct Chunk {
    start: u64,
    copy: View,
}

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
    location: Location,
    unit: i64,
    /// Python hides a frame until it reaches its first traceable instruction.
    visible: bool,
    has_locals: bool,
    bytes: u64,
}

impl Frames<'_> {
    pub(super) fn walk_chunked(&mut self, top: StackTop) -> Result<()> {
        let used = top.chunk_top.wrapping_sub(top.chunk);
        // A chunk is larger than the smallest size only to hold one huge frame.
        if top.chunk == 0 || used > SMALLEST_CHUNK {
            return self.chain(Chunk::default(), top.frame, top.running);
        }
        if !top.running {
            // One range in place of a range for each frame, which a snapshot has no use for.
            let copy =
                if self.memory.target().reads_ahead() { self.memory.view(top.chunk, used)? } else { View::default() };
            return self.chain(Chunk { start: top.chunk, copy }, top.frame, false);
        }
        let len = (used + HEADROOM).next_multiple_of(512).min(SMALLEST_CHUNK);
        let chunk = Chunk { start: top.chunk, copy: self.memory.view(top.chunk, len)? };
        let Some(highest) = self.highest_frame(chunk, top)? else { return self.chain(chunk, top.frame, true) };
        // The chunk does not show the generators that run on top of it, nor what lies above a frame being torn down.
        if top.frame != highest && unless_torn(self.reaches(chunk, top.frame, highest))? == Some(true) {
            let before = self.out.len();
            if unless_torn(self.chain(chunk, top.frame, true))?.is_some() {
                return Ok(());
            }
            self.out.truncate(before);
        }
        self.chain(chunk, highest, true)
    }

    fn chain(&mut self, chunk: Chunk, leaf: u64, running: bool) -> Result<()> {
        let mut guard = LoopGuard::new("chain of frames");
        let mut address = leaf;
        while address != 0 {
            guard.visit(address)?;
            let header = self.header(chunk, address)?;
            if header.owner < OWNED_BY_C {
                let frame = self.resolve(&header)?;
                if frame.visible {
                    self.push(frame.location)?;
                }
            }
            // A generator that has yielded since no longer knows its caller, and the stack would end too early.
            if header.previous == 0 && running && !self.may_be_root(&header, chunk) {
                return Err(torn_frame(address));
            }
            address = header.previous;
        }
        Ok(())
    }

    fn may_be_root(&self, header: &Header, chunk: Chunk) -> bool {
        match (self.layout.minor, header.owner) {
            (11, OWNED_BY_GENERATOR) => header.executing || chunk.start == 0,
            (11, _) => header.is_entry,
            (_, owner) => owner >= OWNED_BY_C,
        }
    }

    #[inline]
    fn header(&mut self, chunk: Chunk, address: u64) -> Result<Header> {
        let len = self.layout.frame.len;
        let view = match chunk.copy.part(address.wrapping_sub(chunk.start), len) {
            Some(view) => view,
            None => self.memory.view(address, len)?,
        };
        let header = self.decode(address, self.memory.get(view));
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
            location: Location::new(code.function, code.line(unit)),
            unit,
            visible: header.owner == OWNED_BY_GENERATOR || unit >= code.first_traceable,
            has_locals: code.locals > 0,
            bytes: code.frame_bytes,
        })
    }

    /// Whether the chain from `leaf` enters the chunk at `highest`, or above it through a frame that is surely live.
    fn reaches(&mut self, chunk: Chunk, leaf: u64, highest: u64) -> Result<bool> {
        let mut guard = LoopGuard::new("chain of frames");
        let mut address = leaf;
        while address != 0 && address != highest {
            guard.visit(address)?;
            let header = self.header(chunk, address)?;
            if header.owner == OWNED_BY_THREAD {
                return Ok(address > highest && (header.executing || self.layout.frame.stacktop.is_none()));
            }
            address = header.previous;
        }
        Ok(address == highest)
    }

    /// Climbs the chunk from its base for as long as the frames are live.
    fn highest_frame(&mut self, chunk: Chunk, top: StackTop) -> Result<Option<u64>> {
        // A thread's first chunk leaves one slot unused.
        let is_first = self.memory.get(chunk.copy).word(0) == 0;
        let mut address = chunk.start + CHUNK_HEADER + if is_first { 8 } else { 0 };
        let leaf_is_outside = top.frame.wrapping_sub(chunk.start) >= SMALLEST_CHUNK;
        let (mut highest, mut below) = (None, None::<Header>);
        while let Some(view) = chunk.copy.part(address - chunk.start, self.layout.frame.len) {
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
            let emptied = frame.has_locals && header.stack_pointer == address + self.layout.frame.len;
            if frame.visible && !emptied {
                highest = Some(address);
            }
            below = Some(header);
            address += frame.bytes.max(self.layout.frame.len);
        }
        Ok(highest)
    }

    /// Up to 3.13 a popped frame stays as it was, pointing at its `return`.
    fn has_returned(&mut self, header: &Header, frame: &Resolved) -> Result<bool> {
        let returns: &[u8] = match self.layout.minor {
            11 => &[83],
            12 => &[83, 121],
            13 => &[36, 103],
            _ => return Ok(false),
        };
        if header.executing || !frame.visible {
            return Ok(false);
        }
        let code = self.codes.get(self.memory, self.layout, self.functions, header.code)?;
        Ok(returns.contains(&code.opcode(self.memory, self.layout, frame.unit)?))
    }
}
