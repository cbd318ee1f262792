//! Where runtimes may be: by symbol, else by searching an image's data, else by searching what belongs to no image.

use super::verdict::{Found, Place, judge};
use crate::Result;
use crate::cpython::Version;
use crate::cpython::layout::Layout;
use crate::cpython::offsets::Offsets;
use crate::cpython::scan::Scanner;
use crate::error::unless_torn;
use crate::image::Image;
use crate::memory::{Region, Span, Target, region_at};
use rustc_hash::FxHashSet;

/// CPython's type objects alone take more initialized data than this, so a smaller image holds no hidden runtime.
const MIN_DATA_BYTES: u64 = 96 << 10;
/// How far into a segment or mapping to look at first. CPython's own data takes under 2 MiB.
const REACH: u64 = 8 << 20;
const MAX_LOOSE_BYTES: u64 = 64 << 20;

/// The runtimes of loaded images.
pub(super) fn in_images(target: &dyn Target, images: &[Image]) -> Result<Vec<Found>> {
    let (scanner, mut found) = (Scanner::new(target, REACH), Vec::new());
    for image in images {
        match image.export(target, "_PyRuntime")? {
            Some(address) => {
                let version = || version_for(&scanner, image, images);
                found.push(judge(target, (image.first, image.end), Some(address), &version)?);
            }
            None => found.extend(hidden_in(&scanner, image)?),
        }
    }
    Ok(without_copies(found))
}

/// Those, and if none of them is running, any that a longer search finds.
pub(super) fn everywhere(target: &dyn Target, regions: &[Region], images: &[Image]) -> Result<Vec<Found>> {
    let mut found = in_images(target, images)?;
    if found.iter().any(Found::is_live) {
        return Ok(found);
    }
    let scanner = Scanner::new(target, u64::MAX);
    let spans = loose_spans(regions, images);
    let (_, mut more) = unnamed(&scanner, &spans, &spans, |address| place_around(regions, address))?;
    let is_mapped = |span: &Span| region_at(regions, span.end().wrapping_sub(1)).is_some();
    for image in images.iter().filter(|image| image.data.iter().any(|span| span.len > REACH && is_mapped(span))) {
        more.extend(hidden_in(&scanner, image)?);
    }
    more.retain(Found::is_live);
    found.retain(|known| !more.iter().any(|live| live.region.start == known.region.start));
    found.extend(more);
    Ok(without_copies(found))
}

/// 3.8 has no pointer back to its runtime, so a copy of one looks as live as the original.
fn without_copies(mut found: Vec<Found>) -> Vec<Found> {
    let mut owned = FxHashSet::default();
    found.retain(|found| !found.is_live() || owned.insert(found.main));
    found
}

/// The runtimes of an image that does not export one.
fn hidden_in(scanner: &Scanner, image: &Image) -> Result<Vec<Found>> {
    let (target, place) = (scanner.target, (image.first, image.end));
    let total = |spans: &[Span]| spans.iter().fold(0u64, |total, span| total.saturating_add(span.len));
    if total(&image.data).saturating_sub(total(&image.zeroed)) < MIN_DATA_BYTES {
        return Ok(Vec::new());
    }
    let (version, mut found) = unnamed(scanner, &image.data, &image.zeroed, |_| Some(place))?;
    // Before 3.7 there is no `_PyRuntime`, but the banner still names the version.
    if found.is_empty() && (version.is_some() || image.export(target, "Py_GetVersion")?.is_some()) {
        found.push(judge(target, place, None, &|| Ok(version))?);
    }
    Ok(found)
}

/// A host that names `_PyRuntime` gets it copied into its own image, while the version stays in the library.
fn version_for(scanner: &Scanner, image: &Image, images: &[Image]) -> Result<Option<Version>> {
    let target = scanner.target;
    if image.export(target, "Py_GetVersion")?.is_none() {
        for other in std::iter::once(image).chain(images) {
            if (std::ptr::eq(other, image) || other.export(target, "Py_GetVersion")?.is_some())
                && let Some(&version) = scanner.banners(&other.zeroed)?.first()
            {
                return Ok(Some(version));
            }
        }
    }
    let mut hex = [0; 8];
    if let Some(address) = image.export(target, "Py_Version")?
        && unless_torn(target.read(address, &mut hex))?.is_some()
    {
        return Ok(Version::from_hex(u64::from_le_bytes(hex)));
    }
    match scanner.banners(&image.zeroed)?.first() {
        Some(&version) => Ok(Some(version)),
        None => scanner.literal_version(&image.constants),
    }
}

/// The runtimes in `data` that no symbol names, and the version that a banner in `zeroed` gives.
fn unnamed<'a>(
    scanner: &Scanner,
    data: &[Span],
    zeroed: &[Span],
    place: impl Fn(u64) -> Option<Place<'a>>,
) -> Result<(Option<Version>, Vec<Found>)> {
    let judge_all = |addresses: Vec<u64>, version: Option<Version>| -> Result<Vec<Found>> {
        let verdict = |address| Some(judge(scanner.target, place(address)?, Some(address), &|| Ok(version)));
        addresses.into_iter().filter_map(verdict).collect()
    };
    let mut found = judge_all(scanner.cookies(data)?, None)?;
    found.retain(|found| found.version.is_some());
    if found.iter().any(Found::is_live) {
        return Ok((None, found));
    }
    let versions = scanner.banners(zeroed)?;
    for &version in versions.iter().filter(|version| version.refusal().is_none() && version.minor() < 13) {
        let layout = Layout::new(version, version.minor(), false, &Offsets::builtin(version));
        let mut more = judge_all(scanner.runtimes(data, &layout)?, Some(version))?;
        more.retain(Found::is_live);
        if !more.is_empty() {
            found.extend(more);
            break;
        }
    }
    Ok((versions.first().copied(), found))
}

/// The run of mappings of one file that holds `address`, or that the anonymous mapping which holds it follows.
fn place_around(regions: &[Region], address: u64) -> Option<Place<'_>> {
    let holder = region_at(regions, address)?;
    let before = |region: &Region| region_at(regions, region.start.wrapping_sub(1)).filter(|at| at.file_id != 0);
    let mut first = before(holder).filter(|_| holder.file_id == 0).unwrap_or(holder);
    while let Some(earlier) = before(first).filter(|earlier| earlier.file_id == first.file_id && first.offset != 0) {
        first = earlier;
    }
    Some((first, holder.end))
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
    let spans = loose.into_iter().map(|region| Span { address: region.start, len: region.len().min(REACH) });
    let within_allowance = |allowance: &mut u64, span: Span| {
        *allowance = allowance.checked_sub(span.len)?;
        Some(span)
    };
    spans.scan(MAX_LOOSE_BYTES, within_allowance).collect()
}
