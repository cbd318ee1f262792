//! An address space put together from real binaries, in which a runtime can be made to look started.

use super::install::landmarks;
use crate::binaries::runtime_in;
use latchrig_reader::target::{self, OsThread, Region, Target};
use latchrig_reader::{Error, Result};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// That of Apple's processors.
pub const PAGE: u64 = 16 << 10;
/// The identifier of the one thread of a started runtime.
pub const THREAD: u64 = 0x7_0000;
const HEAP: u64 = 0x60_0000_0000;

/// A binary, and an address in it.
type Source = (Arc<dyn Target>, u64);

#[derive(Default)]
pub struct Space {
    /// A region without a source holds zeros.
    parts: Vec<(Region, Option<Source>)>,
    files: Vec<PathBuf>,
    writes: Vec<(u64, Vec<u8>)>,
}

impl Space {
    /// Puts an image above the others, and returns the address of its header.
    pub fn load(&mut self, path: &Path) -> u64 {
        let binary = Arc::<dyn Target>::from(target::open(path).unwrap());
        self.files.push(path.into());
        let (start, regions) = ((self.files.len() as u64) << 32, binary.regions().unwrap());
        let file_id = 1 + self.files.iter().position(|file| file == path).unwrap() as u64;
        for region in &regions {
            let [from, to] = [region.start, region.end].map(|address| address - regions[0].start + start);
            let placed = Region { start: from, end: to, file_id: region.file_id.min(1) * file_id, ..region.clone() };
            self.parts.push((placed, Some((binary.clone(), region.start))));
        }
        start
    }

    /// Maps one page of the code of the image at `image` again, at `start`.
    pub fn remap_page(&mut self, image: u64, offset: u64, start: u64) {
        let (code, source) = self.parts.iter().find(|(region, _)| region.start == image).unwrap().clone();
        let page = Region { start, end: start + PAGE, offset, ..code };
        self.parts.push((page, source.map(|(binary, address)| (binary, address + offset))));
    }

    /// In Mach-O that is `__LINKEDIT`, with every symbol.
    pub fn unmap_last_segment(&mut self) {
        let last = self.parts.iter().rposition(|(region, _)| region.file_id != 0).unwrap();
        assert!(!self.parts.remove(last).0.writable);
    }

    /// Writes what starting leaves behind: the flags, the version's text, an interpreter and a thread without frames.
    pub fn start_runtime(&mut self, image: u64, path: &Path, version: &str) {
        let (offsets, marks) = (runtime_in(path).offsets, landmarks(path));
        let offset = |name: &str| offsets.iter().find(|(known, _)| known == name).map(|&(_, offset)| offset);
        let (runtime, thread) = (image + marks.runtime, HEAP);
        // From 3.13 the reader knows that the main interpreter is the last member of the runtime.
        let sizes = offset("runtime_state.size").zip(offset("interpreter_state.size"));
        let interpreter = sizes.map_or(HEAP + 4096, |(whole, member)| runtime + whole - member);
        let fields: [(u64, &str, &[u64]); 6] = [
            (runtime - 4, "runtime_state.core_initialized", &[1 << 32 | 1, 1]),
            (runtime, "runtime_state.interpreters_head", &[interpreter, interpreter]),
            (interpreter, "interpreter_state.runtime", &[runtime]),
            (interpreter, "interpreter_state.threads_head", &[thread]),
            (thread, "thread_state.interp", &[interpreter]),
            (thread, "thread_state.thread_id", &[THREAD]),
        ];
        for (base, name, words) in fields {
            let bytes = words.iter().flat_map(|word| word.to_le_bytes()).collect();
            self.writes.extend(offset(name).map(|offset| (base + offset, bytes)));
        }
        self.writes.push((image + marks.bss, format!("{version} (main, May  1 2026) [Clang 19.1.7 ]\0").into()));
        let heap = Region { start: HEAP, end: HEAP + PAGE, readable: true, writable: true, ..Region::default() };
        self.parts.push((heap, None));
    }
}

impl Target for Space {
    fn pid(&self) -> u32 {
        1
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        let len = buffer.len() as u64;
        match self.parts.iter().find(|(region, _)| (region.start..region.end).contains(&address)) {
            Some((region, Some((binary, start)))) => binary.read(start + address - region.start, buffer)?,
            Some((_, None)) => buffer.fill(0),
            None => return Err(Error::Unreadable { address, len }),
        }
        for (at, &byte) in self.writes.iter().flat_map(|(start, bytes)| (*start..).zip(bytes)) {
            if let Some(slot) = buffer.get_mut(at.wrapping_sub(address) as usize) {
                *slot = byte;
            }
        }
        Ok(())
    }

    fn regions(&self) -> Result<Vec<Region>> {
        let mut regions: Vec<_> = self.parts.iter().map(|(region, _)| region.clone()).collect();
        regions.sort_by_key(|region| region.start);
        Ok(regions)
    }

    fn threads(&self) -> Result<Vec<OsThread>> {
        Ok(Vec::new())
    }
}
