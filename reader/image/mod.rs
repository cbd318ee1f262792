//! Executables and libraries as they lie in a target's memory. No path is ever opened here.

pub(crate) mod elf;

use crate::Result;
use crate::target::{Region, Span, Target};
use rustc_hash::FxHashSet;

/// An image that a loader has set up, as opposed to a file that is merely mapped.
pub(crate) struct Image<'a> {
    /// The mapping of its header.
    pub first: &'a Region,
    pub end: u64,
    /// Its writable segments, with their zero-filled tails.
    pub data: Vec<Span>,
    /// The zero-filled tails alone.
    pub zeroed: Vec<Span>,
    symbols: Option<elf::Symbols>,
}

impl Image<'_> {
    pub fn contains(&self, address: u64) -> bool {
        (self.first.start..self.end).contains(&address)
    }

    /// The address of a symbol that this image defines and exports.
    pub fn export(&self, target: &dyn Target, name: &str) -> Result<Option<u64>> {
        let Some(symbols) = &self.symbols else { return Ok(None) };
        let address = crate::error::unless_torn(symbols.find(target, name))?.flatten();
        Ok(address.filter(|&address| self.contains(address)))
    }
}

/// Every loaded image, in address order.
pub(crate) fn loaded<'a>(target: &dyn Target, regions: &'a [Region]) -> Result<Vec<Image<'a>>> {
    // Only files that are mapped as both code and data are touched, so devices and data files are left alone.
    let files = |wanted: fn(&Region) -> bool| -> FxHashSet<u64> {
        let private = regions.iter().filter(|region| region.file_id != 0 && !region.shared);
        private.filter(|region| wanted(region)).map(|region| region.file_id).collect()
    };
    let (data, code) = (files(|region| region.writable), files(|region| region.executable));
    let mut images = Vec::new();
    for region in regions.iter().filter(|region| region.offset == 0 && region.readable) {
        if data.contains(&region.file_id) && code.contains(&region.file_id) {
            images.extend(crate::error::unless_torn(elf::loaded_at(target, regions, region))?.flatten());
        }
    }
    Ok(images)
}
