//! Frames of functions that Nuitka has compiled to C.
//!
//! Their code objects hold only a stub of bytecode, so the instruction tells nothing of the line. The compiled code
//! stores a line in the frame object before each call that it makes.

use super::activations::activations;
use super::objects::Objects;
use crate::error::unless_torn;
use crate::{Result, Thread};

/// From 3.11 the stub raises an error with this message. Before that, it is empty.
const STUB_MESSAGE: &str = "Compiled function bytecode used";
/// The stub's size in code units, with room to spare.
const MAX_STUB_UNITS: u64 = 24;
const MAX_STUB_CONSTANTS: u64 = 2;

pub(super) fn is_compiled(objects: &mut Objects, code: u64) -> Result<bool> {
    let (layout, header) = (objects.layout, objects.layout.object.header);
    if let Some(offset) = layout.code.code {
        let bytecode = objects.memory.peek_word(code, offset)?;
        return Ok(objects.memory.peek_word(bytecode, header)? == 0);
    }
    if objects.memory.peek_word(code, header)? > MAX_STUB_UNITS {
        return Ok(false);
    }
    // `co_consts` follows the code object's length.
    let constants = objects.memory.peek_word(code, header + 8)?;
    let count = objects.memory.peek_word(constants, header)?;
    if !(1..=MAX_STUB_CONSTANTS).contains(&count) {
        return Ok(false);
    }
    let items = objects.tuple_items(constants)?;
    let last = objects.memory.peek_word(items, 8 * (count - 1))?;
    let text = objects.string_start(last, STUB_MESSAGE.len() as u64 + 1);
    Ok(unless_torn(text)?.is_some_and(|text| text.value == STUB_MESSAGE))
}

/// Gives compiled frames their stored lines. Returns whether the thread has such a frame.
pub(crate) fn restore_compiled_lines(mut objects: Objects, thread: &mut Thread) -> Result<bool> {
    // The walk gives a compiled frame no line, and hardly any other frame lacks one.
    if objects.layout.minor < 11 || thread.frames.iter().all(|frame| frame.line.is_some()) {
        return Ok(false);
    }
    let activations = activations(&mut objects, thread)?.unwrap_or_default();
    let mut has_compiled = false;
    for (activation, frame) in activations.iter().zip(&mut thread.frames) {
        if frame.line.is_none() && unless_torn(is_compiled(&mut objects, activation.code))? == Some(true) {
            frame.line = unless_torn(stored_line(&mut objects, activation.frame))?.flatten();
            has_compiled = true;
        }
    }
    Ok(has_compiled)
}

/// `frame->frame_obj->f_lineno`
fn stored_line(objects: &mut Objects, frame: u64) -> Result<Option<i32>> {
    let (at, header) = (&objects.layout.frame, objects.layout.object.header);
    let field_after = if objects.layout.minor == 11 { at.previous } else { at.instruction };
    let object = objects.memory.peek_word(frame, field_after.wrapping_sub(8))?;
    // `f_back`, `f_frame`, `f_trace` and `f_lineno`.
    let fields = objects.memory.peek_fields(object.wrapping_add(header), 28)?;
    Ok(Some(fields.int(24)).filter(|&line| line > 0 && fields.word(8) == frame))
}
