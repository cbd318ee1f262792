//! The state that a launch brought its target into, in terms that do not depend on the steps that led there.

use crate::trial::Survey;
use crate::trial::evidence::hazards;
use latchrig_reader::Role;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// The rig's own frames make a stack several deep, so a depth below this counts as none.
const DEEP: u64 = 16;
const MANY_MAPPINGS: usize = 1000;
const LIBRARY: &str = "library ";

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct TargetState {
    /// Besides the main one.
    pub threads: u64,
    /// Besides the main one.
    pub processes: u64,
    pub tasks: u64,
    /// Of the deepest stack.
    pub depth: u64,
    /// What is so or not: each library that is loaded, and each hazard of the address space.
    pub marks: BTreeSet<String>,
}

impl TargetState {
    pub fn of(survey: &Survey) -> Self {
        let truth = &survey.truth;
        let depth = truth.threads.iter().map(|thread| thread.frames.len() as u64).max().unwrap_or(0);
        let mut marks = BTreeSet::new();
        if let Some(view) = &survey.view {
            let libraries = view.regions.iter().filter(|region| region.executable && region.path.contains(".so"));
            marks.extend(libraries.map(|region| format!("{LIBRARY}{}", region.file_name())));
            marks.extend(hazards(view, None, true).iter().map(|hazard| format!("hazard {}", hazard.scenario)));
            marks.extend((view.regions.len() > MANY_MAPPINGS).then(|| "many mappings".to_owned()));
            if let Some(runtime) = view.candidates.iter().find(|candidate| candidate.role == Role::Live) {
                let is_copy = view.scratch.as_ref().is_some_and(|folder| runtime.region.path.starts_with(folder));
                marks.extend(is_copy.then(|| "runtime is a copy".to_owned()));
                marks.insert(format!("runtime in {}", runtime.region.file_name()));
            }
        }
        Self {
            threads: (truth.threads.len() as u64).saturating_sub(1),
            processes: (survey.processes as u64).saturating_sub(1),
            tasks: truth.tasks.len() as u64,
            depth: if depth < DEEP { 0 } else { depth },
            marks,
        }
    }

    /// Without the marks that a target has before its first step.
    #[must_use]
    pub fn beyond(mut self, baseline: &Self) -> Self {
        self.marks.retain(|mark| !baseline.marks.contains(mark));
        self
    }

    /// What to expect of a target that has each of these conditions.
    pub fn sum<'a>(parts: impl Iterator<Item = &'a Self>) -> Self {
        let mut whole = Self::default();
        for part in parts {
            whole.threads += part.threads;
            whole.processes += part.processes;
            whole.tasks += part.tasks;
            whole.depth = whole.depth.max(part.depth);
            whole.marks.extend(part.marks.iter().cloned());
        }
        whole
    }

    /// What both have.
    #[must_use]
    pub fn common(&self, other: &Self) -> Self {
        Self {
            threads: self.threads.min(other.threads),
            processes: self.processes.min(other.processes),
            tasks: self.tasks.min(other.tasks),
            depth: self.depth.min(other.depth),
            marks: &self.marks & &other.marks,
        }
    }

    pub fn quantities(&self) -> [(&'static str, u64); 4] {
        [("threads", self.threads), ("processes", self.processes), ("tasks", self.tasks), ("depth", self.depth)]
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn includes(&self, other: &Self) -> bool {
        let mut quantities = self.quantities().into_iter().zip(other.quantities());
        quantities.all(|((_, ours), (_, theirs))| ours >= theirs) && self.marks.is_superset(&other.marks)
    }

    /// What makes a state new: each library, each other fact, and each pair of those. A quantity counts by its magnitude.
    pub fn features(&self) -> Vec<String> {
        let (libraries, mut facts): (Vec<_>, Vec<_>) =
            self.marks.iter().cloned().partition(|mark| mark.starts_with(LIBRARY));
        let present = self.quantities().into_iter().filter(|&(_, amount)| amount > 0);
        facts.extend(present.map(|(name, amount)| format!("{name} from {}", 1u64 << amount.ilog2())));
        let pairs = facts
            .iter()
            .enumerate()
            .flat_map(|(index, one)| facts[..index].iter().map(move |other| format!("{other}, {one}")));
        pairs.chain(facts.iter().cloned()).chain(libraries).collect()
    }
}
