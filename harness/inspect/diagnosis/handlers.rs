//! Who owned the handler of each fatal signal, step by step. Only the target can tell, by calling `sigaction`.

use std::collections::{BTreeMap, BTreeSet};

/// From a signal's name to a library's. A signal with no handler is left out.
pub type Owners = BTreeMap<String, String>;

const NOBODY: &str = "default";
const MAX_CHANGES: usize = 200;

#[derive(Clone, Debug, Default)]
pub struct Handlers {
    owners: Owners,
    /// Each line, and whether it tells of a handler that replaced another.
    changes: Vec<(String, bool)>,
}

impl Handlers {
    /// `when` is such as "after step 3".
    pub fn note(&mut self, owners: Owners, when: &str) {
        let signals: BTreeSet<_> = self.owners.keys().chain(owners.keys()).collect();
        // SIGSEGV is the one that programs fight over.
        for signal in signals.iter().rev().filter(|signal| self.owners.get(**signal) != owners.get(**signal)) {
            let [old, new] = [&self.owners, &owners].map(|owners| owners.get(*signal).map_or(NOBODY, String::as_str));
            self.changes.push((format!("{signal}: {old} -> {new}, {when}"), old != NOBODY));
        }
        self.changes.truncate(MAX_CHANGES);
        self.owners = owners;
    }

    pub fn takeovers(&self) -> impl Iterator<Item = &str> {
        self.changes.iter().filter(|(_, replaced)| *replaced).map(|(line, _)| line.as_str())
    }

    /// Every change, a line each.
    pub fn diff(&self) -> String {
        self.changes.iter().map(|(line, _)| latchrig_base::text::one_line(line) + "\n").collect()
    }
}
