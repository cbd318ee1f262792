//! The files that describe a loaded image: its own, and its separate debug file.
//!
//! A path proves nothing, since the file may have been replaced. Each is checked against the image before it is used.

use crate::image::elf::Module;
use crate::memory::{PAGE, Target, open_regular};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ReadCache, ReadRef};
use std::borrow::Cow;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Where distributions install debug files.
const DEBUG_FOLDER: &str = "/usr/lib/debug";
/// A larger section counts as absent. The size of a compressed one is only a claim of the file.
pub(super) const MAX_SECTION_BYTES: u64 = 1 << 30;

pub(super) type Elf<'a> = ElfFile64<'a, LittleEndian, &'a ReadCache<File>>;

/// An open file. Only the parts that are asked for are read.
pub(super) struct Contents {
    pub file: File,
    cache: ReadCache<File>,
}

impl Contents {
    fn open(path: &Path) -> Option<Self> {
        let file = open_regular(path).ok()?;
        Some(Self { cache: ReadCache::new(file.try_clone().ok()?), file })
    }

    pub fn parse(&self) -> Option<Elf<'_>> {
        Elf::parse(&self.cache).ok()
    }
}

pub(super) struct ModuleFiles {
    own: Option<Contents>,
    debug: Option<Contents>,
}

impl ModuleFiles {
    pub fn open(target: &dyn Target, module: &Module) -> Self {
        let path = Path::new(&module.first.path);
        let build_id = module.build_id(target);
        let is_own = |contents: &Contents| match &build_id {
            Some(id) => has_build_id(contents, id),
            None => starts_like(contents, target, module),
        };
        let own = (module.first.file_id != 0).then(|| find(target, path, is_own)).flatten();
        let elf = own.as_ref().and_then(Contents::parse);
        if elf.as_ref().is_some_and(has_dwarf) {
            return Self { own, debug: None };
        }
        let by_id = build_id.as_deref().and_then(|id| by_build_id(target, id));
        let debug = by_id.or_else(|| by_debug_link(target, &elf?, path, build_id.as_deref()));
        Self { own, debug }
    }

    /// The debug file first, as it knows the most.
    pub fn parsed(&self) -> Vec<Elf<'_>> {
        self.debug.iter().chain(&self.own).filter_map(Contents::parse).collect()
    }

    pub fn with_dwarf(&self) -> Option<&Contents> {
        self.debug.iter().chain(&self.own).find(|contents| contents.parse().is_some_and(|elf| has_dwarf(&elf)))
    }
}

fn has_dwarf(elf: &Elf) -> bool {
    elf.section_by_name(".debug_info").is_some()
}

/// The file to which `dwz` moved the debug information that `elf` shares with others.
pub(super) fn supplement(target: &dyn Target, elf: &Elf) -> Option<Contents> {
    let (path, id) = elf.gnu_debugaltlink().ok()??;
    let by_path = find(target, Path::new(OsStr::from_bytes(path)), |contents| has_build_id(contents, id));
    by_path.or_else(|| by_build_id(target, id))
}

/// A section's bytes, decompressed. Empty if it is absent or damaged.
pub(super) fn section<'a>(elf: &Elf<'a>, name: &str) -> Cow<'a, [u8]> {
    let data = elf.section_by_name(name).and_then(|section| section.compressed_data().ok());
    let data = data.filter(|data| data.uncompressed_size <= MAX_SECTION_BYTES);
    data.and_then(|data| data.decompress().ok()).unwrap_or_default()
}

fn find(target: &dyn Target, path: &Path, is_right: impl Fn(&Contents) -> bool) -> Option<Contents> {
    target.locate(path).iter().filter_map(|path| Contents::open(path)).find(is_right)
}

fn has_build_id(contents: &Contents, id: &[u8]) -> bool {
    contents.parse().is_some_and(|elf| elf.build_id() == Ok(Some(id)))
}

/// Without a build id, the first page has to tell. It holds the place and size of every segment.
fn starts_like(contents: &Contents, target: &dyn Target, module: &Module) -> bool {
    let mut loaded = [0; PAGE as usize];
    target.read(module.first.start, &mut loaded).is_ok() && contents.cache.read_bytes_at(0, PAGE) == Ok(&loaded[..])
}

fn by_build_id(target: &dyn Target, id: &[u8]) -> Option<Contents> {
    let (first, rest) = id.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    let path = format!("{DEBUG_FOLDER}/.build-id/{first:02x}/{rest}.debug");
    find(target, Path::new(&path), |contents| has_build_id(contents, id))
}

/// `.gnu_debuglink` gives a file name and a checksum. These are the folders that gdb looks in.
fn by_debug_link(target: &dyn Target, elf: &Elf, path: &Path, build_id: Option<&[u8]>) -> Option<Contents> {
    let (name, checksum) = elf.gnu_debuglink().ok()??;
    let folder = path.parent()?;
    let mirrored = PathBuf::from(DEBUG_FOLDER).join(folder.strip_prefix("/").ok()?);
    let is_right = |contents: &Contents| match build_id {
        Some(id) => has_build_id(contents, id) && contents.parse().is_some_and(|elf| has_dwarf(&elf)),
        None => checksum_of(contents) == Some(checksum),
    };
    let mut folders = [folder.to_owned(), folder.join(".debug"), mirrored].into_iter();
    folders.find_map(|folder| find(target, &folder.join(OsStr::from_bytes(name)), is_right))
}

fn checksum_of(contents: &Contents) -> Option<u32> {
    let len = contents.cache.len().ok().filter(|&len| len <= MAX_SECTION_BYTES)?;
    contents.cache.read_bytes_at(0, len).ok().map(crc32fast::hash)
}
