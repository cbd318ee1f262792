//! macOS tells an ordinary process of changes to files, but not of reads.

use super::FileEvent;
use std::io;
use std::path::Path;

pub struct FileWatch;

impl FileWatch {
    pub fn new() -> io::Result<Self> {
        Err(io::Error::other("macOS does not report reads"))
    }

    pub fn add(&mut self, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn take_events(&mut self) -> Vec<FileEvent> {
        Vec::new()
    }
}
