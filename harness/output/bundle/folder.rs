//! Putting a bundle on the disk: whole or not at all, for its owner alone, and out of git's sight.

use crate::trial::project;
use latchrig_base::error::{Context, Result};
use std::fs::{DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// The default of `--out`. A folder of this name is ours, whoever made it.
const OWN_OUTPUT_FOLDER: &str = "latchrig-out";
const IGNORE_ALL: &[u8] = b"# Written by latchrig. Read a bundle before you publish it.\n*\n";
const OWNER_ONLY: u32 = 0o700;

pub(super) struct File {
    pub path: PathBuf,
    pub contents: Vec<u8>,
    pub executable: bool,
}

pub(super) fn file(path: impl Into<PathBuf>, contents: impl Into<Vec<u8>>) -> File {
    File { path: path.into(), contents: contents.into(), executable: false }
}

/// The user may name a bundle by any file in it.
pub(super) fn folder_of(path: &Path) -> &Path {
    if path.is_file() { path.parent().unwrap_or(path) } else { path }
}

/// Makes sure that `out` is there. A new one is private and ignores itself in git. One of the user's is left as it is.
pub fn create_output_folder(out: &Path) -> io::Result<()> {
    let out = Path::new(".").join(out);
    let is_new = !out.is_dir();
    if is_new {
        out.parent().map(std::fs::create_dir_all).transpose()?;
        DirBuilder::new().recursive(true).mode(OWNER_ONLY).create(&out)?;
    }
    let is_ignored = std::fs::read(out.with_file_name(".gitignore")).is_ok_and(|rules| rules == IGNORE_ALL);
    if (is_new && !is_ignored) || out.ends_with(OWN_OUTPUT_FOLDER) { ignore_in_git(&out) } else { Ok(()) }
}

/// For a folder that we have just made.
pub fn make_private(folder: &Path) -> io::Result<()> {
    // Some file systems have no modes.
    let _ = std::fs::set_permissions(folder, Permissions::from_mode(OWNER_ONLY));
    ignore_in_git(folder)
}

fn ignore_in_git(folder: &Path) -> io::Result<()> {
    match std::fs::File::create_new(folder.join(".gitignore")) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        created => created?.write_all(IGNORE_ALL),
    }
}

/// Writes `files` to a new folder in `out`, and returns it.
pub(super) fn publish(out: &Path, name: &str, files: &[File]) -> Result<PathBuf> {
    create_output_folder(out).on("create", out)?;
    let draft = tempfile::Builder::new().prefix(".partial-").tempdir_in(out).on("write in", out)?;
    make_private(draft.path()).on("write a bundle in", out)?;
    for File { path, contents, executable } in files {
        let file = project::File { contents: contents.as_slice().into(), executable: *executable };
        file.write(&draft.path().join(path)).on("write a bundle in", out)?;
    }
    // A rename never replaces a folder that has files in it, so no earlier bundle is lost, whoever else is writing.
    let mut number = 1;
    loop {
        let place = out.join(if number == 1 { name.into() } else { format!("{name}-{number}") });
        match std::fs::rename(draft.path(), &place) {
            Err(_) if place.exists() => number += 1,
            result => return result.on("create", &place).map(|()| (draft.keep(), place).1),
        }
    }
}
