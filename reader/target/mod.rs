//! Where bytes come from: a live process, a core file, a snapshot, or an interpreter's binary.

mod binary;
mod core_file;
#[cfg(any(target_os = "macos", test))]
mod dyld;
pub(crate) mod instant;
pub(crate) mod job_control;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
pub(crate) mod scheduling;
mod snapshot;

use crate::image::{self, elf};
use crate::memory::open_regular;
use crate::{Error, Result};
use object::LittleEndian as LE;
use std::io::Read;
use std::path::Path;

pub use crate::memory::{OsThread, Region, Registers, Span, Target};
#[cfg(target_os = "linux")]
pub use linux::Process;
#[cfg(target_os = "macos")]
pub use macos::Process;
pub use snapshot::{Recorder, Snapshot};

/// Opens a snapshot, a Linux core file, or an ELF or Mach-O binary laid out as if it were loaded. The launcher of a
/// shared build brings its libpython with it.
pub fn open(path: &Path) -> Result<Box<dyn Target>> {
    let mut start = Vec::new();
    let file = open_regular(path).map_err(|error| Error::file(path, error))?;
    (&file).take(image::HEADER_LEN as u64).read_to_end(&mut start).map_err(|error| Error::file(path, error))?;
    if start.starts_with(snapshot::MAGIC) {
        return Ok(Box::new(Snapshot::open(path)?));
    }
    match elf::header(&start) {
        Some(header) if header.e_type.get(LE) == object::elf::ET_CORE => {
            Ok(Box::new(core_file::Core::open(path, file)?))
        }
        _ if image::is_binary(&start) => Ok(Box::new(binary::Binary::open(path)?)),
        _ => Err(Error::file(path, "it is not a snapshot, an uncompressed 64-bit Linux core file or a 64-bit binary")),
    }
}
