//! macOS tells an ordinary process of changes to files, but not of reads.

use super::event::{FileEvent, IoCalls};
use std::io;
use std::path::{Path, PathBuf};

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

pub struct OpenWatch;

impl OpenWatch {
    pub fn new() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn add(&self, _: &Path) {}

    pub fn take_opens(&self) -> Vec<(PathBuf, u32)> {
        Vec::new()
    }
}

pub fn io_calls(_: u32) -> Option<IoCalls> {
    None
}
