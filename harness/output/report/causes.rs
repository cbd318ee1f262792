//! Failures grouped by cause, so that one fault of a tool counts once however many scenarios it fails.
//!
//! Only a reader of the failures can say which have one cause, so the groups come from a file of labels. Failures that
//! it does not cover are grouped by their messages.

use super::grouping::grouped;
use super::score::point;
use crate::output::results::CaseResult;
use latchrig_base::error::Result;
use latchrig_base::values::word;
use latchrig_base::yaml::Document;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::Path;

/// The file that `report --causes` takes.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Labels {
    /// Who made the groups, and how. Reports show it beside them.
    pub method: String,
    causes: Vec<Label>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Label {
    title: String,
    kind: Kind,
    subjects: Vec<String>,
    scenarios: Vec<String>,
    /// Where the tool's makers track it.
    link: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Bug,
    /// A limit of the tool's design.
    Limit,
    /// It takes a target that hardly any real program resembles.
    Contrived,
    #[serde(skip_deserializing)]
    Unlabelled,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&word(self))
    }
}

pub struct Cause<'a> {
    pub title: &'a str,
    pub kind: Kind,
    /// Only a web address, so that it is safe to link to.
    pub link: Option<&'a str>,
    /// The first shows it best.
    pub cases: Vec<&'a CaseResult>,
}

impl Labels {
    pub fn read(path: &Path) -> Result<Self> {
        Document::read(path)?.parse()
    }

    /// The distinct causes of the failures among one subject's cases, bugs first.
    pub fn causes<'a>(&'a self, cases: &[&'a CaseResult]) -> Vec<Cause<'a>> {
        let failed = cases.iter().copied().filter(|case| point(case) == Some(false) || case.limit().is_some());
        let identity = |case: &'a CaseResult| match (case.limit(), self.label_of(case)) {
            (Some(limit), _) => (limit, Kind::Limit),
            (None, Some(label)) => (label.title.as_str(), label.kind),
            (None, None) => {
                (case.message.as_deref().or(case.surprise.as_deref()).unwrap_or_default(), Kind::Unlabelled)
            }
        };
        let mut causes = Vec::new();
        for ((title, kind), mut cases) in grouped(failed, identity) {
            let label = self.label_of(cases[0]).filter(|label| label.title == title);
            cases.sort_by_key(|case| {
                label.and_then(|label| label.scenarios.iter().position(|one| *one == case.scenario))
            });
            let link = label.and_then(|label| label.link.as_deref()).filter(|link| is_web_address(link));
            causes.push(Cause { title, kind, link, cases });
        }
        causes.sort_by_key(|cause| (cause.kind, std::cmp::Reverse(cause.cases.len())));
        causes
    }

    fn label_of(&self, case: &CaseResult) -> Option<&Label> {
        let covers =
            |label: &&Label| label.subjects.contains(&case.subject_name) && label.scenarios.contains(&case.scenario);
        self.causes.iter().find(covers)
    }
}

impl Cause<'_> {
    /// Each with its rate, unless it failed in every launch.
    pub fn scenarios(&self) -> Vec<String> {
        let named = |case: &&CaseResult| match case.failed.count {
            count if count < case.launches => format!("{} ({count} of {} launches)", case.scenario, case.launches),
            _ => case.scenario.clone(),
        };
        self.cases.iter().map(named).collect()
    }
}

fn is_web_address(link: &str) -> bool {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "/:.-_#?=&%~+".contains(character);
    link.starts_with("https://") && link.chars().all(is_plain)
}
