//! What a search has seen, kept on disk after each trial so that the same command goes on from there.

use super::history::History;
use crate::error::{Context, Error, Result};
use crate::files::write_atomically;
use crate::interpreter::Source;
use crate::model::Signature;
use crate::scenario::Scenario;
use crate::stats::Rate;
use crate::text::file_name;
use crate::values::Format;
use crate::{cache, yaml};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

const JOURNAL: &str = "journal.json";

/// The trials of one subject on one target.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Record {
    pub failed: Rate,
    /// Each way in which it failed, first seen first.
    pub failures: Vec<Signature>,
    /// The launches that gave neither a yes nor a no. They are not among `failed`.
    #[serde(default)]
    pub unknown: u64,
    /// The ways in which those failed.
    #[serde(default)]
    pub other_failures: Vec<Signature>,
    /// Of the first failure.
    pub bundle: Option<PathBuf>,
    /// Why it cannot be tried. A later run tries again, since the cause may have passed.
    #[serde(skip_deserializing)]
    pub stepped_over: Option<String>,
}

#[derive(Default, Deserialize, Serialize)]
struct Stored {
    version: Format,
    records: BTreeMap<String, Record>,
}

pub struct Journal {
    pub folder: PathBuf,
    stored: Stored,
    _lock: File,
}

/// All that a trial's result depends on, so that counts are never carried over to another question.
fn identity(scenario: &Scenario, history: &History, options: &str) -> Result<String> {
    let mut parts = vec![yaml::to_string(scenario)?, yaml::to_string(&history.subject.manifest)?, options.to_owned()];
    let script = scenario.script().into_iter();
    let mut files: Vec<_> =
        script.flat_map(|script| script.files().into_iter().map(|file| script.folder().join(file))).collect();
    files.extend(scenario.command().and_then(|command| Some(command.script.as_ref()?.path.clone())));
    if let Some(folder) = history.subject.file.as_deref().and_then(Path::parent) {
        let words = history.subject.manifest.command.iter();
        files.extend(words.map(|word| folder.join(word.trim_start_matches("{here}/"))).filter(|path| path.is_file()));
    }
    for build in &history.builds {
        parts.push(build.key());
        if let Source::Path(path) = &build.python.source {
            files.push(if path.is_dir() { path.join("bin/python3") } else { path.clone() });
        }
    }
    let stamp =
        |path: &PathBuf| format!("{:?}", path.metadata().ok().map(|found| (found.len(), found.modified().ok())));
    Ok(cache::digest(parts.into_iter().chain(files.iter().map(stamp))))
}

impl Journal {
    pub fn open(out: &Path, scenario: &Scenario, history: &History, options: &str) -> Result<Self> {
        let identity = identity(scenario, history, options)?;
        let folder = out.join(format!("bisect_{}_{}", file_name(&scenario.name.0), &identity[..8]));
        let lock = std::fs::create_dir_all(&folder).and_then(|()| File::open(&folder)).on("write in", out);
        let lock = lock.map_err(|error| Error::input(error).help("choose another folder with `--out`".to_owned()))?;
        if matches!(lock.try_lock(), Err(std::fs::TryLockError::WouldBlock)) {
            let help = "wait for it, or choose another folder with `--out`".to_owned();
            return Err(Error::unable(format!("the same search is running in {}", folder.display())).help(help));
        }
        let path = folder.join(JOURNAL);
        let stored = match std::fs::read(&path) {
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(|error| {
                Error::input(format!("{}: {error}", path.display())).help("remove it to start again".to_owned())
            })?,
            Err(_) => Stored::default(),
        };
        let is_sound = |record: &Record| {
            record.failed.count <= record.failed.of && record.failed.of.max(record.unknown) <= 1 << 24
        };
        if !stored.records.values().all(is_sound) {
            let help = "remove it to start again".to_owned();
            return Err(Error::input(format!("{} holds impossible counts", path.display())).help(help));
        }
        Ok(Self { folder, stored, _lock: lock })
    }

    pub fn record(&self, pair: &str) -> Record {
        self.stored.records.get(pair).cloned().unwrap_or_default()
    }

    pub fn launches(&self) -> u64 {
        self.stored.records.values().map(|record| record.failed.of).sum()
    }

    pub fn store(&mut self, pair: &str, record: Record) -> Result<()> {
        self.stored.records.insert(pair.into(), record);
        write_atomically(&self.folder.join(JOURNAL), &serde_json::to_vec(&self.stored).doing("write JSON")?)
    }

    /// The search is over, so the same command will start a new one.
    pub fn close(&self) -> Result<()> {
        std::fs::remove_file(self.folder.join(JOURNAL)).on("remove the journal in", &self.folder)
    }
}
