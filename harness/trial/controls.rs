//! What earlier launches of a plan have shown.

use super::Remark;
use crate::model::{Aspect, Signature};
use std::collections::{BTreeSet, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Each launch may leave a process with other arguments.
const MAX_REMARKS: usize = 20;

/// What controls have shown about one plan, so that they run once and not at every launch.
#[derive(Debug, Default)]
pub struct ControlResults(Mutex<Learned>);

#[derive(Debug, Default)]
pub struct Learned {
    pub blame: HashMap<Signature, Blame>,
    pub own_changes: BTreeSet<Aspect>,
    /// The time of the slowest launch that passed.
    pub longest_pass: Option<Duration>,
    pub remarks: Vec<Remark>,
}

impl Learned {
    pub fn remark(&mut self, remark: Remark) {
        if self.remarks.len() < MAX_REMARKS && !self.remarks.iter().any(|known| known.repeats(&remark)) {
            self.remarks.push(remark);
        }
    }
}

#[derive(Clone, Debug)]
pub struct Blame {
    pub is_the_subject_s: bool,
    /// The counts, for the report.
    pub reason: String,
    /// Whether a control failed in the same way.
    pub is_shown_by_control: bool,
}

impl ControlResults {
    pub fn learned(&self) -> MutexGuard<'_, Learned> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
