//! 64-bit little-endian ELF, read piece by piece: goblin's whole-file parser wants more than memory holds.

mod file;
mod module;
mod symbols;

pub(crate) use file::{file_segments, plan};
pub(crate) use module::Module;
pub(super) use symbols::Symbols;

use super::{Exports, Image, MAX_SEGMENTS, read_vec};
use crate::Result;
use crate::target::{PAGE, Region, Span, Target, region_at};
use goblin::elf::dynamic::DT_NULL;
use goblin::elf::header::{EI_CLASS, EI_DATA, ELFCLASS32, ELFCLASS64, ELFDATA2LSB, ELFMAG, ET_DYN, ET_EXEC};
use goblin::elf64::dynamic::{Dyn, SIZEOF_DYN};
use goblin::elf64::header::{Header, SIZEOF_EHDR};
use goblin::elf64::program_header::{PF_W, PF_X, PT_DYNAMIC, PT_LOAD, ProgramHeader, SIZEOF_PHDR};
use scroll::{LE, Pread};

const MAX_DYNAMIC_BYTES: u64 = 64 << 10;

pub(crate) fn header(bytes: &[u8]) -> Option<Header> {
    let ident = bytes.get(..SIZEOF_EHDR)?;
    (ident.starts_with(ELFMAG) && ident[EI_CLASS] == ELFCLASS64 && ident[EI_DATA] == ELFDATA2LSB).then_some(())?;
    bytes.pread(0).ok()
}

pub(crate) fn is_32_bit(bytes: &[u8]) -> bool {
    bytes.starts_with(ELFMAG) && bytes.get(EI_CLASS) == Some(&ELFCLASS32)
}

fn segments(table: &[u8]) -> Vec<ProgramHeader> {
    table.chunks_exact(SIZEOF_PHDR).filter_map(|entry| entry.pread_with(0, LE).ok()).collect()
}

/// The values of the entries with this tag in a dynamic section.
fn dynamic_values(dynamic: &[u8], tag: u64) -> impl Iterator<Item = u64> {
    let entries = dynamic.chunks_exact(SIZEOF_DYN).filter_map(|entry| entry.pread_with::<Dyn>(0, LE).ok());
    entries.take_while(|entry| entry.d_tag != DT_NULL).filter(move |entry| entry.d_tag == tag).map(|entry| entry.d_val)
}

/// The program headers of the image whose header `first` maps, and what the loader added to their addresses.
fn loaded_segments(
    target: &dyn Target,
    regions: &[Region],
    first: &Region,
    header: &Header,
) -> Result<Option<(Vec<ProgramHeader>, u64)>> {
    if !matches!(header.e_type, ET_EXEC | ET_DYN) {
        return Ok(None);
    }
    // patchelf can move the table to a segment of its own, so look for the mapping that holds this file offset.
    let holds_table = |region: &&Region| {
        region.file_id == first.file_id && header.e_phoff.checked_sub(region.offset).is_some_and(|at| at < region.len())
    };
    let Some(holder) =
        regions[regions.partition_point(|region| region.start < first.start)..].iter().take(64).find(holds_table)
    else {
        return Ok(None);
    };
    let table = holder.start + (header.e_phoff - holder.offset);
    let segments = segments(&read_vec(target, table, usize::from(header.e_phnum.min(1024)) * SIZEOF_PHDR)?);
    let Some(lowest) = segments.iter().find(|segment| segment.p_type == PT_LOAD) else { return Ok(None) };
    let bias = first.start.wrapping_sub(lowest.p_vaddr / PAGE * PAGE);
    Ok(Some((segments, bias)))
}

fn locate_symbols(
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
pub(super) fn loaded_at<'a>(
    target: &dyn Target,
    regions: &[Region],
    first: &'a Region,
    header: &Header,
) -> Result<Option<Image<'a>>> {
    let Some((segments, bias)) = loaded_segments(target, regions, first, header)? else { return Ok(None) };
    let loads = || segments.iter().filter(|segment| segment.p_type == PT_LOAD);
    let start = |segment: &ProgramHeader| bias.wrapping_add(segment.p_vaddr);

    let writable = || loads().filter(|segment| segment.p_flags & PF_W != 0).take(MAX_SEGMENTS);
    let in_place = |segment: &ProgramHeader| {
        region_at(regions, start(segment)).is_some_and(|region| {
            region.file_id == first.file_id
                && region.offset.wrapping_add(start(segment) - region.start) == segment.p_offset
        })
    };
    let runs = |segment: &ProgramHeader| region_at(regions, start(segment)).is_some_and(|region| region.executable);
    if !writable().any(in_place) || !loads().any(|segment| segment.p_flags & PF_X != 0 && runs(segment)) {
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
        constants: loads().filter(|segment| segment.p_flags & PF_W == 0).take(MAX_SEGMENTS).map(whole).collect(),
        data: writable().map(whole).collect(),
        zeroed: writable().map(tail).collect(),
        exports: symbols.map(Exports::Elf),
    }))
}
