//! 64-bit little-endian ELF, read piece by piece: goblin's whole-file parser wants more than memory holds.

use super::Image;
use crate::Result;
use crate::target::memory::Fields;
use crate::target::{PAGE, Region, Span, Target, region_at};
use goblin::elf::dynamic::{DT_GNU_HASH, DT_HASH, DT_NULL, DT_STRTAB, DT_SYMTAB};
use goblin::elf::header::{EI_CLASS, EI_DATA, ELFCLASS32, ELFCLASS64, ELFDATA2LSB, ELFMAG, ET_DYN, ET_EXEC};
use goblin::elf64::dynamic::{Dyn, SIZEOF_DYN};
use goblin::elf64::header::{Header, SIZEOF_EHDR};
use goblin::elf64::program_header::{PF_W, PF_X, PT_DYNAMIC, PT_LOAD, ProgramHeader, SIZEOF_PHDR};
use goblin::elf64::sym::{SIZEOF_SYM, Sym};
use scroll::{LE, Pread};
use std::os::unix::fs::FileExt;

const MAX_DYNAMIC_BYTES: u64 = 64 << 10;
const MAX_HASH_CHAIN: usize = 4096;
const MAX_DATA_SEGMENTS: usize = 8;
/// In `e_phnum`, this says that the count is in the first section header.
const MANY_SEGMENTS: u16 = 0xffff;
const SECTION_INFO: u64 = 44;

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

pub(crate) fn file_segments(file: &std::fs::File) -> Option<Vec<ProgramHeader>> {
    let mut bytes = [0; SIZEOF_EHDR];
    file.read_exact_at(&mut bytes, 0).ok()?;
    let header = header(&bytes)?;
    let mut count = u64::from(header.e_phnum);
    if header.e_phnum == MANY_SEGMENTS {
        file.read_exact_at(&mut bytes, header.e_shoff).ok()?;
        count = u64::from(Fields(&bytes).int(SECTION_INFO) as u32);
    }
    let len = count * SIZEOF_PHDR as u64;
    let mut table = vec![0; (len <= file.metadata().ok()?.len()).then_some(len)? as usize];
    file.read_exact_at(&mut table, header.e_phoff).ok()?;
    Some(segments(&table))
}

fn read<const N: usize>(target: &dyn Target, address: u64) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    target.read(address, &mut bytes).map(|()| bytes)
}

fn read_vec(target: &dyn Target, address: u64, len: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; len];
    target.read(address, &mut bytes).map(|()| bytes)
}

/// The image whose header `first` maps, if its segments really lie where that header says.
pub(super) fn loaded_at<'a>(target: &dyn Target, regions: &[Region], first: &'a Region) -> Result<Option<Image<'a>>> {
    let header = header(&read::<SIZEOF_EHDR>(target, first.start)?);
    let Some(header) = header.filter(|header| matches!(header.e_type, ET_EXEC | ET_DYN)) else { return Ok(None) };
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
    let loads = || segments.iter().filter(|segment| segment.p_type == PT_LOAD);
    let Some(lowest) = loads().next() else { return Ok(None) };
    let bias = first.start.wrapping_sub(lowest.p_vaddr / PAGE * PAGE);
    let start = |segment: &ProgramHeader| bias.wrapping_add(segment.p_vaddr);

    let writable = || loads().filter(|segment| segment.p_flags & PF_W != 0).take(MAX_DATA_SEGMENTS);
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
    let symbols = match segments.iter().find(|segment| segment.p_type == PT_DYNAMIC) {
        Some(dynamic) => {
            let table = read_vec(target, start(dynamic), dynamic.p_filesz.min(MAX_DYNAMIC_BYTES) as usize);
            crate::error::unless_torn(table)?.and_then(|table| Symbols::locate(&table, bias, first.start..end))
        }
        None => None,
    };
    let tail = |segment: &ProgramHeader| Span {
        address: start(segment).saturating_add(segment.p_filesz),
        len: segment.p_memsz.saturating_sub(segment.p_filesz),
    };
    let data = writable().map(|segment| Span { address: start(segment), len: segment.p_memsz }).collect();
    Ok(Some(Image { first, end, data, zeroed: writable().map(tail).collect(), symbols }))
}

/// The dynamic symbol table, which survives stripping because the loader needs it.
pub(super) struct Symbols {
    bias: u64,
    table: u64,
    names: u64,
    hash: Hash,
}

enum Hash {
    Gnu(u64),
    Classic(u64),
}

impl Symbols {
    fn locate(dynamic: &[u8], bias: u64, image: std::ops::Range<u64>) -> Option<Self> {
        let entry = |tag| {
            let entries = dynamic.chunks_exact(SIZEOF_DYN).filter_map(|entry| entry.pread_with::<Dyn>(0, LE).ok());
            let value = entries.take_while(|entry| entry.d_tag != DT_NULL).find(|entry| entry.d_tag == tag)?.d_val;
            // glibc relocates these in place, and musl does not.
            Some(if image.contains(&value) { value } else { value.wrapping_add(bias) })
        };
        let hash = entry(DT_GNU_HASH).map(Hash::Gnu).or_else(|| entry(DT_HASH).map(Hash::Classic))?;
        Some(Self { bias, table: entry(DT_SYMTAB)?, names: entry(DT_STRTAB)?, hash })
    }

    pub fn find(&self, target: &dyn Target, name: &str) -> Result<Option<u64>> {
        let entry =
            |table: u64, index: u32| read(target, table.wrapping_add(4 * u64::from(index))).map(u32::from_le_bytes);
        match self.hash {
            Hash::Gnu(table) => {
                let head = read::<12>(target, table)?;
                let [buckets, first_hashed, bloom_words] = [0, 4, 8].map(|at| Fields(&head).int(at) as u32);
                let hash = name.bytes().fold(5381u32, |hash, byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
                let Some(bucket) = hash.checked_rem(buckets) else { return Ok(None) };
                let bucket_table = table.wrapping_add(16 + 8 * u64::from(bloom_words));
                let chain = bucket_table.wrapping_add(4 * u64::from(buckets));
                let first = entry(bucket_table, bucket)?;
                for index in (first..u32::MAX).take(MAX_HASH_CHAIN).take_while(|_| first >= first_hashed.max(1)) {
                    let link = entry(chain, index - first_hashed)?;
                    if link | 1 == hash | 1
                        && let Some(address) = self.defined(target, index, name)?
                    {
                        return Ok(Some(address));
                    }
                    if link & 1 == 1 {
                        break;
                    }
                }
            }
            Hash::Classic(table) => {
                let buckets = entry(table, 0)?;
                let Some(bucket) = classic_hash(name).checked_rem(buckets) else { return Ok(None) };
                let chain = table.wrapping_add(8 + 4 * u64::from(buckets));
                let mut index = entry(table.wrapping_add(8), bucket)?;
                for _ in 0..MAX_HASH_CHAIN {
                    if index == 0 {
                        break;
                    }
                    if let Some(address) = self.defined(target, index, name)? {
                        return Ok(Some(address));
                    }
                    index = entry(chain, index)?;
                }
            }
        }
        Ok(None)
    }

    fn defined(&self, target: &dyn Target, index: u32, name: &str) -> Result<Option<u64>> {
        let bytes = read::<SIZEOF_SYM>(target, self.table.wrapping_add(u64::from(index) * SIZEOF_SYM as u64))?;
        let Some(symbol) = bytes.pread_with::<Sym>(0, LE).ok().filter(|symbol| symbol.st_shndx != 0) else {
            return Ok(None);
        };
        let found = read_vec(target, self.names.wrapping_add(symbol.st_name.into()), name.len() + 1)?;
        Ok((found.strip_suffix(&[0]) == Some(name.as_bytes())).then(|| self.bias.wrapping_add(symbol.st_value)))
    }
}

fn classic_hash(name: &str) -> u32 {
    name.bytes().fold(0u32, |hash, byte| {
        let hash = (hash << 4).wrapping_add(byte.into());
        (hash ^ (hash >> 24 & 0xf0)) & 0x0fff_ffff
    })
}
