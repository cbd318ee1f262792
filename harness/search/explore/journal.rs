//! All that a search has done and found, as plain data. It is saved as the search goes, so that a later run resumes it.

use super::compose::Judging;
use super::knowledge::{Probe, Trigger};
use super::state::TargetState;
use super::vocabulary::Id;
use crate::search::question::caused_by_subject;
use crate::trial::model::Signature;
use latchrig_base::stats::Rate;
use latchrig_base::values::Format;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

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
    pub cause: Trigger,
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

impl Finding {
    /// If not, the target fails by itself, and the search only avoids that.
    pub fn is_of_subject(&self) -> bool {
        caused_by_subject(self.reduced.signature.outcome)
    }

    pub fn is_new(&self) -> bool {
        self.is_of_subject() && self.known.is_none()
    }

    pub fn is_steady(&self) -> bool {
        self.rate.count == self.rate.of
    }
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

impl Journal {
    /// Whether each list names only conditions that it has, and none of them twice.
    pub fn is_consistent(&self) -> bool {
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
        self.probes.len() == self.conditions.len() && lists.all(is_sound)
    }
}
