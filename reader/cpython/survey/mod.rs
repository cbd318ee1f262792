//! Finds every runtime in a target, and tells the live ones by what their memory holds.

mod candidate;
mod lookalikes;
mod search;
mod verdict;

pub use candidate::{Candidate, Role};

use super::Walker;
use crate::image::Image;
use crate::memory::{Region, Target};
use crate::{Error, Result};
use verdict::{Found, State};

/// How many candidates an error message lists.
const MAX_LISTED: usize = 20;

/// Every candidate in the target, in address order.
pub fn survey(target: &dyn Target) -> Result<Vec<Candidate>> {
    let regions = target.regions()?;
    let images = crate::image::loaded(target, &regions)?;
    candidates(target, &regions, &images, &search::everywhere(target, &regions, &images)?)
}

fn candidates(target: &dyn Target, regions: &[Region], images: &[Image], runtimes: &[Found]) -> Result<Vec<Candidate>> {
    let mut candidates = lookalikes::find(target, regions, images, runtimes)?;
    candidates.extend(runtimes.iter().map(Found::candidate));
    candidates.sort_by_key(|candidate| candidate.region.start);
    Ok(candidates)
}

/// A walker for each live runtime, and a warning for each that we cannot read. With none, the reason why.
pub(crate) fn live_runtimes(target: &dyn Target) -> Result<(Vec<Walker>, Vec<String>)> {
    // Listing every mapping takes longer than all the rest when there are many, and only a runtime outside every
    // image or the reason for a failure needs it.
    if let Some(regions) = target.image_regions()
        && let Some(live) = walkers(&search::in_images(target, &crate::image::loaded(target, &regions)?)?)
    {
        return Ok(live);
    }
    let (pid, regions) = (target.pid(), target.regions()?);
    let images = crate::image::loaded(target, &regions)?;
    let runtimes = search::everywhere(target, &regions, &images)?;
    if let Some(live) = walkers(&runtimes) {
        return Ok(live);
    }
    // An exec or an exit in the middle of the search would pass for any of the causes below.
    target.check_identity()?;
    if let Some(what) = unsupported(&runtimes).next() {
        return Err(Error::Unsupported { pid, what: what.clone() });
    }
    if runtimes.iter().any(|found| matches!(found.state, State::Dormant)) {
        let line = |Candidate { region, role, evidence, .. }| {
            format!("\n  {:#014x}  {}  {role}: {evidence}", region.start, region.file_name())
        };
        let listed = candidates(target, &regions, &images, &runtimes)?.into_iter().take(MAX_LISTED);
        return Err(Error::NotInitialized { pid, candidates: listed.map(line).collect() });
    }
    if images.is_empty() && regions.iter().any(|region| is_32_bit_python(target, region)) {
        return Err(Error::Unsupported { pid, what: "a 32-bit build of Python".into() });
    }
    Err(Error::NotPython { pid })
}

fn walkers(runtimes: &[Found]) -> Option<(Vec<Walker>, Vec<String>)> {
    let walker = |found: &Found| match &found.state {
        State::Live(layout) => {
            let path = &found.region.path;
            log::debug!("chose the runtime of Python {} in {path:?}: {}", layout.version, found.candidate().evidence);
            Some(Walker::new(found.address?, **layout, path.clone()))
        }
        _ => {
            log::debug!("passed over {:?}: {}", found.region.path, found.candidate().evidence);
            None
        }
    };
    let walkers: Vec<_> = runtimes.iter().filter_map(walker).collect();
    let warnings = unsupported(runtimes).map(|what| format!("not read: the process also holds {what}"));
    (!walkers.is_empty()).then(|| (walkers, warnings.chain(runtimes.iter().filter_map(doubt)).collect()))
}

/// The warning for a live runtime whose version is not known.
fn doubt(found: &Found) -> Option<String> {
    let State::Live(layout) = &found.state else { return None };
    (!layout.version.is_known()).then(|| {
        let (what, minor) = (layout.version.as_unknown(), layout.minor);
        format!(
            "this is {what}. Its table of offsets fits 3.{minor}, so it is read as that, and the answer may be wrong"
        )
    })
}

fn unsupported(runtimes: &[Found]) -> impl Iterator<Item = &String> {
    runtimes
        .iter()
        .filter_map(|found| if let State::Unsupported { what, .. } = &found.state { Some(what) } else { None })
}

fn is_32_bit_python(target: &dyn Target, region: &Region) -> bool {
    let mut ident = [0; 8];
    lookalikes::named_like_python(region)
        && target.read(region.start, &mut ident).is_ok()
        && crate::image::elf::is_32_bit(&ident)
}
