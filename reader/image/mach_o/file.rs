//! A Mach-O file, thin or universal, that has not been loaded.

use super::{Commands, header};
use crate::image::plan::{Plan, read_at};
use goblin::mach::cputype::{CPU_TYPE_ARM64, CPU_TYPE_X86_64};
use goblin::mach::fat::FAT_MAGIC;
use goblin::mach::header::{Header64, SIZEOF_HEADER_64};
use scroll::{BE, Pread};
use std::fs::File;
use std::path::{Path, PathBuf};

/// The form of a universal file whose offsets take 64 bits.
const FAT_MAGIC_64: u32 = FAT_MAGIC + 1;
/// A Java class has the same magic, followed by a version of at least 45 where this has its count.
const MAX_SLICES: u32 = 32;

pub(in crate::image) fn is_universal(start: &[u8]) -> bool {
    let field = |offset| start.pread_with::<u32>(offset, BE).unwrap_or(0);
    matches!(field(0), FAT_MAGIC | FAT_MAGIC_64) && field(4) <= MAX_SLICES
}

/// Where each image of the file starts.
fn slices(file: &File) -> Option<Vec<u64>> {
    let start = read_at(file, 0, 8)?;
    if !is_universal(&start) {
        return Some(vec![0]);
    }
    let (is_wide, count) = (start.starts_with(&FAT_MAGIC_64.to_be_bytes()), start.pread_with::<u32>(4, BE).ok()?);
    let entry_len = if is_wide { 32 } else { 20 };
    let offset = |entry: &[u8]| match is_wide {
        true => entry.pread_with::<u64>(8, BE).ok(),
        false => entry.pread_with::<u32>(8, BE).ok().map(u64::from),
    };
    read_at(file, 8, u64::from(count) * entry_len)?.chunks_exact(entry_len as usize).map(offset).collect()
}

/// Of a universal file, this takes the image for our own processor, or else the first 64-bit one.
pub(in crate::image) fn plan(file: &File, origin: &Path) -> Option<Plan> {
    let ours = if std::env::consts::ARCH == "aarch64" { CPU_TYPE_ARM64 } else { CPU_TYPE_X86_64 };
    let image = |start| Some((start, header(&read_at(file, start, SIZEOF_HEADER_64 as u64)?)?));
    let images = slices(file)?.into_iter().filter_map(image);
    let (start, header) = images.min_by_key(|(_, header): &(u64, Header64)| header.cputype != ours)?;
    let commands = Commands::parse(&read_at(file, start + SIZEOF_HEADER_64 as u64, header.sizeofcmds.into())?);

    let expand = |path: &str| match path.strip_prefix("@loader_path").or(path.strip_prefix("@executable_path")) {
        Some(rest) => origin.join(rest.trim_start_matches('/')),
        None => PathBuf::from(path),
    };
    let libpython = commands.libraries.iter().find(|path| Plan::is_libpython(path)).map(|path| {
        match path.strip_prefix("@rpath/").filter(|_| !commands.search_paths.is_empty()) {
            Some(name) => commands.search_paths.iter().map(|folder| expand(folder).join(name)).collect(),
            None => vec![expand(path)],
        }
    });
    Some(Plan { movable: true, start, segments: commands.segments, libpython })
}
