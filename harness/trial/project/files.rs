//! A project's files: finding, reading and writing them.

use latchrig_base::error::{Context, Result};
use std::fs::{DirBuilder, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq)]
pub struct File {
    pub contents: Arc<[u8]>,
    pub executable: bool,
}

impl File {
    pub fn read(path: &Path) -> Result<Self> {
        let executable = path.metadata().on("read", path)?.permissions().mode() & 0o100 != 0;
        Ok(Self { contents: std::fs::read(path).on("read", path)?.into(), executable })
    }

    /// For its owner alone.
    pub fn write(&self, path: &Path) -> std::io::Result<()> {
        path.parent().map(|folder| DirBuilder::new().recursive(true).mode(0o700).create(folder)).transpose()?;
        let mode = if self.executable { 0o700 } else { 0o600 };
        OpenOptions::new().write(true).create(true).truncate(true).mode(mode).open(path)?.write_all(&self.contents)
    }
}

/// The file at `path`, or all the files below that folder but Python's caches.
pub(super) fn files_below(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = walkdir::WalkDir::new(path).into_iter().filter_entry(|entry| entry.file_name() != "__pycache__");
    entries.flatten().map(walkdir::DirEntry::into_path).filter(|path| path.is_file())
}

/// As much of a regular file as is searched for names and secrets. Source and settings are far smaller.
pub(super) fn read_start(path: &Path) -> Option<Vec<u8>> {
    const SEARCHED_BYTES: u64 = 1 << 20;
    let file = std::fs::File::open(Some(path).filter(|path| path.is_file())?).ok()?;
    let mut contents = Vec::new();
    file.take(SEARCHED_BYTES).read_to_end(&mut contents).ok().map(|_| contents)
}

pub fn is_python(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "py")
}
