//! What a search has seen, kept on disk after each trial so that the same command goes on from there.

use super::history::{Build, History};
use super::inputs::Input;
use crate::search::journal::JournalFile;
use crate::trial::model::Signature;
use crate::trial::scenario::Scenario;
use crate::trial::storage::cache;
use latchrig_base::error::{Context, Result};
use latchrig_base::stats::Rate;
use latchrig_base::text::{count, file_name};
use latchrig_base::values::Format;
use latchrig_base::yaml;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// No search makes this many launches, and the arithmetic on a count takes a step for each.
const MAX_COUNT: u64 = 1 << 24;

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
    file: JournalFile,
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
        let file = JournalFile::claim(out, &folder, "journal")?;
        let is_possible = |record: &Record| {
            record.failed.count <= record.failed.of && record.failed.of.max(record.unknown) <= MAX_COUNT
        };
        let stored =
            file.read(|stored: &Stored| stored.records.values().all(is_possible), "remove it to start again")?;
        Ok(Self { folder, stored: stored.unwrap_or_default(), file })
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
        self.file.write(&self.stored)
    }

    /// The search is over, so the same command will start a new one.
    pub fn close(&self) -> Result<()> {
        std::fs::remove_file(&self.file.path).on("remove", &self.file.path)
    }
}
