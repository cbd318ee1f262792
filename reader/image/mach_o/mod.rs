//! 64-bit little-endian Mach-O, read piece by piece like ELF.

mod commands;
mod file;
mod loaded;
mod trie;

pub(super) use commands::header;
pub(super) use file::{is_universal, plan};
pub(super) use loaded::loaded_at;
