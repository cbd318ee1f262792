//! Writing files so that a kill or a full disk leaves the old contents or the new, never a part.

use crate::error::{Context, Result};
use std::fs::{File, Metadata, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// As many as Linux follows.
const MAX_SYMLINKS: usize = 40;

/// A file whose place is claimed before the work that fills it, so that a bad path costs no work.
pub struct PendingFile {
    path: PathBuf,
    method: Method,
    /// Whether only its owner may read it, whatever the mode of the file that it replaces.
    is_private: bool,
}

enum Method {
    /// A draft is renamed over the destination. `existing` is for one that turns out not to allow that.
    Replace { draft: NamedTempFile, destination: PathBuf, existing: Option<File> },
    /// For a file that has other names, or is in a folder that we cannot write to.
    Overwrite(File),
    /// For a pipe, a device, or a descriptor that our caller opened.
    Append(File),
}

impl PendingFile {
    pub fn create(path: &Path) -> Result<Self> {
        Ok(Self { method: Method::choose(path).on("write", path)?, path: path.into(), is_private: false })
    }

    /// For a file that holds a process's memory.
    pub fn create_private(path: &Path) -> Result<Self> {
        Ok(Self { is_private: true, ..Self::create(path)? })
    }

    pub fn finish(self, contents: &[u8]) -> Result<()> {
        self.method.write(contents, self.is_private).on("write", &self.path)
    }
}

/// Whether writing only adds to it: a pipe, a terminal, or a descriptor that our caller opened.
pub fn is_stream(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| {
        let kind = found.file_type();
        let is_opened = own_stream(&found).is_some() || is_descriptor(&follow_symlinks(path));
        is_opened || kind.is_fifo() || kind.is_char_device() || kind.is_socket()
    })
}

impl Method {
    fn choose(path: &Path) -> io::Result<Self> {
        let destination = follow_symlinks(path);
        let Ok(found) = path.metadata() else {
            return Ok(Self::Replace { draft: draft_beside(&destination, None)?, destination, existing: None });
        };
        if let Some(stream) = own_stream(&found) {
            return Ok(Self::Append(stream));
        }
        if is_stream(path) {
            return File::options().append(true).open(path).map(Self::Append);
        }
        let existing = match File::options().write(true).open(path) {
            Ok(file) if found.nlink() > 1 => return Ok(Self::Overwrite(file)),
            Ok(file) => Some(file),
            // A file without write permission can still be replaced, but not one on a read-only mount.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => None,
            Err(error) => return Err(error),
        };
        match draft_beside(&destination, Some(&found)) {
            Ok(draft) => Ok(Self::Replace { draft, destination, existing }),
            Err(error) if error.kind() == ErrorKind::StorageFull => Err(error),
            Err(error) => existing.map(Self::Overwrite).ok_or(error),
        }
    }

    fn write(self, contents: &[u8], is_private: bool) -> io::Result<()> {
        // Some file systems have no modes.
        let restrict = |file: &File| is_private.then(|| file.set_permissions(Permissions::from_mode(0o600)));
        match self {
            Self::Append(mut file) => file.write_all(contents),
            Self::Overwrite(mut file) => {
                restrict(&file);
                file.set_len(0)?;
                file.write_all(contents)
            }
            Self::Replace { mut draft, destination, existing } => {
                restrict(draft.as_file());
                draft.as_file_mut().write_all(contents)?;
                match (draft.persist(destination), existing) {
                    (Ok(_), _) => Ok(()),
                    // A file that is mounted on its own, as into a container, cannot be renamed over.
                    (Err(_), Some(file)) => Self::Overwrite(file).write(contents, is_private),
                    (Err(failure), None) => Err(failure.error),
                }
            }
        }
    }
}

/// Our standard output or error, if that is this very file. To open it again would lose its offset.
fn own_stream(file: &Metadata) -> Option<File> {
    let streams = [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()];
    let is_same = |stream: &File| stream.metadata().is_ok_and(|own| (own.dev(), own.ino()) == (file.dev(), file.ino()));
    streams.into_iter().flatten().map(File::from).find(is_same)
}

/// Whether it names an open descriptor, as `/dev/fd/3` does.
fn is_descriptor(path: &Path) -> bool {
    (path.starts_with("/dev") || path.starts_with("/proc")) && folder_of(path).ends_with("fd")
}

/// What a symbolic link leads to, even if that does not exist yet.
pub(super) fn follow_symlinks(path: &Path) -> PathBuf {
    let next = |path: &PathBuf| Some(folder_of(path).join(path.read_link().ok().filter(|_| !is_descriptor(path))?));
    std::iter::successors(Some(path.to_owned()), next).take(MAX_SYMLINKS).last().unwrap_or_default()
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A temporary file in the destination's folder, with the mode and owner of the file that it will replace.
fn draft_beside(destination: &Path, replaced: Option<&Metadata>) -> io::Result<NamedTempFile> {
    let folder = folder_of(destination);
    folder.metadata()?;
    let mut builder = tempfile::Builder::new();
    builder.prefix(".latchrig-").permissions(Permissions::from_mode(0o666));
    // The error's own text names the temporary file, which means nothing to the user.
    let draft = builder.tempfile_in(folder).map_err(|error| error.kind())?;
    if let Some(replaced) = replaced {
        // Only root may give a file away, and some file systems have no modes.
        let _ = fchown(&draft, Some(replaced.uid()), Some(replaced.gid()));
        let _ = draft.as_file().set_permissions(replaced.permissions());
    }
    Ok(draft)
}

pub fn write_atomically(path: &Path, contents: &[u8]) -> Result<()> {
    PendingFile::create(path)?.finish(contents)
}

/// Waits until no other latchrig is changing this file. The lock lasts as long as the result is kept.
/// It is on the folder, since the file itself is replaced.
pub fn lock_for_update(path: &Path) -> Result<File> {
    let folder = File::open(folder_of(&follow_symlinks(path))).on("lock the folder of", path)?;
    folder.lock().on("lock the folder of", path)?;
    Ok(folder)
}
