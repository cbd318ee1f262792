//! Validates the stack of a thread that was interrupted while it ran Python code, from 3.11.
//!
//! It may stand between two of the stores that link a frame in or out, so that its current frame leads nowhere. The
//! frames in its chunk then show what the stack is.

use super::chunked::{self, ChainEnd, Chunk, Header};
use super::{FrameDecoder, StackTop};
use crate::Result;
use crate::cpython::layout::OWNED_BY_THREAD;
use crate::cpython::loop_guard::LoopGuard;
use crate::cpython::opcodes;
use crate::error::unless_torn;

/// Checks the `chain` that was decoded from the current frame, and decodes it from the chunk if it cannot be right.
pub(super) fn repair(decoder: &mut FrameDecoder, chunk: Chunk, top: StackTop, chain: Result<ChainEnd>) -> Result<()> {
    let is_empty = decoder.frames.iter().all(|frame| frame.location.is_none());
    // 3.11 and 3.12 publish a `_PyCFrame` before they fill it in, so it may hold what was left on the C stack.
    let has_cframe = decoder.layout.thread.in_cframe.is_some();
    let is_leftover = has_cframe && unless_torn(fits_chunk(decoder, chunk, top))? != Some(true);
    if matches!(chain, Ok(ChainEnd::Root)) && !is_empty && !is_leftover {
        return Ok(());
    }
    let Some(highest) = highest_live_frame(decoder, chunk)? else { return chain.map(drop) };
    let is_outermost = chunk.is_first && highest.address == chunk.lowest_frame();
    let thread_is_ending = is_empty && chain.is_ok() && is_outermost && has_stopped_executing(decoder, &highest);
    if thread_is_ending {
        return Ok(());
    }
    decoder.frames.clear();
    chunked::decode(decoder, chunk, highest.address).map(drop)
}

/// Whether the current frame leads into the chunk, and there only to frames that are allocated and do not overlap.
fn fits_chunk(decoder: &mut FrameDecoder, chunk: Chunk, top: StackTop) -> Result<bool> {
    let mut guard = LoopGuard::new("chain of frames");
    let mut address = top.frame;
    let mut ceiling = top.chunk_top;
    while address != 0 && ceiling > chunk.lowest_frame() {
        guard.visit(address)?;
        let header = Header::read(decoder, chunk, address)?;
        if chunk.holds(address) {
            if address.saturating_add(header.resolve(decoder)?.bytes) > ceiling {
                return Ok(false);
            }
            ceiling = address;
        }
        address = header.previous;
    }
    Ok(ceiling != top.chunk_top)
}

/// Climbs the chunk from its lowest frame for as long as the frames are live.
fn highest_live_frame(decoder: &mut FrameDecoder, chunk: Chunk) -> Result<Option<Header>> {
    let header_len = decoder.layout.frame.len;
    let mut address = chunk.lowest_frame();
    let mut highest = None;
    let mut below: Option<Header> = None;
    while chunk.copy_of(address, header_len).is_some() {
        let Some(header) = unless_torn(Header::read(decoder, chunk, address))? else { break };
        // A frame that still executes has not yet handed over to the callee that it is setting up.
        let caller = below.filter(|below| header.previous == below.address && !header.is_entry);
        if header.owner != OWNED_BY_THREAD || caller.is_some_and(|caller| caller.executing) {
            break;
        }
        let Some(frame) = unless_torn(header.resolve(decoder))? else { break };
        if frame.location.is_some() && has_returned(decoder, &header)? {
            break;
        }
        // A frame that is releasing its locals has already left the chain.
        let is_being_cleared = frame.locals > 0 && header.stack_pointer == address + header_len;
        if frame.location.is_some() && !is_being_cleared {
            highest = Some(header);
        }
        below = Some(header);
        address += frame.bytes.max(header_len);
    }
    Ok(highest)
}

/// Only up to 3.13 does a frame show this.
fn has_stopped_executing(decoder: &FrameDecoder, header: &Header) -> bool {
    decoder.layout.frame.stacktop.is_some() && !header.executing
}

/// Up to 3.13 a popped frame stays as it was, pointing at its `return`.
fn has_returned(decoder: &mut FrameDecoder, header: &Header) -> Result<bool> {
    if !has_stopped_executing(decoder, header) {
        return Ok(false);
    }
    let opcode = decoder.memory.peek_fields(header.instruction, 1)?.byte(0);
    Ok(opcodes::is_return(decoder.layout.minor, opcode))
}
