//! Where bytes come from: a live process, a core file, a snapshot, or an interpreter's binary.

mod binary;
mod core_file;
#[cfg(any(target_os = "macos", test))]
mod dyld;
mod family;
pub(crate) mod instant;
pub(crate) mod job_control;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
pub(crate) mod memory;
mod registers;
pub(crate) mod scheduling;
mod snapshot;

use crate::{Error, Result};
use serde::{Deserialize, Serialize};
use std::io::Read;
use std::path::{Path, PathBuf};

#[cfg(target_os = "linux")]
pub use linux::Process;
#[cfg(target_os = "macos")]
pub use macos::Process;
pub(crate) use registers::Architecture;
pub use registers::Registers;
pub use snapshot::{Recorder, Snapshot};

pub(crate) const PAGE: u64 = 4096;

/// One mapping of an address space.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "these are the columns of /proc/PID/maps")]
pub struct Region {
    pub start: u64,
    pub end: u64,
    pub readable: bool,
    pub writable: bool,
    pub executable: bool,
    pub shared: bool,
    pub offset: u64,
    /// Equal for mappings of one file, and 0 for anonymous memory.
    pub file_id: u64,
    pub path: String,
}

impl Region {
    /// The last part of the path, without the kernel's ` (deleted)`.
    pub fn file_name(&self) -> &str {
        let path = self.path.strip_suffix(" (deleted)").unwrap_or(&self.path);
        path.rsplit('/').next().unwrap_or(path)
    }

    /// Such as `r-xp`.
    pub fn permissions(&self) -> String {
        let flag = |set, letter| if set { letter } else { '-' };
        let sharing = if self.shared { 's' } else { 'p' };
        [flag(self.readable, 'r'), flag(self.writable, 'w'), flag(self.executable, 'x'), sharing].iter().collect()
    }

    pub(crate) fn len(&self) -> u64 {
        self.end.saturating_sub(self.start)
    }
}

/// The region that holds `address`, among regions in address order.
pub(crate) fn region_at(regions: &[Region], address: u64) -> Option<&Region> {
    regions.get(regions.partition_point(|region| region.end <= address)).filter(|region| region.start <= address)
}

/// Puts regions that came from a file in address order, without those that are empty or overlap an earlier one.
fn tidy(mut regions: Vec<Region>) -> Vec<Region> {
    regions.retain(|region| region.start < region.end);
    regions.sort_by_key(|region| region.start);
    regions.dedup_by(|next, kept| next.start < kept.end);
    regions
}

/// A range of the target's memory. It has the layout of `struct iovec`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Span {
    pub address: u64,
    pub len: u64,
}

impl Span {
    pub(crate) fn end(self) -> u64 {
        self.address.saturating_add(self.len)
    }
}

/// A thread of the operating system.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OsThread {
    /// Its id for the reader.
    pub tid: u32,
    /// Its id in the target's own PID namespace.
    pub inner_tid: u32,
}

/// An address space to read. Nothing that it returns is trusted.
pub trait Target: std::any::Any + Send + Sync {
    /// The process that this is, or was taken from.
    fn pid(&self) -> u32;

    /// Fills `buffer`, or fails with [`Error::Unreadable`].
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()>;

    /// Every mapping, in address order.
    fn regions(&self) -> Result<Vec<Region>>;

    /// The mappings of loaded images alone, where those can be had for less than [`Target::regions`] costs.
    fn image_regions(&self) -> Option<Vec<Region>> {
        None
    }

    /// Every thread.
    fn threads(&self) -> Result<Vec<OsThread>>;

    /// A thread's registers. A live process gives all of them only during [`Target::paused`], or to its tracer.
    fn registers(&self, _tid: u32) -> Option<Registers> {
        None
    }

    /// A thread's name in the operating system.
    fn thread_name(&self, _tid: u32) -> Option<String> {
        None
    }

    /// The threads that are on a core or wait for one, if that is known.
    fn runnable_threads(&self) -> Vec<u32> {
        Vec::new()
    }

    /// Where to look for the file that the target knows by this path. What is found there may be another file.
    fn locate(&self, path: &Path) -> Vec<PathBuf> {
        vec![path.to_owned()]
    }

    /// Reads `spans` back to back into `buffer`, as nearly at one instant as it can.
    /// Returns how many were read before the first that is unreadable.
    fn read_spans(&self, spans: &[Span], buffer: &mut [u8]) -> Result<usize> {
        read_each(self, spans, buffer)
    }

    /// Reads in order to search: what is unreadable becomes zeros, and a [`Recorder`] keeps none of it.
    fn skim(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        if crate::error::unless_torn(self.read(address, buffer))?.is_some() {
            return Ok(());
        }
        for (index, page) in buffer.chunks_mut(PAGE as usize).enumerate() {
            if crate::error::unless_torn(self.read(address.wrapping_add(index as u64 * PAGE), page))?.is_none() {
                page.fill(0);
            }
        }
        Ok(())
    }

    /// Whether a read costs so much more than its bytes that reading a whole page ahead pays.
    fn reads_ahead(&self) -> bool {
        false
    }

    /// Whether its memory cannot change at present.
    fn is_still(&self) -> bool {
        true
    }

    /// Fails if the address space is no longer the one that was opened. After [`Error::Replaced`] it is the new one.
    fn check_identity(&self) -> Result<()> {
        Ok(())
    }

    /// Calls `work` while no thread of the target runs.
    fn paused(&self, work: &mut (dyn FnMut() + Send)) -> Result<()> {
        work();
        Ok(())
    }

    /// The running process that this reads. The kernel's scheduler can then show which of its threads stand still.
    #[doc(hidden)]
    fn as_process(&self) -> Option<&Process> {
        None
    }
}

fn read_each(target: &(impl Target + ?Sized), spans: &[Span], mut buffer: &mut [u8]) -> Result<usize> {
    for (index, span) in spans.iter().enumerate() {
        let Some((part, rest)) = buffer.split_at_mut_checked(span.len as usize) else { return Ok(index) };
        if crate::error::unless_torn(target.read(span.address, part))?.is_none() {
            return Ok(index);
        }
        buffer = rest;
    }
    Ok(spans.len())
}

/// Fills `buffer` through `part`, which reads as much as one mapping holds and returns how much that was.
fn read_in_parts(address: u64, buffer: &mut [u8], part: impl Fn(u64, &mut [u8]) -> Option<usize>) -> Result<()> {
    let (mut done, len) = (0, buffer.len() as u64);
    while done < buffer.len() {
        let read = address.checked_add(done as u64).and_then(|at| part(at, &mut buffer[done..]));
        done += read.filter(|&read| read > 0).ok_or(Error::Unreadable { address, len })?;
    }
    Ok(())
}

/// Opens a snapshot, a Linux core file, or an ELF or Mach-O binary laid out as if it were loaded. The launcher of a
/// shared build brings its libpython with it.
pub fn open(path: &Path) -> Result<Box<dyn Target>> {
    let mut start = Vec::new();
    let file = open_regular(path).map_err(|error| Error::file(path, error))?;
    (&file).take(crate::image::HEADER_LEN as u64).read_to_end(&mut start).map_err(|error| Error::file(path, error))?;
    if start.starts_with(snapshot::MAGIC) {
        return Ok(Box::new(Snapshot::open(path)?));
    }
    match crate::image::elf::header(&start) {
        Some(header) if header.e_type == goblin::elf::header::ET_CORE => {
            Ok(Box::new(core_file::Core::open(path, file)?))
        }
        _ if crate::image::is_binary(&start) => Ok(Box::new(binary::Binary::open(path)?)),
        _ => Err(Error::file(path, "it is not a snapshot, an uncompressed 64-bit Linux core file or a 64-bit binary")),
    }
}

/// A core names files at will, and opening a FIFO or a device could block or have effects.
pub(crate) fn open_regular(path: &Path) -> std::io::Result<std::fs::File> {
    if !std::fs::metadata(path)?.is_file() {
        return Err(std::io::Error::other("it is not a regular file"));
    }
    std::fs::File::open(path)
}
