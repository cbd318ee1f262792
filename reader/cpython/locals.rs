//! The arguments and local variables of each frame.

use super::activations::{Activation, activations};
use super::compiled::is_compiled;
use super::objects::Objects;
use super::values::Values;
use crate::error::unless_torn;
use crate::memory::TAG_BITS;
use crate::{Error, Local, Result, Thread};

/// How many objects one dump may describe.
pub(crate) const MAX_OBJECTS: u64 = 100_000;
const MAX_LOCALS_A_FRAME: usize = 256;
const MAX_NAME: u64 = 256;
/// `CO_VARARGS` and `CO_VARKEYWORDS`.
const STARRED_ARGUMENTS: i32 = 0x04 | 0x08;
/// `CO_FAST_CELL` and `CO_FAST_FREE`, in `co_localspluskinds`.
const HELD_IN_CELL: u8 = 0x40 | 0x80;

/// One of the slots at the start of a frame.
struct Variable {
    name: String,
    is_in_cell: bool,
}

/// Fills in the locals of each frame, and takes what that costs from `allowance`. Returns whether all were read.
pub(crate) fn read_locals(mut objects: Objects, thread: &mut Thread, allowance: &mut u64) -> Result<bool> {
    let Some(activations) = activations(&mut objects, thread)? else { return Ok(false) };
    let mut values = Values { objects, allowance: *allowance };
    let mut is_whole = true;
    for (activation, frame) in activations.iter().zip(&mut thread.frames) {
        let locals = if values.allowance > 0 { unless_torn(frame_locals(&mut values, activation))? } else { None };
        is_whole &= locals.is_some();
        frame.locals = locals.flatten();
    }
    *allowance = values.allowance;
    Ok(is_whole)
}

/// `None` for compiled code, which keeps its variables in C.
fn frame_locals(values: &mut Values, activation: &Activation) -> Result<Option<Vec<Local>>> {
    if is_compiled(&mut values.objects, activation.code)? {
        return Ok(None);
    }
    let layout = values.objects.layout;
    let variables = variables(values, activation.code)?;
    let arguments = &variables[..argument_count(&mut values.objects, activation.code)?.min(variables.len())];
    let slots = if layout.minor >= 11 { layout.frame.len } else { layout.frame.first_local };
    let mut locals = Vec::new();
    for (index, variable) in (0..).zip(&variables) {
        let mut object = values.objects.memory.peek_word(activation.frame, slots + 8 * index)? & !TAG_BITS;
        if object != 0 && variable.is_in_cell {
            object = values.cell_contents(object)?;
        }
        if object != 0 {
            locals.push(Local {
                name: variable.name.clone(),
                // Up to 3.10, an argument that is a cell has moved to a second slot of the same name.
                argument: arguments.iter().any(|argument| argument.name == variable.name),
                value: values.describe(object)?,
            });
        }
    }
    locals.sort_by_key(|local| !local.argument);
    Ok(Some(locals))
}

/// The arguments come first among the variables.
fn argument_count(objects: &mut Objects, code: u64) -> Result<usize> {
    let positional = objects.layout.code.parameters;
    let flags = match objects.layout.minor {
        ..=10 => positional + 20,
        11 => positional - 8,
        _ => positional.wrapping_sub(4),
    };
    let header = objects.memory.peek_fields(code, objects.layout.code.len)?;
    let keyword_only = header.int(positional + 8) as u32 as usize;
    let starred = (header.int(flags) & STARRED_ARGUMENTS).count_ones() as usize;
    Ok(header.int(positional) as u32 as usize + keyword_only + starred)
}

/// In the order of their slots. The fields that name them lie just before `co_filename`.
fn variables(values: &mut Values, code: u64) -> Result<Vec<Variable>> {
    let layout = values.objects.layout;
    let field = |values: &mut Values, words_before: u64| {
        values.objects.memory.peek_word(code, layout.code.filename.wrapping_sub(8 * words_before))
    };
    let mut variables = Vec::new();
    if layout.minor >= 11 {
        let (names, kinds) = (field(values, 2)?, field(values, 1)?);
        let kinds = values.objects.bytes_start(kinds, MAX_LOCALS_A_FRAME as u64)?.to_vec();
        for (name, kind) in strings(&mut values.objects, names)?.into_iter().zip(kinds) {
            variables.push(Variable { name, is_in_cell: kind & HELD_IN_CELL != 0 });
        }
    } else {
        // `co_varnames`, `co_cellvars` and `co_freevars`.
        for (words_before, is_in_cell) in [(4, false), (2, true), (3, true)] {
            let names = field(values, words_before)?;
            variables
                .extend(strings(&mut values.objects, names)?.into_iter().map(|name| Variable { name, is_in_cell }));
        }
    }
    variables.truncate(MAX_LOCALS_A_FRAME);
    values.allowance = values.allowance.saturating_sub(1 + variables.len() as u64 / 8);
    Ok(variables)
}

fn strings(objects: &mut Objects, tuple: u64) -> Result<Vec<String>> {
    let items = objects.tuple_items(tuple)?;
    let len = objects.memory.peek_word(tuple, objects.layout.object.header)?;
    if len > u64::from(u32::MAX) {
        return Err(Error::Inconsistent { what: "tuple", address: tuple });
    }
    let string = |index| {
        let item = objects.memory.peek_word(items, 8 * index)?;
        Ok(objects.string_start(item, MAX_NAME)?.value)
    };
    (0..len).take(MAX_LOCALS_A_FRAME).map(string).collect()
}
