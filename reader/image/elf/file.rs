//! An ELF file that has not been loaded.

use super::headers::{MAX_DYNAMIC_BYTES, PROGRAM_HEADER_LEN, ProgramHeader, dynamic_values, header, segments};
use crate::image::loaded::HEADER_LEN;
use crate::image::plan::{Plan, Segment, read_at};
use crate::memory::Fields;
use object::LittleEndian as LE;
use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, DT_STRTAB, EM_AARCH64, ET_EXEC, PN_XNUM, PT_DYNAMIC, PT_LOAD};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// Where the first section header holds the number of segments, if `e_phnum` is too small for it.
const SECTION_INFO: u64 = 44;
/// Sixteen times the mappings that Linux allows a process by default.
const MAX_FILE_SEGMENTS: u64 = 1 << 20;
const MAX_STRING: usize = 16 << 10;

pub(crate) fn file_segments(file: &File) -> Option<Vec<ProgramHeader>> {
    let header = header(&read_at(file, 0, HEADER_LEN as u64)?)?;
    let mut count = u64::from(header.e_phnum.get(LE));
    if header.e_phnum.get(LE) == PN_XNUM {
        count = u64::from(Fields(&read_at(file, header.e_shoff.get(LE), SECTION_INFO + 4)?).int(SECTION_INFO) as u32);
    }
    Some(segments(&read_at(file, header.e_phoff.get(LE), count.min(MAX_FILE_SEGMENTS) * PROGRAM_HEADER_LEN as u64)?))
}

/// `origin` is the folder that holds the file.
pub(crate) fn plan(file: &File, origin: &Path) -> Option<Plan> {
    let (header, all) = (header(&read_at(file, 0, HEADER_LEN as u64)?)?, file_segments(file)?);
    let segment = |load: &ProgramHeader| Segment {
        address: load.p_vaddr,
        len: load.p_memsz,
        offset: load.p_offset,
        file_len: load.p_filesz,
        protection: [load.readable, load.writable, load.executable],
    };
    let segments: Vec<_> = all.iter().filter(|segment| segment.p_type == PT_LOAD).map(segment).collect();
    let dynamic = all.iter().find(|segment| segment.p_type == PT_DYNAMIC);
    let dynamic = dynamic.and_then(|at| read_at(file, at.p_offset, at.p_filesz.min(MAX_DYNAMIC_BYTES)));
    let dynamic = dynamic.unwrap_or_default();
    let table = dynamic_values(&dynamic, DT_STRTAB).next();
    let table = table.and_then(|address| segments.iter().find_map(|segment| segment.offset_of(address)));
    let strings = |tag| dynamic_values(&dynamic, tag).filter_map(|at| string(file, table?.checked_add(at)?));

    // The loader's order. Its cache is left out: the usual folders stand in for it.
    let runpath = strings(DT_RUNPATH).next();
    let rpath = strings(DT_RPATH).next().filter(|_| runpath.is_none());
    let machine = if header.e_machine.get(LE) == EM_AARCH64 { "aarch64" } else { "x86_64" };
    let usual = format!("/usr/local/lib:/usr/local/lib64:/usr/lib/{machine}-linux-gnu:/usr/lib64:/usr/lib:/lib64:/lib");
    let lists = [rpath, std::env::var("LD_LIBRARY_PATH").ok(), runpath, Some(usual)];
    let expand = |path: &str| match path.strip_prefix("$ORIGIN").or(path.strip_prefix("${ORIGIN}")) {
        Some(rest) => origin.join(rest.trim_start_matches('/')),
        None => PathBuf::from(path),
    };
    let libpython = strings(DT_NEEDED).find(|name| Plan::is_libpython(name)).map(|name| {
        let folders = lists.iter().flatten().flat_map(|list| list.split(':')).filter(|folder| !folder.is_empty());
        if name.contains('/') { vec![expand(&name)] } else { folders.map(|at| expand(at).join(&name)).collect() }
    });
    Some(Plan { movable: header.e_type.get(LE) != ET_EXEC, start: 0, segments, libpython })
}

fn string(file: &File, offset: u64) -> Option<String> {
    let mut bytes = vec![0; MAX_STRING];
    let len = file.read_at(&mut bytes, offset).ok()?;
    Some(String::from_utf8_lossy(&bytes[..memchr::memchr(0, &bytes[..len])?]).into_owned())
}
