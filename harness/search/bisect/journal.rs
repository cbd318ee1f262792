//! What a search has seen, kept on disk after each trial so that the same command goes on from there.

use super::history::{Build, History};
use super::inputs::Input;
use crate::bundle;
use crate::error::{Context, Error, Result};
use crate::files::write_atomically;
use crate::model::Signature;
use crate::scenario::Scenario;
use crate::stats::Rate;
use crate::text::{count, file_name};
use crate::values::Format;
use crate::{cache, yaml};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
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
    /// What the launches depended on, each with its fingerprint from then.
    #[serde(default)]
    inputs: Vec<(Input, String)>,
}

pub struct Journal {
    pub folder: PathBuf,
    stored: Stored,
    _lock: File,
}

/// Stands for the question that is asked, so that counts are never carried over to another.
fn identity(scenario: &Scenario, history: &History, options: &str) -> Result<String> {
    let parts = [yaml::to_string(scenario)?, yaml::to_string(&history.subject.manifest)?, options.to_owned()];
    Ok(cache::digest(parts.into_iter().chain(history.builds.iter().map(Build::key))))
}

impl Journal {
    pub fn open(out: &Path, scenario: &Scenario, history: &History, options: &str) -> Result<Self> {
        let identity = identity(scenario, history, options)?;
        let folder = out.join(format!("bisect_{}_{}", file_name(&scenario.name.0), &identity[..8]));
        let made = bundle::create_output_folder(out).and_then(|()| bundle::create_output_folder(&folder));
        let lock = made.and_then(|()| File::open(&folder)).on("write in", out);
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

    /// Takes the fingerprints of those that it has none of yet.
    pub fn depend_on(&mut self, inputs: Vec<Input>) {
        let known: BTreeSet<_> = self.stored.inputs.iter().map(|(input, _)| input.clone()).collect();
        for input in &BTreeSet::from_iter(inputs) - &known {
            let fingerprint = input.fingerprint();
            self.stored.inputs.push((input, fingerprint));
        }
    }

    /// Drops all counts if one of the inputs that are `checked` has changed, and then says which.
    pub fn drop_if_stale(&mut self, is_checked: impl Fn(&Input) -> bool) -> Option<String> {
        let mut inputs = self.stored.inputs.iter().filter(|(input, _)| is_checked(input));
        let reason = match inputs.find(|(input, fingerprint)| input.fingerprint() != *fingerprint) {
            Some((changed, _)) => format!("{changed} has changed"),
            None if self.stored.inputs.is_empty() && self.launches() > 0 => "the journal lacks their inputs".into(),
            None => return None,
        };
        let dropped = count(self.launches(), "earlier launch");
        self.stored = Stored::default();
        Some(format!("starting again without {dropped}: {reason}"))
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
