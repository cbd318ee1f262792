//! Executables and libraries, as they lie in a target's memory or in a file. No path is ever opened here.

pub(crate) mod elf;
mod mach_o;
pub(crate) mod plan;

use crate::Result;
use crate::error::unless_torn;
use crate::target::{Region, Span, Target};
use rustc_hash::FxHashSet;

/// Enough of a file's start to tell its format.
pub(crate) const HEADER_LEN: usize = 64;
/// How many segments of each kind are kept. Real images have up to four.
const MAX_SEGMENTS: usize = 8;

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
    exports: Option<Exports>,
}

enum Exports {
    Elf(elf::Symbols),
    MachO(mach_o::Trie),
}

impl Image<'_> {
    pub fn contains(&self, address: u64) -> bool {
        (self.first.start..self.end).contains(&address)
    }

    /// The address of a symbol that this image defines and exports, by its name in C.
    pub fn export(&self, target: &dyn Target, name: &str) -> Result<Option<u64>> {
        let address = match &self.exports {
            Some(Exports::Elf(symbols)) => symbols.find(target, name),
            Some(Exports::MachO(trie)) => trie.find(target, name),
            None => Ok(None),
        };
        Ok(unless_torn(address)?.flatten().filter(|&address| self.contains(address)))
    }
}

/// Whether a file that starts with these bytes is a 64-bit executable or library.
pub(crate) fn is_binary(start: &[u8]) -> bool {
    elf::header(start).is_some() || mach_o::header(start).is_some() || mach_o::is_universal(start)
}

/// In a macOS framework, the library has no `lib` and no suffix.
pub(crate) fn is_python_framework(file_name: &str) -> bool {
    matches!(file_name, "Python" | "Python3" | "PythonT")
}

/// Every loaded image, in address order.
pub(crate) fn loaded<'a>(target: &dyn Target, regions: &'a [Region]) -> Result<Vec<Image<'a>>> {
    // Only files that are mapped as code are touched, so devices and data files are left alone.
    let code = regions.iter().filter(|region| region.file_id != 0 && region.executable && !region.shared);
    let code: FxHashSet<_> = code.map(|region| region.file_id).collect();
    let mut images = Vec::new();
    for region in regions.iter().filter(|region| region.offset == 0 && region.readable) {
        if code.contains(&region.file_id) {
            images.extend(unless_torn(loaded_at(target, regions, region))?.flatten());
        }
    }
    Ok(images)
}

fn loaded_at<'a>(target: &dyn Target, regions: &[Region], first: &'a Region) -> Result<Option<Image<'a>>> {
    let start = read::<HEADER_LEN>(target, first.start)?;
    match (elf::header(&start), mach_o::header(&start)) {
        (Some(header), _) => elf::loaded_at(target, regions, first, &header),
        (_, Some(header)) => mach_o::loaded_at(target, regions, first, &header),
        _ => Ok(None),
    }
}

fn read<const N: usize>(target: &dyn Target, address: u64) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    target.read(address, &mut bytes).map(|()| bytes)
}

fn read_vec(target: &dyn Target, address: u64, len: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; len];
    target.read(address, &mut bytes).map(|()| bytes)
}
