//! An executable or library, laid out as the loader would, but not relocated or run.

use super::{OsThread, PAGE, Region, Target, open_regular, region_at};
use crate::image::elf;
use crate::{Error, Result};
use goblin::elf64::program_header::{PF_R, PF_W, PF_X, PT_LOAD};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Where a position-independent image is put.
const BASE: u64 = 0x1000_0000;

pub(super) struct Binary {
    file: File,
    regions: Vec<Region>,
}

impl Binary {
    pub fn open(path: &Path) -> Result<Self> {
        let file = open_regular(path).map_err(|error| Error::file(path, error))?;
        let mut segments = elf::file_segments(&file).ok_or_else(|| Error::file(path, "the ELF file is damaged"))?;
        segments.retain(|segment| segment.p_type == PT_LOAD);
        segments.sort_by_key(|segment| segment.p_vaddr);
        let bias = if segments.first().is_some_and(|first| first.p_vaddr == 0) { BASE } else { 0 };
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let regions = segments.iter().map(|segment| {
            let address = segment.p_vaddr.saturating_add(bias);
            Region {
                start: address / PAGE * PAGE,
                end: address.saturating_add(segment.p_filesz).saturating_add(PAGE - 1) / PAGE * PAGE,
                readable: segment.p_flags & PF_R != 0,
                writable: segment.p_flags & PF_W != 0,
                executable: segment.p_flags & PF_X != 0,
                shared: false,
                offset: segment.p_offset / PAGE * PAGE,
                file_id: 1,
                path: path.to_string_lossy().into_owned(),
            }
        });
        Ok(Self { regions: regions.collect(), file })
    }
}

impl Target for Binary {
    fn pid(&self) -> u32 {
        0
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        let len = buffer.len() as u64;
        let region = region_at(&self.regions, address).filter(|region| len <= region.end - address);
        let offset = region.and_then(|region| region.offset.checked_add(address - region.start));
        offset.and_then(|offset| self.file.read_exact_at(buffer, offset).ok()).ok_or(Error::Unreadable { address, len })
    }

    fn regions(&self) -> Result<Vec<Region>> {
        Ok(self.regions.clone())
    }

    fn threads(&self) -> Result<Vec<OsThread>> {
        Ok(Vec::new())
    }
}
