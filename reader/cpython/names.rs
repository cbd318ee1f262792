//! Thread names, which only the `threading` module's own objects know.

use super::objects::Objects;
use crate::Result;
use rustc_hash::FxHashMap;

/// Names by thread identifier: `sys.modules["threading"]._active[ident]._name`.
pub(super) fn thread_names(objects: &mut Objects, interpreter: u64) -> Result<FxHashMap<u64, String>> {
    let mut names = FxHashMap::default();
    let modules = objects.memory.peek_word(interpreter, objects.layout.interpreter.modules)?;
    if modules == 0 {
        return Ok(names);
    }
    let modules = objects.dict(modules)?;
    // It comes late in a small program, and early in a large one.
    let from_both_ends =
        modules.iter().rev().zip(&modules).flat_map(|(late, early)| [*late, *early]).take(modules.len());
    let Some(threading) = objects.lookup(from_both_ends, "threading")? else { return Ok(names) };
    let globals = objects.attributes(threading)?;
    let Some(active) = objects.lookup(globals.into_iter().rev(), "_active")? else { return Ok(names) };
    for (ident, thread) in objects.dict(active)? {
        let attributes = objects.attributes(thread)?;
        if let Some(name) = objects.lookup(attributes, "_name")? {
            names.insert(objects.integer(ident)?, objects.string(name)?.value);
        }
    }
    Ok(names)
}
