//! How a file asks to be loaded, in terms that fit both ELF and Mach-O.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

pub(crate) struct Plan {
    /// Whether it may be loaded at any address.
    pub movable: bool,
    /// Where the image starts in its file. Only a universal file makes it other than 0.
    pub start: u64,
    pub segments: Vec<Segment>,
    /// If it needs a libpython: each path where the loader would look, in order.
    pub libpython: Option<Vec<PathBuf>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Segment {
    pub address: u64,
    pub len: u64,
    /// From the start of the image.
    pub offset: u64,
    /// What lies beyond this is filled with zeros.
    pub file_len: u64,
    /// Readable, writable, executable.
    pub protection: [bool; 3],
}

impl Plan {
    pub(super) fn is_libpython(path: &str) -> bool {
        let name = path.rsplit('/').next().unwrap_or(path);
        name.starts_with("libpython") || is_python_framework(name)
    }
}

impl Segment {
    pub(super) fn offset_of(&self, address: u64) -> Option<u64> {
        address.checked_sub(self.address).filter(|&within| within < self.file_len)?.checked_add(self.offset)
    }
}

/// `len` comes from the file itself, so nothing is allocated unless the file is that long.
pub(super) fn read_at(file: &File, offset: u64, len: u64) -> Option<Vec<u8>> {
    (offset.checked_add(len)? <= file.metadata().ok()?.len()).then_some(())?;
    let mut bytes = vec![0; len as usize];
    file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
}

/// In a macOS framework, the library has no `lib` and no suffix.
pub(crate) fn is_python_framework(file_name: &str) -> bool {
    matches!(file_name, "Python" | "Python3" | "PythonT")
}
