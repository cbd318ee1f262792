//! Mappings that hold no runtime, but that a reader which goes by names would take for one.

use super::verdict::{Found, describe_bytes};
use super::{Candidate, Role};
use crate::Result;
use crate::image::{self, Image};
use crate::memory::{PAGE, Region, Target};

/// Extension modules also have `python` in their names, but no reader is known to stop at one.
pub(super) fn named_like_python(region: &Region) -> bool {
    let name = region.file_name();
    region.file_id != 0
        && ((name.contains("python") && !name.contains(".cpython-")) || image::is_python_framework(name))
}

pub(super) fn find(
    target: &dyn Target,
    regions: &[Region],
    images: &[Image],
    runtimes: &[Found],
) -> Result<Vec<Candidate>> {
    let mut candidates: Vec<Candidate> = Vec::new();
    let twin_of =
        |region: &Region| runtimes.iter().find(|found| region.file_id != 0 && found.region.file_id == region.file_id);
    for region in regions.iter().filter(|region| named_like_python(region) || twin_of(region).is_some()) {
        if runtimes.iter().any(|found| {
            (found.region.start..found.end).contains(&region.start) && found.region.file_id == region.file_id
        }) {
            continue;
        }
        let image = images.iter().find(|image| image.contains(region.start) && image.first.file_id == region.file_id);
        if image.is_some_and(|image| image.first.start != region.start) {
            continue;
        }
        let pages = region.len().div_ceil(PAGE);
        let extent = format!("file offset {:#x}, {pages} page{}", region.offset, if pages == 1 { "" } else { "s" });
        let mut start = [0; image::HEADER_LEN];
        let is_binary = image.is_none() && target.read(region.start, &mut start).is_ok() && image::is_binary(&start);
        let (role, evidence) = match twin_of(region) {
            Some(_) => (Role::Fragment, extent),
            None if is_binary => (Role::Fragment, format!("a binary that is mapped but not loaded: {extent}")),
            None if image.is_some() => (Role::Decoy, "a loaded image without a runtime, such as a launcher".into()),
            None => (Role::Decoy, format!("only its name is like Python's: {extent}")),
        };
        let naive = twin_of(region)
            .and_then(|twin| Some(region.start.wrapping_add(twin.address?.wrapping_sub(twin.region.start))));
        candidates.push(Candidate {
            role,
            evidence,
            region: region.clone(),
            end: image.map_or(region.end, |image| image.end),
            runtime: naive,
            found_there: naive.map(|address| describe_bytes(target, address).map(String::from)).transpose()?,
            python: None,
            offsets: Vec::new(),
        });
    }
    Ok(candidates)
}
