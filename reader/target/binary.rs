//! An executable or library and the libpython that it needs, laid out as a loader would, but not relocated or run.

use crate::image::plan::{Plan, Segment};
use crate::memory::{OsThread, PAGE, Region, Target, open_regular, read_in_parts, region_at, tidy};
use crate::{Error, Result};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Each image that can be moved is put at a multiple of this.
const STRIDE: u64 = 1 << 40;
/// A launcher, the stable ABI's `libpython3.so`, and the real library.
const MAX_IMAGES: usize = 3;
/// Enough to hold a runtime that is not in the file. More would only be searched in vain.
const MAX_ZEROS: u64 = 1 << 20;

pub(super) struct Binary {
    /// With the offset of the image in it. A region's `file_id` is its file's index plus one.
    files: Vec<(File, u64)>,
    regions: Vec<Region>,
}

impl Binary {
    pub fn open(path: &Path) -> Result<Self> {
        let (mut files, mut regions, mut next) = (Vec::new(), Vec::new(), Some(path.to_owned()));
        while let Some(path) = next.filter(|_| files.len() < MAX_IMAGES) {
            // The loader also looks for libraries beside the real file, not beside a link to it.
            let path = path.canonicalize().map_err(|error| Error::file(&path, error))?;
            let file = open_regular(&path).map_err(|error| Error::file(&path, error))?;
            let size = file.metadata().map_err(|error| Error::file(&path, error))?.len();
            let fits = |plan: &Plan| {
                let room = size.saturating_sub(plan.start);
                plan.segments.iter().all(|part| part.file_len == 0 || part.offset.saturating_add(part.file_len) <= room)
            };
            let plan = crate::image::plan(&file, &path).filter(fits);
            let plan = plan.ok_or_else(|| Error::file(&path, "the binary is damaged or cut short"))?;
            files.push((file, plan.start));
            let file_id = files.len() as u64;
            let mapping = Region { file_id, path: path.to_string_lossy().into_owned(), ..Region::default() };
            let bias = if plan.movable { file_id * STRIDE } else { 0 };
            regions.extend(plan.segments.iter().flat_map(|segment| map(segment, bias, &mapping)));
            next = match plan.libpython {
                Some(places) => Some(places.iter().find(|place| place.is_file()).cloned().ok_or_else(|| {
                    let name = places.first().and_then(|place| place.file_name()).unwrap_or_default().display();
                    Error::file(&path, format!("it needs {name}, which was not found; name that library instead"))
                })?),
                None => None,
            };
        }
        Ok(Self { files, regions: tidy(regions) })
    }

    fn read_part(&self, address: u64, buffer: &mut [u8]) -> Option<usize> {
        let region = region_at(&self.regions, address)?;
        let len = (region.end - address).min(buffer.len() as u64) as usize;
        let Some((file, start)) = self.files.get((region.file_id as usize).wrapping_sub(1)) else {
            buffer[..len].fill(0);
            return Some(len);
        };
        let offset = start.checked_add(region.offset)?.checked_add(address - region.start)?;
        file.read_at(&mut buffer[..len], offset).ok()
    }
}

/// The part of a segment that its file fills, and the zeros after it.
fn map(segment: &Segment, bias: u64, file: &Region) -> [Region; 2] {
    let (address, [readable, writable, executable]) = (segment.address.saturating_add(bias), segment.protection);
    let rights = Region { readable, writable, executable, ..Region::default() };
    let boundary = address.saturating_add(segment.file_len);
    let (start, offset) = (address / PAGE * PAGE, segment.offset / PAGE * PAGE);
    let zeros = Region {
        start: boundary,
        end: address.saturating_add(segment.len).min(boundary.saturating_add(MAX_ZEROS)),
        ..rights.clone()
    };
    [Region { start, end: boundary, offset, file_id: file.file_id, path: file.path.clone(), ..rights }, zeros]
}

impl Target for Binary {
    fn pid(&self) -> u32 {
        0
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        read_in_parts(address, buffer, |address, buffer| self.read_part(address, buffer))
    }

    fn regions(&self) -> Result<Vec<Region>> {
        Ok(self.regions.clone())
    }

    fn threads(&self) -> Result<Vec<OsThread>> {
        Ok(Vec::new())
    }
}
