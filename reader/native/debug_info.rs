//! A file's DWARF debug information, loaded one compilation unit at a time.
//!
//! The addr2line crate first reads and indexes every unit. For libc and an interpreter that takes several times as long
//! as all the rest of a dump, while a stack touches only a few units.

use super::files::{Contents, Elf, section};
use super::rules::Bytes;
use super::sections::LazySection;
use gimli::{AttributeValue, DebugInfoOffset, Dwarf, LittleEndian, SectionId, Unit, UnitOffset, UnitRef};
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;
use std::convert::Infallible;

/// These are small beside `.debug_info` and `.debug_line`, and are read whole.
const WHOLE_SECTIONS: [SectionId; 8] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];
/// An inlined call refers to its function, which may refer to its declaration.
const MAX_REFERENCES: u32 = 8;

/// Where an entry lies.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Reference {
    Own(usize),
    /// In the file that `dwz` made.
    Supplement(usize),
}

impl Reference {
    /// What an attribute of an entry of `unit` refers to.
    pub fn new(unit: &Unit<Bytes>, value: AttributeValue<Bytes>) -> Option<Self> {
        match value {
            AttributeValue::UnitRef(offset) => {
                Some(Self::Own(unit.header.debug_info_offset()?.0.checked_add(offset.0)?))
            }
            AttributeValue::DebugInfoRef(offset) => Some(Self::Own(offset.0)),
            AttributeValue::DebugInfoRefSup(offset) => Some(Self::Supplement(offset.0)),
            _ => None,
        }
    }
}

pub(super) struct DebugInfo<'a> {
    info: LazySection<'a>,
    lines: LazySection<'a>,
    whole: FxHashMap<SectionId, Cow<'a, [u8]>>,
    supplement: Option<Box<Self>>,
    /// Where each unit starts, as far as they have been listed. The last is where the listing goes on.
    starts: Vec<usize>,
    loaded: FxHashSet<usize>,
}

impl<'a> DebugInfo<'a> {
    pub fn new(contents: &'a Contents, supplement: Option<&'a Contents>) -> Option<Self> {
        let elf: Elf = contents.parse()?;
        Some(Self {
            info: LazySection::new(contents, &elf, ".debug_info"),
            lines: LazySection::new(contents, &elf, ".debug_line"),
            whole: WHOLE_SECTIONS.into_iter().map(|id| (id, section(&elf, id.name()))).collect(),
            supplement: supplement.and_then(|contents| Self::new(contents, None)).map(Box::new),
            starts: vec![0],
            loaded: FxHashSet::default(),
        })
    }

    fn dwarf(&self) -> Dwarf<Bytes<'_>> {
        let bytes = |id| match id {
            SectionId::DebugInfo => self.info.bytes(),
            SectionId::DebugLine => self.lines.bytes(),
            _ => self.whole.get(&id).map_or(&[][..], |bytes| bytes),
        };
        let Ok(mut dwarf) = Dwarf::load(|id| Ok::<_, Infallible>(Bytes::new(bytes(id), LittleEndian)));
        if let Some(supplement) = &self.supplement {
            dwarf.set_sup(supplement.dwarf());
        }
        dwarf
    }

    /// Loads the unit that starts at `start`, and passes it to `read`.
    pub fn with_unit<T>(&mut self, start: usize, read: impl FnOnce(UnitRef<Bytes>) -> Option<T>) -> Option<T> {
        if self.loaded.insert(start) {
            self.info.fill_record(start)?;
            if let Some(program) = self.line_program_of(start) {
                self.lines.fill_record(program)?;
            }
        }
        let dwarf = self.dwarf();
        let unit = dwarf.unit(dwarf.debug_info.header_from_offset(DebugInfoOffset(start)).ok()?).ok()?;
        read(unit.unit_ref(&dwarf))
    }

    fn line_program_of(&self, start: usize) -> Option<usize> {
        let dwarf = self.dwarf();
        let header = dwarf.debug_info.header_from_offset(DebugInfoOffset(start)).ok()?;
        let abbreviations = dwarf.abbreviations(&header).ok()?;
        let root = header.entry(&abbreviations, header.root_offset()).ok()?;
        match root.attr_value(gimli::DW_AT_stmt_list)? {
            AttributeValue::DebugLineRef(offset) => Some(offset.0),
            _ => None,
        }
    }

    /// The start of the unit that covers each of the sorted `addresses`.
    pub fn units_of(&mut self, addresses: &[u64]) -> Vec<Option<usize>> {
        let mut units = vec![None; addresses.len()];
        let mut indexed = FxHashSet::default();
        let mut headers = self.dwarf().debug_aranges.headers();
        while let Ok(Some(header)) = headers.next() {
            let start = header.debug_info_offset().0;
            indexed.insert(start);
            let mut entries = header.entries();
            while let Ok(Some(entry)) = entries.next() {
                units[covered(addresses, entry.range())].fill(Some(start));
            }
        }
        // Clang writes no index, so its units have to be asked one by one.
        let mut start = 0;
        while units.contains(&None) {
            let Some(end) = self.info.record_end(start) else { break };
            if !indexed.contains(&start) {
                self.with_unit(start, |unit| {
                    let mut ranges = unit.unit_ranges().ok()?;
                    while let Some(range) = ranges.next().ok()? {
                        units[covered(addresses, range)].fill(Some(start));
                    }
                    Some(())
                });
            }
            start = end;
        }
        units
    }

    /// The start of the unit that holds the entry at `offset`.
    fn unit_holding(&mut self, offset: usize) -> Option<usize> {
        while let Some(&last) = self.starts.last().filter(|&&last| last <= offset) {
            self.starts.push(self.info.record_end(last)?);
        }
        self.starts[..self.starts.partition_point(|&start| start <= offset)].last().copied()
    }

    /// The name of a function, mangled if it has such a name.
    pub fn function_name(&mut self, function: Reference) -> Option<String> {
        self.name_within(function, MAX_REFERENCES)
    }

    fn name_within(&mut self, function: Reference, references_left: u32) -> Option<String> {
        let offset = match function {
            Reference::Own(offset) => offset,
            Reference::Supplement(offset) => {
                return self.supplement.as_mut()?.name_within(Reference::Own(offset), references_left);
            }
        };
        let start = self.unit_holding(offset)?;
        let (name, origin) = self.with_unit(start, |unit| {
            let entry = unit.entry(UnitOffset(offset - start)).ok()?;
            let first_of = |names: &[gimli::DwAt]| names.iter().find_map(|&name| entry.attr_value(name));
            let name = first_of(&[gimli::DW_AT_linkage_name, gimli::DW_AT_MIPS_linkage_name, gimli::DW_AT_name]);
            let name = name.and_then(|name| unit.attr_string(name).ok());
            let origin = first_of(&[gimli::DW_AT_abstract_origin, gimli::DW_AT_specification]);
            let origin = origin.and_then(|origin| Reference::new(&unit, origin));
            Some((name.map(|name| name.to_string_lossy().into_owned()), origin))
        })?;
        name.or_else(|| self.name_within(origin?, references_left.checked_sub(1)?))
    }
}

/// The indices of the sorted `addresses` that lie in `range`. A linker moves the ranges of discarded code to 0.
pub(super) fn covered(addresses: &[u64], range: gimli::Range) -> std::ops::Range<usize> {
    if range.begin == 0 || range.end <= range.begin {
        return 0..0;
    }
    let first = addresses.partition_point(|&address| address < range.begin);
    first..addresses.partition_point(|&address| address < range.end)
}
