//! All that a search has done and found, as plain data. It is saved as the search goes, so that a later run resumes it.

use super::compose::Judging;
use super::knowledge::{Cause, Probe};
use super::state::TargetState;
use super::vocabulary::Id;
use crate::error::{Context, Error, Result};
use crate::files::write_atomically;
use crate::model::Signature;
use crate::stats::Rate;
use crate::values::Format;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

#[derive(Default, Deserialize, Serialize)]
pub struct Journal {
    pub version: Format,
    pub seed: u64,
    /// The identity of the condition that each `Id` stands for.
    pub conditions: Vec<String>,
    pub probes: Vec<Probe>,
    /// The state of a target that has run no step. `None` until there has been one.
    pub baseline: Option<TargetState>,
    /// How many scenarios were generated, which is the number of the next one.
    pub generated: u64,
    pub launches: u64,
    pub launches_not_judged: u64,
    pub seconds: f64,
    /// The conditions of each pass that covered something new.
    pub passes: Vec<Vec<Id>>,
    pub features: BTreeSet<String>,
    /// The latest passes that had a new feature.
    pub promising: Vec<Vec<Id>>,
    /// Failures that are yet to be confirmed and reduced.
    pub suspects: Vec<Suspect>,
    /// The subject's failures, and those of targets that failed by themselves. One for each cause.
    pub findings: Vec<Finding>,
    pub unconfirmed: Vec<Unconfirmed>,
    /// Why launches were not judged, each with how often.
    pub not_judged: BTreeMap<String, u64>,
}

/// A failure as it was first seen.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Suspect {
    pub ids: Vec<Id>,
    pub judging: Judging,
    pub seed: u64,
    pub signature: Signature,
    pub state: Option<TargetState>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Finding {
    /// With the conditions that the reduction left.
    pub reduced: Suspect,
    /// False if the run ended before the reduction did.
    pub is_minimal: bool,
    pub cause: Cause,
    /// The reduced scenario as YAML, with its sizes lowered.
    pub scenario: String,
    pub steps: Vec<String>,
    pub detail: String,
    /// Of the launches of the reduced scenario.
    pub rate: Rate,
    /// Whether a launch of it takes seconds, as one that hangs does.
    pub is_slow: bool,
    /// How many generated scenarios ran into it.
    pub sightings: u64,
    /// Other conditions that were reduced to this cause.
    pub variants: Vec<Vec<Id>>,
    /// The scenario that explains it.
    pub known: Option<String>,
    /// From the folder of the output, which may be moved.
    pub bundle: Option<PathBuf>,
    pub scenario_file: Option<PathBuf>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Unconfirmed {
    /// The latest sighting.
    pub suspect: Suspect,
    pub sightings: u64,
    /// Of the launches that were to confirm it.
    pub repeats: Rate,
    pub reason: String,
}

/// A journal's place on disk, which one run holds at a time.
pub struct JournalFile {
    pub path: PathBuf,
    _lock: File,
}

impl JournalFile {
    pub fn claim(folder: &Path, name: &str) -> Result<Self> {
        std::fs::create_dir_all(folder).on("create", folder)?;
        let path = folder.join(format!("{name}.json"));
        let lock_path = folder.join(format!(".{name}.lock"));
        let lock = File::create(&lock_path).on("create", &lock_path)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path, _lock: lock }),
            Err(TryLockError::WouldBlock) => {
                let help = "give each run its own `--shard K/N` or `--out`".to_owned();
                Err(Error::unable(format!("another run is writing {}", path.display())).help(help))
            }
            Err(TryLockError::Error(error)) => Err(error).on("lock", &lock_path),
        }
    }

    pub fn read(&self) -> Result<Option<Journal>> {
        if !self.path.exists() {
            return Ok(None);
        }
        let bytes = std::fs::read(&self.path).on("read", &self.path)?;
        let parsed = serde_json::from_slice::<Journal>(&bytes).map_err(|error| error.to_string());
        parsed.and_then(Journal::checked).map(Some).map_err(|problem| {
            let help = "`--fresh` starts the search again".to_owned();
            Error::input(format!("cannot resume from {}: {problem}", self.path.display())).help(help)
        })
    }

    pub fn write(&self, journal: &Journal) -> Result<()> {
        write_atomically(&self.path, &serde_json::to_vec(journal).doing("write JSON")?)
    }
}

impl Journal {
    /// Refuses one that names a condition which it does not have, or the same one twice in a list.
    fn checked(self) -> std::result::Result<Self, String> {
        let of_findings = self
            .findings
            .iter()
            .flat_map(|finding| finding.variants.iter().chain([&finding.reduced.ids, &finding.cause.conditions]));
        let suspects = self.suspects.iter().chain(self.unconfirmed.iter().map(|entry| &entry.suspect));
        let mut lists =
            of_findings.chain(suspects.map(|suspect| &suspect.ids)).chain(&self.passes).chain(&self.promising);
        let is_sound = |ids: &Vec<Id>| {
            ids.iter().all(|&id| id < self.conditions.len()) && BTreeSet::from_iter(ids).len() == ids.len()
        };
        let is_whole = self.probes.len() == self.conditions.len() && lists.all(is_sound);
        drop(lists);
        if is_whole { Ok(self) } else { Err("its lists of conditions do not agree".into()) }
    }
}
