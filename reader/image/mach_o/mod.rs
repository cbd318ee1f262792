//! 64-bit little-endian Mach-O, read piece by piece like ELF.

mod file;
mod trie;

pub(super) use file::{is_universal, plan};
pub(super) use trie::Trie;

use super::plan::Segment;
use super::{Exports, Image, MAX_SEGMENTS, read_vec};
use crate::Result;
use crate::target::{Region, Span, Target, region_at};
use goblin::mach::constants::{S_ZEROFILL, SECTION_TYPE, VM_PROT_EXECUTE, VM_PROT_READ, VM_PROT_WRITE};
use goblin::mach::header::{Header64, MH_BUNDLE, MH_DYLIB, MH_EXECUTE, MH_MAGIC_64, SIZEOF_HEADER_64};
use goblin::mach::load_command::{
    CommandVariant, LoadCommand, SIZEOF_SECTION_64, SIZEOF_SEGMENT_COMMAND_64, Section64,
};
use scroll::{LE, Pread};

const MAX_COMMAND_BYTES: u32 = 1 << 20;
/// The segment is made read-only once it has been relocated.
const SG_READ_ONLY: u32 = 0x10;

pub(super) fn header(bytes: &[u8]) -> Option<Header64> {
    let header: Header64 = bytes.pread_with(0, LE).ok()?;
    let is_loadable = matches!(header.filetype, MH_EXECUTE | MH_DYLIB | MH_BUNDLE);
    (header.magic == MH_MAGIC_64 && is_loadable && header.sizeofcmds <= MAX_COMMAND_BYTES).then_some(header)
}

/// What the load commands say. Addresses are those of the file, before any slide.
#[derive(Default)]
struct Commands {
    segments: Vec<Segment>,
    zeroed: Vec<Span>,
    /// The file offset and the length of the trie of exports.
    trie: (u32, u32),
    libraries: Vec<String>,
    search_paths: Vec<String>,
}

impl Commands {
    fn parse(mut bytes: &[u8]) -> Self {
        let mut commands = Self::default();
        while let Ok(len) = bytes.pread_with::<u32>(4, LE)
            && let Some((command, rest)) = bytes.split_at_checked(len.max(8) as usize)
        {
            commands.add(command);
            bytes = rest;
        }
        commands
    }

    fn add(&mut self, bytes: &[u8]) {
        let Ok(LoadCommand { command, .. }) = LoadCommand::parse(bytes, &mut 0, LE) else { return };
        let text = |offset: u32| bytes.pread::<&str>(offset as usize).ok().map(String::from);
        match command {
            // `__PAGEZERO` has no rights, and only keeps low addresses free.
            CommandVariant::Segment64(segment) if segment.initprot != 0 => {
                let rights = segment.initprot & !if segment.flags & SG_READ_ONLY != 0 { VM_PROT_WRITE } else { 0 };
                self.segments.push(Segment {
                    address: segment.vmaddr,
                    len: segment.vmsize,
                    offset: segment.fileoff,
                    file_len: segment.filesize,
                    protection: [VM_PROT_READ, VM_PROT_WRITE, VM_PROT_EXECUTE].map(|bit| rights & bit != 0),
                });
                let sections = bytes.get(SIZEOF_SEGMENT_COMMAND_64..).unwrap_or_default();
                let sections = sections.chunks_exact(SIZEOF_SECTION_64).filter_map(|one| one.pread_with(0, LE).ok());
                let zeroed = sections.filter(|section: &Section64| section.flags & SECTION_TYPE == S_ZEROFILL);
                self.zeroed.extend(zeroed.map(|section| Span { address: section.addr, len: section.size }));
            }
            CommandVariant::DyldInfo(info) | CommandVariant::DyldInfoOnly(info) => {
                self.trie = (info.export_off, info.export_size);
            }
            CommandVariant::DyldExportsTrie(data) => self.trie = (data.dataoff, data.datasize),
            CommandVariant::LoadDylib(library) => self.libraries.extend(text(library.dylib.name)),
            CommandVariant::Rpath(search) => self.search_paths.extend(text(search.path)),
            _ => {}
        }
    }
}

/// The image whose header `first` maps, if its segments really lie where that header says.
pub(super) fn loaded_at<'a>(
    target: &dyn Target,
    regions: &[Region],
    first: &'a Region,
    header: &Header64,
) -> Result<Option<Image<'a>>> {
    let commands = read_vec(target, first.start.wrapping_add(SIZEOF_HEADER_64 as u64), header.sizeofcmds as usize)?;
    let Commands { segments, zeroed, trie: (trie_offset, trie_len), .. } = Commands::parse(&commands);
    let Some(text) = segments.iter().find(|segment| segment.offset == 0 && segment.file_len > 0) else {
        return Ok(None);
    };
    let slide = first.start.wrapping_sub(text.address);
    let slid = |span: Span| Span { address: span.address.wrapping_add(slide), ..span };
    let place = |segment: &Segment| slid(Span { address: segment.address, len: segment.len });
    let places = |writable: bool| -> Vec<_> {
        segments.iter().filter(|segment| segment.protection[1] == writable).take(MAX_SEGMENTS).map(place).collect()
    };

    // The kernel forgets which file a page came from once it is written to, so only the code is checked by its file.
    let last = place(text).end().wrapping_sub(1);
    let code_is_whole = region_at(regions, last).is_some_and(|region| {
        let distance = region.start.wrapping_sub(first.start);
        region.executable && region.file_id == first.file_id && region.offset == distance
    });
    let data = places(true);
    let is_writable = |span: &Span| region_at(regions, span.address).is_some_and(|region| region.writable);
    if !code_is_whole || !(data.is_empty() || data.iter().any(is_writable)) {
        return Ok(None);
    }
    let trie = segments.iter().find_map(|segment| {
        let within = u64::from(trie_offset).checked_sub(segment.offset).filter(|&within| within < segment.file_len)?;
        let span = Span { address: place(segment).address.wrapping_add(within), len: trie_len.into() };
        Some(Trie { header: first.start, span })
    });
    Ok(Some(Image {
        first,
        end: segments.iter().map(|segment| place(segment).end()).max().unwrap_or(first.end),
        constants: vec![place(text)],
        data,
        zeroed: zeroed.into_iter().take(MAX_SEGMENTS).map(slid).collect(),
        exports: trie.map(Exports::MachO),
    }))
}
