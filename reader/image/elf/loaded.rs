//! An ELF image as a loader has laid it out.

use super::headers::{Header, MAX_DYNAMIC_BYTES, PROGRAM_HEADER_LEN, ProgramHeader, segments};
use super::symbols::Symbols;
use crate::Result;
use crate::image::loaded::{Image, MAX_SEGMENTS};
use crate::memory::{PAGE, Region, Span, Target, read_vec, region_at};
use object::LittleEndian as LE;
use object::elf::{ET_DYN, ET_EXEC, PT_DYNAMIC, PT_LOAD};

/// The program headers of the image whose header `first` maps, and what the loader added to their addresses.
pub(super) fn loaded_segments(
    target: &dyn Target,
    regions: &[Region],
    first: &Region,
    header: &Header,
) -> Result<Option<(Vec<ProgramHeader>, u64)>> {
    if !matches!(header.e_type.get(LE), ET_EXEC | ET_DYN) {
        return Ok(None);
    }
    // patchelf can move the table to a segment of its own, so look for the mapping that holds this file offset.
    let holds_table = |region: &&Region| {
        region.file_id == first.file_id
            && header.e_phoff.get(LE).checked_sub(region.offset).is_some_and(|at| at < region.len())
    };
    let Some(holder) =
        regions[regions.partition_point(|region| region.start < first.start)..].iter().take(64).find(holds_table)
    else {
        return Ok(None);
    };
    let table = holder.start + (header.e_phoff.get(LE) - holder.offset);
    let segments =
        segments(&read_vec(target, table, usize::from(header.e_phnum.get(LE).min(1024)) * PROGRAM_HEADER_LEN)?);
    let Some(lowest) = segments.iter().find(|segment| segment.p_type == PT_LOAD) else { return Ok(None) };
    let bias = first.start.wrapping_sub(lowest.p_vaddr / PAGE * PAGE);
    Ok(Some((segments, bias)))
}

pub(super) fn locate_symbols(
    target: &dyn Target,
    segments: &[ProgramHeader],
    bias: u64,
    image: std::ops::Range<u64>,
) -> Result<Option<Symbols>> {
    let Some(dynamic) = segments.iter().find(|segment| segment.p_type == PT_DYNAMIC) else { return Ok(None) };
    let table = read_vec(target, bias.wrapping_add(dynamic.p_vaddr), dynamic.p_filesz.min(MAX_DYNAMIC_BYTES) as usize);
    Ok(crate::error::unless_torn(table)?.and_then(|table| Symbols::locate(&table, bias, image)))
}

/// The image whose header `first` maps, if its segments really lie where that header says.
pub(in crate::image) fn loaded_at<'a>(
    target: &dyn Target,
    regions: &[Region],
    first: &'a Region,
    header: &Header,
) -> Result<Option<Image<'a>>> {
    let Some((segments, bias)) = loaded_segments(target, regions, first, header)? else { return Ok(None) };
    let loads = || segments.iter().filter(|segment| segment.p_type == PT_LOAD);
    let start = |segment: &ProgramHeader| bias.wrapping_add(segment.p_vaddr);

    let writable = || loads().filter(|segment| segment.writable).take(MAX_SEGMENTS);
    let in_place = |segment: &ProgramHeader| {
        region_at(regions, start(segment)).is_some_and(|region| {
            region.file_id == first.file_id
                && region.offset.wrapping_add(start(segment) - region.start) == segment.p_offset
        })
    };
    let runs = |segment: &ProgramHeader| region_at(regions, start(segment)).is_some_and(|region| region.executable);
    if !writable().any(in_place) || !loads().any(|segment| segment.executable && runs(segment)) {
        return Ok(None);
    }
    let end = loads().map(|segment| start(segment).saturating_add(segment.p_memsz)).max().unwrap_or(first.end);
    let symbols = locate_symbols(target, &segments, bias, first.start..end)?;
    let tail = |segment: &ProgramHeader| Span {
        address: start(segment).saturating_add(segment.p_filesz),
        len: segment.p_memsz.saturating_sub(segment.p_filesz),
    };
    let whole = |segment: &ProgramHeader| Span { address: start(segment), len: segment.p_memsz };
    Ok(Some(Image {
        first,
        end,
        constants: loads().filter(|segment| !segment.writable).take(MAX_SEGMENTS).map(whole).collect(),
        data: writable().map(whole).collect(),
        zeroed: writable().map(tail).collect(),
        exports: symbols.map(|symbols| Box::new(symbols) as _),
    }))
}
