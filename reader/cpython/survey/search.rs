//! Where runtimes may be: by symbol, else by searching an image's data, else by searching what belongs to no image.

use super::verdict::{Found, State, judge};
use crate::Result;
use crate::cpython::layout::Layout;
use crate::cpython::offsets::Offsets;
use crate::cpython::{Version, scan};
use crate::error::unless_torn;
use crate::image::Image;
use crate::target::{Region, Span, Target, region_at};
use rustc_hash::FxHashSet;

/// CPython's type objects alone take more initialized data than this, so a smaller image holds no hidden runtime.
const MIN_DATA_BYTES: u64 = 96 << 10;
const MAX_LOOSE_REGION: u64 = 8 << 20;
const MAX_LOOSE_TOTAL: u64 = 64 << 20;
const MAX_IMAGE_TOTAL: u64 = 1 << 30;

pub(super) fn runtimes(target: &dyn Target, regions: &[Region], images: &[Image]) -> Result<Vec<Found>> {
    let mut found = Vec::new();
    let mut allowance = MAX_IMAGE_TOTAL;
    for image in images {
        let place = (image.first, image.end);
        if let Some(address) = image.export(target, "_PyRuntime")? {
            found.push(judge(target, place, Some(address), &|| version_for(target, image, images))?);
            continue;
        }
        let total = |spans: &[Span]| spans.iter().fold(0u64, |total, span| total.saturating_add(span.len));
        let size = total(&image.data);
        if size.saturating_sub(total(&image.zeroed)) < MIN_DATA_BYTES || allowance == 0 {
            continue;
        }
        allowance = allowance.saturating_sub(size.min(scan::MAX_SPAN));
        let (version, hidden) = unnamed(target, &image.data, |_| Some(place))?;
        // Before 3.7 there is no `_PyRuntime`, but the banner still names the version.
        let too_old = version.is_some_and(|version| version.refusal().is_some());
        if hidden.is_empty() && (too_old || image.export(target, "Py_GetVersion")?.is_some()) {
            found.push(judge(target, place, None, &|| Ok(version))?);
        }
        found.extend(hidden);
    }
    if found.iter().all(|found| matches!(found.state, State::Imitation)) {
        let place = |address| region_at(regions, address).map(|region| (region, region.end));
        let (_, loose) = unnamed(target, &loose_spans(regions, images), place)?;
        found.extend(loose.into_iter().filter(|found| matches!(found.state, State::Live(_))));
    }
    // 3.8 has no pointer back to its runtime, so a copy of one looks as live as the original.
    let mut owned = FxHashSet::default();
    found.retain(|found| !matches!(found.state, State::Live(_)) || owned.insert(found.main));
    Ok(found)
}

fn own_version(target: &dyn Target, image: &Image) -> Result<Option<Version>> {
    let mut hex = [0; 8];
    if let Some(address) = image.export(target, "Py_Version")?
        && unless_torn(target.read(address, &mut hex))?.is_some()
    {
        return Ok(Version::from_hex(u64::from_le_bytes(hex)));
    }
    first_banner(target, &image.zeroed)
}

/// A host that names `_PyRuntime` gets it copied into its own image, while the version stays in the library.
fn version_for(target: &dyn Target, image: &Image, images: &[Image]) -> Result<Option<Version>> {
    if image.export(target, "Py_GetVersion")?.is_some() {
        return own_version(target, image);
    }
    for other in std::iter::once(image).chain(images) {
        if (std::ptr::eq(other, image) || other.export(target, "Py_GetVersion")?.is_some())
            && let Some(version) = first_banner(target, &other.zeroed)?
        {
            return Ok(Some(version));
        }
    }
    Ok(None)
}

fn first_banner(target: &dyn Target, spans: &[Span]) -> Result<Option<Version>> {
    spans.iter().find_map(|span| scan::banner(target, *span).transpose()).transpose()
}

/// The runtimes in `spans` that no symbol names, and the version that a banner there gives.
fn unnamed<'a>(
    target: &dyn Target,
    spans: &[Span],
    place: impl Fn(u64) -> Option<(&'a Region, u64)>,
) -> Result<(Option<Version>, Vec<Found>)> {
    let mut found = Vec::new();
    for span in spans {
        for address in scan::cookies(target, *span)? {
            found.extend(place(address).map(|place| judge(target, place, Some(address), &|| Ok(None))).transpose()?);
        }
    }
    found.retain(|found| found.version.is_some());
    if found.iter().any(|found| !matches!(found.state, State::Imitation)) {
        return Ok((None, found));
    }
    let version = first_banner(target, spans)?;
    if let Some(version) = version.filter(|version| version.refusal().is_none() && version.minor() < 13) {
        let layout = Layout::new(version, false, &Offsets::builtin(version));
        for span in spans {
            for address in scan::runtimes(target, *span, &layout)? {
                let verdict = place(address).map(|place| judge(target, place, Some(address), &|| Ok(Some(version))));
                found.extend(verdict.transpose()?.filter(|found| !matches!(found.state, State::Imitation)));
            }
        }
    }
    Ok((version, found))
}

/// Private data outside every image: where a runtime is if its header was unmapped, or a packer loaded it.
fn loose_spans(regions: &[Region], images: &[Image]) -> Vec<Span> {
    let in_image = |region: &Region| {
        let before = images.partition_point(|image| image.first.start <= region.start);
        images[..before].last().is_some_and(|image| image.contains(region.start))
    };
    let private =
        |region: &&Region| region.readable && region.writable && !region.shared && !region.path.starts_with("/dev/");
    let mut loose: Vec<_> =
        regions.iter().filter(private).filter(|region| region.path != "[stack]" && !in_image(region)).collect();
    // Data from a file comes first, then the zero-filled tail that follows such data, then the rest by size.
    let follows_file =
        |region: &Region| region_at(regions, region.start.wrapping_sub(1)).is_some_and(|before| before.file_id != 0);
    loose.sort_by_key(|region| (region.file_id == 0, !follows_file(region), region.len()));
    let spans = loose.into_iter().map(|region| Span { address: region.start, len: region.len().min(MAX_LOOSE_REGION) });
    let within_allowance = |allowance: &mut u64, span: Span| {
        *allowance = allowance.checked_sub(span.len)?;
        Some(span)
    };
    spans.scan(MAX_LOOSE_TOTAL, within_allowance).collect()
}
