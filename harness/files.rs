//! Writing files so that a kill or a full disk leaves the old contents or the new, never a part.

use crate::error::{Context, Result};
use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// A file whose place is claimed before the work that fills it, so that a bad path costs no work.
pub enum PendingFile {
    Replacing(NamedTempFile, PathBuf),
    /// A pipe or a device, which cannot be replaced.
    Direct(File, PathBuf),
}

impl PendingFile {
    pub fn create(path: &Path) -> Result<Self> {
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return Ok(Self::Direct(File::options().write(true).open(path).on("write", path)?, path.into()));
        }
        let destination = path.canonicalize().unwrap_or_else(|_| path.into());
        let folder = destination.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        folder.metadata().on("write", path)?;
        let mut builder = tempfile::Builder::new();
        let file = builder.prefix(".latchrig-").permissions(Permissions::from_mode(0o666)).tempfile_in(folder);
        Ok(Self::Replacing(file.map_err(|error| error.kind()).on("write", path)?, destination))
    }

    pub fn finish(self, contents: &[u8]) -> Result<()> {
        match self {
            Self::Direct(mut file, path) => file.write_all(contents).on("write", &path),
            Self::Replacing(mut file, path) => {
                file.as_file_mut().write_all(contents).on("write", &path)?;
                file.persist(&path).map(drop).map_err(|failure| failure.error).on("write", &path)
            }
        }
    }
}

pub fn write_atomically(path: &Path, contents: &[u8]) -> Result<()> {
    PendingFile::create(path)?.finish(contents)
}
