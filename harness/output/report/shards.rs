//! Splitting a run over machines, and putting the results together again.

use super::wording::title;
use crate::output::results::Results;
use crate::trial::Case;
use crate::trial::storage::cache::digest;
use latchrig_base::error::{Error, Result};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;

const MAX_SHARDS: u64 = 10_000;
const MAX_RESULTS: u64 = 256 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Shard {
    /// From 1.
    pub index: u64,
    pub count: u64,
    /// Stands for all the cases, so that shards of different runs are not taken for one whole.
    pub selection: String,
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let numbers = text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
        let valid = numbers.filter(|&(index, count)| (1..=count).contains(&index) && count <= MAX_SHARDS);
        let shard = valid.map(|(index, count)| Self { index, count, selection: String::new() });
        shard.ok_or_else(|| "write it as K/N, with K from 1 to N, such as 2/4".into())
    }
}

/// What a case is on any machine. Patch releases and paths differ among the machines of one run.
fn identity(case: &Case) -> String {
    format!("{} {} {} {}", case.scenario.name, case.python.version.series(), case.python.kind(), case.subject.label)
}

impl Shard {
    /// Keeps this shard's cases. Which shard a case is in does not depend on the other cases.
    pub fn select(&mut self, mut cases: Vec<Case>) -> Vec<Case> {
        self.selection = digest(cases.iter().map(identity).collect::<BTreeSet<_>>());
        cases.retain(|case| {
            u64::from_str_radix(&digest([identity(case)]), 16).is_ok_and(|hash| hash % self.count + 1 == self.index)
        });
        cases
    }
}

/// Results as they are stored.
#[derive(Deserialize, Serialize)]
pub struct Stored {
    #[serde(flatten)]
    pub results: Results,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
}

fn read(path: &Path) -> Result<Stored> {
    let shown = path.display();
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_RESULTS + 1).read_to_end(&mut bytes));
    read.map_err(|error| Error::input(format!("cannot read {shown}: {error}")))?;
    let text = if bytes.len() as u64 > MAX_RESULTS {
        Err("it is larger than 256 MiB".into())
    } else {
        latchrig_base::yaml::decode(&bytes).map(|(text, _)| text)
    };
    let mut stored: Stored =
        text.and_then(|text| serde_json::from_str(&text).map_err(|error| error.to_string())).map_err(|problem| {
            Error::input(format!("{shown} holds no results: {problem}"))
                .help("write them with `latchrig run --results FILE`".to_owned())
        })?;
    // Results and their bundles travel together, as the artifacts of a CI job.
    for case in &mut stored.results.cases {
        for bundle in case.failures.iter_mut().filter_map(|finding| finding.bundle.as_mut()).chain(&mut case.bundle) {
            let folder = path.parent().unwrap_or(path);
            let places = [bundle.clone(), folder.join(&*bundle), folder.join(bundle.file_name().unwrap_or_default())];
            *bundle = places.into_iter().find(|place| place.is_dir()).unwrap_or(bundle.clone());
        }
    }
    Ok(stored)
}

/// One run's results from those of its parts.
pub fn merge(paths: &[PathBuf]) -> Result<Results> {
    let parts = paths.iter().map(|path| read(path)).collect::<Result<Vec<_>>>()?;
    check_whole(&parts.iter().filter_map(|part| part.shard.as_ref()).collect::<Vec<_>>())?;
    let merged = parts.into_iter().map(|part| part.results).reduce(|mut whole, part| {
        (whole.seconds, whole.interrupted) = (whole.seconds + part.seconds, whole.interrupted || part.interrupted);
        whole.cases.extend(part.cases);
        whole
    });
    let mut merged = merged.ok_or_else(|| Error::input("no results were given"))?;
    let mut seen = HashSet::new();
    if let Some(twice) = merged.cases.iter().find(|case| !seen.insert(title(case))) {
        let help = "to compare two runs, give the earlier one with `--baseline`".to_owned();
        return Err(Error::input(format!("two of the files hold the case `{}`", title(twice))).help(help));
    }
    merged.cases.sort_by(|one, other| (&one.family, &one.scenario).cmp(&(&other.family, &other.scenario)));
    Ok(merged)
}

fn check_whole(shards: &[&Shard]) -> Result<()> {
    for shard in shards {
        let is_sibling = |other: &&&Shard| (other.count, &other.selection) == (shard.count, &shard.selection);
        let present: HashSet<_> = shards.iter().filter(is_sibling).map(|other| other.index).collect();
        let missing: Vec<_> = (1..=shard.count.min(MAX_SHARDS))
            .filter(|index| !present.contains(index))
            .map(|index| format!("{index}/{}", shard.count))
            .collect();
        if !missing.is_empty() {
            let help = (present.len() < shards.len())
                .then(|| "some of the files are of another selection of cases, or are given twice".to_owned());
            return Err(Error::input(format!("the results of shard {} are missing", missing.join(", "))).help(help));
        }
    }
    Ok(())
}
