//! Finds every runtime in a target, and tells the live ones by what their memory holds.

mod lookalikes;
mod search;
mod verdict;

use super::{Version, Walker};
use crate::target::{Region, Target};
use crate::{Error, Result};
use serde::Serialize;
use std::fmt;
use verdict::{Found, State};

/// What a candidate mapping turned out to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// A runtime that is initialized and owns its interpreters.
    Live,
    /// A loaded runtime that has not been started, is still starting, or has been finalized.
    Dormant,
    /// Part or all of a Python binary, mapped as a file and not loaded.
    Fragment,
    /// Something that only has the name or the marks of Python.
    Decoy,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Live => "live",
            Self::Dormant => "dormant",
            Self::Fragment => "fragment",
            Self::Decoy => "decoy",
        })
    }
}

/// A mapping that some reader could take for the Python runtime.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Candidate {
    /// What it is.
    pub role: Role,
    /// Why, in words that hold no address.
    pub evidence: String,
    /// Its first mapping.
    pub region: Region,
    /// The end of its last mapping.
    pub end: u64,
    /// Where its runtime is, or where a reader that took it for an image would look for one.
    pub runtime: Option<u64>,
    /// What lies there, in words that hold no address.
    pub found_there: Option<String>,
    /// Its version, if its memory shows one.
    pub python: Option<Version>,
    /// The offsets of its structures, by name.
    #[serde(skip)]
    pub offsets: Vec<(String, u64)>,
}

/// Every candidate in the target, in address order.
pub fn survey(target: &dyn Target) -> Result<Vec<Candidate>> {
    let regions = target.regions()?;
    let images = crate::image::loaded(target, &regions)?;
    let runtimes = search::runtimes(target, &regions, &images)?;
    let mut candidates = lookalikes::find(target, &regions, &images, &runtimes)?;
    candidates.extend(runtimes.iter().map(Found::candidate));
    candidates.sort_by_key(|candidate| candidate.region.start);
    Ok(candidates)
}

/// A walker for each live runtime, and a warning for each that we cannot read. With none, the reason why.
pub(crate) fn live_runtimes(target: &dyn Target) -> Result<(Vec<Walker>, Vec<String>)> {
    // Listing every mapping takes longer than all the rest when there are many, and only a runtime outside every
    // image or the reason for a failure needs it.
    match target.image_regions().map(|regions| live_runtimes_among(target, regions)) {
        Some(Err(Error::NotPython { .. } | Error::NotInitialized { .. } | Error::Unsupported { .. })) | None => {
            live_runtimes_among(target, target.regions()?)
        }
        Some(outcome) => outcome,
    }
}

fn live_runtimes_among(target: &dyn Target, regions: Vec<Region>) -> Result<(Vec<Walker>, Vec<String>)> {
    let pid = target.pid();
    let images = crate::image::loaded(target, &regions)?;
    let runtimes = search::runtimes(target, &regions, &images)?;
    let (mut walkers, mut refusals) = (Vec::new(), Vec::new());
    for found in &runtimes {
        match (&found.state, found.address) {
            (State::Live(layout), Some(address)) => {
                walkers.push(Walker::new(address, **layout, found.region.path.clone()))
            }
            (State::Unsupported(what), _) => refusals.push(what.clone()),
            _ => {}
        }
    }
    if !walkers.is_empty() {
        return Ok((walkers, refusals.iter().map(|what| format!("not read: the process also holds {what}")).collect()));
    }
    // An exec or an exit in the middle of the search would pass for any of the causes below.
    target.check_identity()?;
    if let Some(what) = refusals.into_iter().next() {
        return Err(Error::Unsupported { pid, what });
    }
    if runtimes.iter().any(|found| matches!(found.state, State::Dormant)) {
        let line = |found: Candidate| {
            format!(
                "\n  {:#014x}  {}  {}: {}",
                found.region.start,
                found.region.file_name(),
                found.role,
                found.evidence
            )
        };
        return Err(Error::NotInitialized {
            pid,
            candidates: survey(target)?.into_iter().take(20).map(line).collect(),
        });
    }
    if images.is_empty() && regions.iter().any(|region| is_32_bit_python(target, region)) {
        return Err(Error::Unsupported { pid, what: "a 32-bit build of Python".into() });
    }
    Err(Error::NotPython { pid })
}

fn is_32_bit_python(target: &dyn Target, region: &Region) -> bool {
    let mut ident = [0; 8];
    lookalikes::named_like_python(region)
        && target.read(region.start, &mut ident).is_ok()
        && crate::image::elf::is_32_bit(&ident)
}
