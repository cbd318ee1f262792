//! Folders that are removed however the harness ends, SIGKILL included.

use latchrig_base::error::{Context, Result};
use latchrig_inspect::os::{Child, Launcher};
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

/// What the names of the harness's temporary folders begin with.
pub const PREFIX: &str = "latchrig-";
const RANDOM_CHARACTERS: usize = 6;

/// While it lives, the harness's death removes a folder. Dropping it leaves the folder alone.
pub struct FolderGuard {
    _keeper: Child,
}

impl FolderGuard {
    /// A process's keeper stays until it is dismissed, and removes the process's folder if the harness dies first.
    pub fn new(folder: &Path) -> Result<Self> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", ":"]);
        Ok(Self { _keeper: Launcher { folder: Some(folder), ..Launcher::default() }.spawn(command)? })
    }
}

/// A temporary folder, for its owner alone. The fields drop in this order, so it is never unguarded.
pub struct Scratch {
    folder: TempDir,
    _guard: FolderGuard,
}

impl Scratch {
    /// Its path has no links, as Python will report it.
    pub fn new() -> Result<Self> {
        let parent = std::env::temp_dir();
        Self::inside(&parent.canonicalize().on("find", &parent)?, PREFIX)
    }

    pub fn inside(parent: &Path, prefix: &str) -> Result<Self> {
        // The guard comes first, or our death between the two would leave the folder behind.
        let random = std::iter::repeat_with(fastrand::alphanumeric).take(RANDOM_CHARACTERS);
        let name: String = prefix.chars().chain(random).collect();
        let guard = FolderGuard::new(&parent.join(&name))?;
        let mut builder = tempfile::Builder::new();
        builder.prefix(&name).rand_bytes(0).permissions(Permissions::from_mode(0o700));
        let folder = builder.tempdir_in(parent).on("write in", parent)?;
        Ok(Self { folder, _guard: guard })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// A folder inside it, for something that has a shorter life.
    pub fn subfolder(&self) -> Result<TempDir> {
        tempfile::Builder::new().prefix("copy-").tempdir_in(self.path()).on("write in", self.path())
    }
}
