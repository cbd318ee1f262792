//! Executables and libraries, as they lie in a target's memory or in a file. No path is ever opened here.

pub(crate) mod elf;
mod loaded;
mod mach_o;
pub(crate) mod plan;

pub(crate) use loaded::{HEADER_LEN, Image, entries};
pub(crate) use plan::is_python_framework;

use crate::Result;
use crate::error::unless_torn;
use crate::memory::{Region, Target, read_array};
use plan::Plan;
use rustc_hash::FxHashSet;
use std::fs::File;
use std::path::Path;

/// Whether a file that starts with these bytes is a 64-bit executable or library.
pub(crate) fn is_binary(start: &[u8]) -> bool {
    elf::header(start).is_some() || mach_o::header(start).is_some() || mach_o::is_universal(start)
}

/// How a file asks to be loaded. `None` if it is neither kind of file, or is damaged.
pub(crate) fn plan(file: &File, path: &Path) -> Option<Plan> {
    let origin = path.parent()?;
    elf::plan(file, origin).or_else(|| mach_o::plan(file, origin))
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
    let start = read_array::<HEADER_LEN>(target, first.start)?;
    match (elf::header(&start), mach_o::header(&start)) {
        (Some(header), _) => elf::loaded_at(target, regions, first, &header),
        (_, Some(header)) => mach_o::loaded_at(target, regions, first, &header),
        _ => Ok(None),
    }
}
