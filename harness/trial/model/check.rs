//! What each check of the judge said of a trial, or of all the trials of a case.

use latchrig_base::stats::Rate;
use serde::{Deserialize, Serialize};

/// Of several results of one check, the greatest stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum CheckStatus {
    NotJudged,
    Pass,
    Fail,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct CheckResult {
    pub name: String,
    pub status: CheckStatus,
    /// Why it failed, or why it was not judged.
    pub reason: Option<String>,
}

/// One result for each check that had something to look at, in the order in which they first did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct CheckResults(pub Vec<CheckResult>);

impl CheckResults {
    pub fn add(&mut self, result: CheckResult) {
        match self.0.iter_mut().find(|known| known.name == result.name) {
            Some(known) if known.status < result.status => *known = result,
            Some(_) => {}
            None => self.0.push(result),
        }
    }

    pub fn get(&self, name: &str) -> Option<&CheckResult> {
        self.0.iter().find(|result| result.name == name)
    }
}

/// How many answers or samples were wrong, and how many failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Rates {
    pub wrong: Rate,
    pub error: Rate,
}

impl Rates {
    pub fn add(&mut self, other: Self) {
        self.wrong.add(other.wrong);
        self.error.add(other.error);
    }
}
