//! The folder that holds all that we install or build. Several runs may share it.
//!
//! An entry is made in a folder of its own, since a conda environment cannot be moved, and counts as present only
//! once a link of the entry's name points there.

use latchrig_base::error::{Context, Error, Result};
use latchrig_inspect::os::interrupt;
use sha2::{Digest, Sha256};
use std::fs::{File, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

pub fn root() -> Result<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let shared = variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let root = variable("LATCHRIG_CACHE").or_else(|| Some(shared?.join("latchrig")));
    std::path::absolute(root.ok_or_else(|| no_room(Error::unable("there is no home folder")))?).doing("find the cache")
}

fn no_room(error: Error) -> Error {
    error.help("set LATCHRIG_CACHE to a folder that you can write to".to_owned())
}

/// Sixteen hex digits that stand for `parts`.
pub fn digest<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update(part.as_ref().len().to_le_bytes());
        hash.update(part);
    }
    hash.finalize().iter().take(8).map(|byte| format!("{byte:02x}")).collect()
}

/// The finished entries of one section.
pub fn entries(section: &str) -> Vec<PathBuf> {
    let listing = root().ok().and_then(|root| root.join(section).read_dir().ok()).into_iter().flatten().flatten();
    listing.filter(|entry| entry.path().is_symlink()).filter_map(|entry| entry.path().canonicalize().ok()).collect()
}

pub struct Entry {
    section: PathBuf,
    name: String,
}

impl Entry {
    pub fn new(section: &str, name: &str) -> Result<Self> {
        Ok(Self { section: root()?.join(section), name: latchrig_base::text::file_name(name) })
    }

    pub fn find(&self) -> Option<PathBuf> {
        self.section.join(&self.name).canonicalize().ok()
    }

    /// The entry's folder. If there is none yet, `fill` is given an empty one.
    pub fn ensure(&self, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        self.ensure_sound(|_| true, fill)
    }

    /// The same, but a folder that is not sound is replaced.
    pub fn ensure_sound(
        &self,
        is_sound: impl Fn(&Path) -> bool,
        fill: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        if let Some(folder) = self.find().filter(|folder| is_sound(folder)) {
            return Ok(folder);
        }
        std::fs::create_dir_all(&self.section).on("create", &self.section).map_err(no_room)?;
        let _lock = lock(&self.section.join(format!(".{}.lock", self.name)))?;
        let old = self.find();
        match &old {
            Some(folder) if is_sound(folder) => return Ok(folder.clone()),
            Some(folder) => log::debug!("{} may not hold what its name says, so it is made anew", folder.display()),
            None => {}
        }
        // What a power cut left behind, or what the user took apart. Another run may still be using the old folder.
        let link = self.section.join(&self.name);
        let prefix = format!("{}--", self.name);
        let _ = std::fs::remove_file(&link);
        for stale in self.section.read_dir().on("read", &self.section)?.flatten() {
            let is_ours = stale.file_name().to_string_lossy().strip_prefix(&prefix).is_some_and(|rest| rest.len() == 6);
            if is_ours && !old.as_ref().is_some_and(|old| old.ends_with(stale.file_name())) {
                let _ = std::fs::remove_dir_all(stale.path());
            }
        }
        let mut builder = tempfile::Builder::new();
        builder.prefix(&prefix).rand_bytes(6).permissions(std::fs::Permissions::from_mode(0o777));
        let folder = builder.tempdir_in(&self.section).on("write in", &self.section).map_err(no_room)?;
        let path = folder.path().canonicalize().on("find", folder.path())?;
        fill(&path)?;
        std::os::unix::fs::symlink(path.file_name().unwrap_or_default(), &link).on("create", &link)?;
        let _ = folder.keep();
        Ok(path)
    }
}

/// Held until it is dropped, or the process dies.
pub fn lock(path: &Path) -> Result<File> {
    let file = File::create(path).on("create", path).map_err(no_room)?;
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => interrupt::sleep_until(Instant::now() + interrupt::POLL)?,
            result => return result.map(|()| file).on("lock", path),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

    fn entry(section: &tempfile::TempDir) -> Entry {
        Entry { section: section.path().into(), name: "thing".into() }
    }

    #[test]
    fn a_failed_fill_leaves_nothing() {
        let section = tempfile::tempdir().unwrap();
        let failed = entry(&section).ensure(|folder| {
            std::fs::write(folder.join("half"), "").unwrap();
            Err(Error::interrupted())
        });
        assert!(failed.is_err() && entry(&section).find().is_none());
        let left: Vec<_> = section.path().read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
        assert_eq!(left, [".thing.lock"]);
    }

    #[test]
    fn of_many_who_ask_at_once_one_fills() {
        let section = tempfile::tempdir().unwrap();
        let fills = AtomicU32::new(0);
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    let fill = |folder: &Path| std::fs::write(folder.join("n"), fills.fetch_add(1, SeqCst).to_string());
                    let folder = entry(&section).ensure(|folder| fill(folder).doing("fill")).unwrap();
                    assert_eq!(std::fs::read_to_string(folder.join("n")).unwrap(), "0");
                });
            }
        });
    }
}
