//! The header and the load commands of a Mach-O image.

use crate::image::loaded::entries;
use crate::image::plan::Segment;
use crate::memory::Span;
use object::macho::{self, MachHeader64, Section64, VM_PROT_EXECUTE, VM_PROT_READ, VM_PROT_WRITE};
use object::read::macho::{LoadCommandData, LoadCommandVariant, MachHeader};
use object::{LittleEndian as LE, pod};

const MAX_COMMAND_BYTES: u32 = 1 << 20;

pub(in crate::image) type Header = MachHeader64<LE>;

pub(in crate::image) fn header(bytes: &[u8]) -> Option<Header> {
    let (header, _) = pod::from_bytes::<Header>(bytes).ok()?;
    let is_loadable = matches!(header.filetype(LE), macho::MH_EXECUTE | macho::MH_DYLIB | macho::MH_BUNDLE);
    (header.magic() == macho::MH_CIGAM_64 && is_loadable && header.sizeofcmds(LE) <= MAX_COMMAND_BYTES)
        .then_some(*header)
}

/// The length of the header and the load commands together.
pub(super) fn with_commands_len(header: &Header) -> usize {
    size_of::<Header>() + header.sizeofcmds(LE) as usize
}

/// What the load commands say. Addresses are those of the file, before any slide.
#[derive(Default)]
pub(super) struct Commands {
    pub segments: Vec<Segment>,
    pub zeroed: Vec<Span>,
    /// The file offset and the length of the trie of exports.
    pub trie: (u32, u32),
    pub libraries: Vec<String>,
    pub search_paths: Vec<String>,
}

impl Commands {
    /// `bytes` start with the header.
    pub fn parse(header: &Header, bytes: &[u8]) -> Self {
        let mut commands = Self::default();
        for command in header.load_commands(LE, bytes, 0).into_iter().flatten().map_while(Result::ok) {
            commands.add(command);
        }
        commands
    }

    fn add(&mut self, command: LoadCommandData<LE>) {
        let text = |place| command.string(LE, place).ok().map(|text| String::from_utf8_lossy(text).into_owned());
        match command.variant() {
            // `__PAGEZERO` has no rights, and only keeps low addresses free.
            Ok(LoadCommandVariant::Segment64(segment, sections)) if segment.initprot.get(LE).0 != 0 => {
                let may = |right| segment.initprot.get(LE).contains(right);
                // Such a segment is made read-only once it has been relocated.
                let is_read_only = segment.flags.get(LE).contains(macho::SG_READ_ONLY);
                self.segments.push(Segment {
                    address: segment.vmaddr.get(LE),
                    len: segment.vmsize.get(LE),
                    offset: segment.fileoff.get(LE),
                    file_len: segment.filesize.get(LE),
                    protection: [may(VM_PROT_READ), may(VM_PROT_WRITE) && !is_read_only, may(VM_PROT_EXECUTE)],
                });
                let sections = entries::<Section64<LE>>(sections).iter();
                let zeroed = sections.filter(|section| section.flags.get(LE).typ() == macho::S_ZEROFILL);
                self.zeroed
                    .extend(zeroed.map(|section| Span { address: section.addr.get(LE), len: section.size.get(LE) }));
            }
            Ok(LoadCommandVariant::DyldInfo(info)) => self.trie = (info.export_off.get(LE), info.export_size.get(LE)),
            Ok(LoadCommandVariant::LinkeditData(data)) if command.cmd() == macho::LC_DYLD_EXPORTS_TRIE => {
                self.trie = (data.dataoff.get(LE), data.datasize.get(LE));
            }
            Ok(LoadCommandVariant::Dylib(library)) if command.cmd() == macho::LC_LOAD_DYLIB => {
                self.libraries.extend(text(library.dylib.name));
            }
            Ok(LoadCommandVariant::Rpath(search)) => self.search_paths.extend(text(search.path)),
            _ => {}
        }
    }
}
