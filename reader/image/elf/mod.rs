//! 64-bit little-endian ELF, read piece by piece: a parser of whole files wants more than memory holds.

mod file;
mod headers;
mod loaded;
mod module;
mod symbols;

pub(crate) use file::{file_segments, plan};
pub(crate) use headers::{ProgramHeader, header, is_32_bit, notes};
pub(super) use loaded::loaded_at;
pub(crate) use module::Module;
