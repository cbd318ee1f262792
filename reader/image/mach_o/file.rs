//! A Mach-O file, thin or universal, that has not been loaded.

use super::commands::{Commands, Header, header, with_commands_len};
use crate::image::loaded::entries;
use crate::image::plan::{Plan, read_at};
use object::macho::{CPU_TYPE_ARM64, CPU_TYPE_X86_64, FAT_MAGIC, FAT_MAGIC_64, FatHeader};
use object::read::macho::{FatArch, FatArch32, FatArch64, MachOFatFile};
use object::{BigEndian as BE, LittleEndian as LE, ReadCache};
use std::fs::File;
use std::path::{Path, PathBuf};

/// A Java class has the same magic, followed by a version of at least 45 where this has its count.
const MAX_SLICES: u32 = 32;

pub(in crate::image) fn is_universal(start: &[u8]) -> bool {
    let Some(header) = entries::<FatHeader>(start).first() else { return false };
    matches!(header.magic.get(BE), FAT_MAGIC | FAT_MAGIC_64) && header.nfat_arch.get(BE) <= MAX_SLICES
}

/// Where each image of the file starts.
fn slices(file: &File) -> Option<Vec<u64>> {
    if !is_universal(&read_at(file, 0, size_of::<FatHeader>() as u64)?) {
        return Some(vec![0]);
    }
    starts::<FatArch32>(file).or_else(|| starts::<FatArch64>(file))
}

fn starts<Entry: FatArch>(file: &File) -> Option<Vec<u64>> {
    let cache = ReadCache::new(file);
    let universal = MachOFatFile::<Entry>::parse(&cache).ok()?;
    Some(universal.arches().iter().map(|entry| entry.offset().into()).collect())
}

/// Of a universal file, this takes the image for our own processor, or else the first 64-bit one.
pub(in crate::image) fn plan(file: &File, origin: &Path) -> Option<Plan> {
    let ours = if std::env::consts::ARCH == "aarch64" { CPU_TYPE_ARM64 } else { CPU_TYPE_X86_64 };
    let image = |start| Some((start, header(&read_at(file, start, size_of::<Header>() as u64)?)?));
    let images = slices(file)?.into_iter().filter_map(image);
    let (start, header) = images.min_by_key(|(_, header): &(u64, Header)| header.cputype.get(LE) != ours)?;
    let commands = Commands::parse(&header, &read_at(file, start, with_commands_len(&header) as u64)?);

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
