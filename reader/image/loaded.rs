//! A loaded image, in terms that fit both ELF and Mach-O.

use crate::error::{Result, unless_torn};
use crate::memory::{Region, Span, Target};

/// Enough of a file's start to tell its format.
pub(crate) const HEADER_LEN: usize = 64;
/// How many segments of each kind are kept. Real images have up to four.
pub(super) const MAX_SEGMENTS: usize = 8;

/// An image that a loader has set up, as opposed to a file that is merely mapped.
pub(crate) struct Image<'a> {
    /// The mapping of its header.
    pub first: &'a Region,
    pub end: u64,
    /// Its read-only segments.
    pub constants: Vec<Span>,
    /// Its writable segments, with their zero-filled parts.
    pub data: Vec<Span>,
    /// The zero-filled parts alone.
    pub zeroed: Vec<Span>,
    pub(super) exports: Option<Box<dyn Exports>>,
}

/// An image's own table of the symbols that it exports.
pub(super) trait Exports {
    fn find(&self, target: &dyn Target, name: &str) -> Result<Option<u64>>;
}

impl Image<'_> {
    pub fn contains(&self, address: u64) -> bool {
        (self.first.start..self.end).contains(&address)
    }

    /// The address of a symbol that this image defines and exports, by its name in C.
    pub fn export(&self, target: &dyn Target, name: &str) -> Result<Option<u64>> {
        let Some(exports) = &self.exports else { return Ok(None) };
        Ok(unless_torn(exports.find(target, name))?.flatten().filter(|&address| self.contains(address)))
    }
}

/// The whole entries of a table.
pub(crate) fn entries<T: object::Pod>(table: &[u8]) -> &[T] {
    object::pod::slice_from_bytes(table, table.len() / size_of::<T>()).map_or(&[], |(entries, _)| entries)
}
