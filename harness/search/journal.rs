//! The file from which a search resumes. One run holds it at a time.

use crate::output::bundle::create_output_folder;
use latchrig_base::error::{Context, Error, Result};
use latchrig_base::files::write_atomically;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

pub struct JournalFile {
    pub path: PathBuf,
    _lock: File,
}

impl JournalFile {
    /// `folder` is inside `out`.
    pub fn claim(out: &Path, folder: &Path, name: &str) -> Result<Self> {
        let help = || "choose another folder with `--out`".to_owned();
        let path = folder.join(format!("{name}.json"));
        let made = create_output_folder(out).and_then(|()| create_output_folder(folder));
        let lock = made.and_then(|()| File::create(folder.join(format!(".{name}.lock"))));
        let lock = lock.on("write in", folder).map_err(|error| Error::input(error).help(help()))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                Err(Error::unable(format!("another run is writing {}", path.display())).help(help()))
            }
            // Some network file systems have no locks.
            Ok(()) | Err(TryLockError::Error(_)) => Ok(Self { path, _lock: lock }),
        }
    }

    /// `None` if there is none yet. `help` says how to go on without a damaged one.
    pub fn read<T: DeserializeOwned>(&self, is_consistent: impl Fn(&T) -> bool, help: &str) -> Result<Option<T>> {
        if !self.path.exists() {
            return Ok(None);
        }
        let problem = match serde_json::from_slice(&std::fs::read(&self.path).on("read", &self.path)?) {
            Ok(journal) if is_consistent(&journal) => return Ok(Some(journal)),
            Ok(_) => "it contradicts itself".into(),
            Err(error) => error.to_string(),
        };
        Err(Error::input(format!("cannot resume from {}: {problem}", self.path.display())).help(help.to_owned()))
    }

    pub fn write(&self, journal: &impl Serialize) -> Result<()> {
        write_atomically(&self.path, &serde_json::to_vec(journal).doing("write JSON")?)
    }
}
