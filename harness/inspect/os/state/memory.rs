//! A copy of the private memory of a process that stands still.

use super::buffer::Buffer;
use super::native::PageMap;
use latchrig_reader::target::{Process, Region, Target};
use nix::unistd::{SysconfVar, sysconf};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::os::unix::fs::FileExt;

/// A process with more private memory than this in use is not copied.
const MAX_BYTES: u64 = 256 << 20;
/// Nor is one with more address space than this to look through.
const MAX_ADDRESS_SPACE: u64 = 64 << 30;
const MAX_CHANGES: usize = 20_000;

/// Only the pages that were written to are copied. The others still hold zeros, or the bytes of their file.
pub struct Memory {
    regions: Vec<Region>,
    page_size: u64,
    /// In ascending order.
    pages: Vec<u64>,
    /// The contents of those pages, one after another.
    bytes: Buffer,
}

/// The bytes from the first to the last that differ in one page.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct MemoryChange {
    pub address: u64,
    pub length: u64,
    /// The path of its mapping, such as `[heap]`. Empty for anonymous memory.
    pub mapping: String,
}

impl Memory {
    /// `tid` is any live thread of the process. `None` if it is too large, or we may not read it.
    pub fn copy(pid: u32, tid: u32) -> Option<Self> {
        let process = Process::open(pid).ok()?;
        let page_map = PageMap::open(tid)?;
        let page_size = sysconf(SysconfVar::PAGE_SIZE).ok()?? as u64;
        let mut regions = process.regions().ok()?;
        // The kernel itself writes to `[vvar]`.
        regions.retain(|region| region.readable && !region.shared && !region.path.starts_with("[v"));
        if regions.iter().map(|region| region.end - region.start).sum::<u64>() > MAX_ADDRESS_SPACE {
            return None;
        }
        let mut pages = Vec::new();
        for region in &regions {
            pages.extend(page_map.written_pages(region, page_size)?);
            if pages.len() as u64 * page_size > MAX_BYTES {
                return None;
            }
        }
        let mut bytes = Buffer::new(pages.len() * page_size as usize)?;
        let mut unfilled = &mut bytes[..];
        for run in pages.chunk_by(|one, next| one + page_size == *next) {
            let (buffer, rest) = unfilled.split_at_mut(run.len() * page_size as usize);
            process.read(run[0], buffer).ok()?;
            unfilled = rest;
        }
        Some(Self { regions, page_size, pages, bytes })
    }

    pub fn changes_until(&self, later: &Self) -> Vec<MemoryChange> {
        if self.pages == later.pages && *self.bytes == *later.bytes {
            return Vec::new();
        }
        let change = |&page: &u64| {
            let before = self.contents(page)?;
            let after = later.contents(page)?;
            if before == after {
                return None;
            }
            let differs = |&index: &usize| before[index] != after[index];
            let first = (0..before.len()).find(differs)?;
            let last = (0..before.len()).rfind(differs)?;
            let region = later.region(page).or(self.region(page))?;
            Some(MemoryChange {
                address: page + first as u64,
                length: (last - first + 1) as u64,
                mapping: region.path.clone(),
            })
        };
        let pages: BTreeSet<_> = self.pages.iter().chain(&later.pages).copied().collect();
        pages.iter().filter_map(change).take(MAX_CHANGES).collect()
    }

    fn region(&self, address: u64) -> Option<&Region> {
        let index = self.regions.partition_point(|region| region.end <= address);
        self.regions.get(index).filter(|region| region.start <= address)
    }

    /// `None` for an unwritten page of a file that we cannot read.
    fn contents(&self, page: u64) -> Option<Vec<u8>> {
        let size = self.page_size as usize;
        if let Ok(index) = self.pages.binary_search(&page) {
            return Some(self.bytes[index * size..][..size].to_vec());
        }
        let mut contents = vec![0; size];
        if let Some(region) = self.region(page).filter(|region| region.file_id != 0) {
            let is_plain_file = std::fs::metadata(&region.path).is_ok_and(|metadata| metadata.is_file());
            let file = std::fs::File::open(is_plain_file.then_some(&region.path)?).ok()?;
            file.read_at(&mut contents, region.offset + (page - region.start)).ok()?;
        }
        Some(contents)
    }
}
