//! An ELF file that has not been loaded.

use super::{MAX_DYNAMIC_BYTES, dynamic_values, header, segments};
use crate::image::plan::{Plan, Segment, read_at};
use crate::target::memory::Fields;
use goblin::elf::dynamic::{DT_NEEDED, DT_RPATH, DT_RUNPATH, DT_STRTAB};
use goblin::elf::header::{EM_AARCH64, ET_EXEC};
use goblin::elf64::header::SIZEOF_EHDR;
use goblin::elf64::program_header::{PF_R, PF_W, PF_X, PT_DYNAMIC, PT_LOAD, ProgramHeader, SIZEOF_PHDR};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// In `e_phnum`, this says that the count is in the first section header.
const MANY_SEGMENTS: u16 = 0xffff;
const SECTION_INFO: u64 = 44;
/// Sixteen times the mappings that Linux allows a process by default.
const MAX_FILE_SEGMENTS: u64 = 1 << 20;
const MAX_STRING: usize = 16 << 10;

pub(crate) fn file_segments(file: &File) -> Option<Vec<ProgramHeader>> {
    let header = header(&read_at(file, 0, SIZEOF_EHDR as u64)?)?;
    let mut count = u64::from(header.e_phnum);
    if header.e_phnum == MANY_SEGMENTS {
        count = u64::from(Fields(&read_at(file, header.e_shoff, SECTION_INFO + 4)?).int(SECTION_INFO) as u32);
    }
    Some(segments(&read_at(file, header.e_phoff, count.min(MAX_FILE_SEGMENTS) * SIZEOF_PHDR as u64)?))
}

/// `origin` is the folder that holds the file.
pub(crate) fn plan(file: &File, origin: &Path) -> Option<Plan> {
    let (header, all) = (header(&read_at(file, 0, SIZEOF_EHDR as u64)?)?, file_segments(file)?);
    let segment = |load: &ProgramHeader| Segment {
        address: load.p_vaddr,
        len: load.p_memsz,
        offset: load.p_offset,
        file_len: load.p_filesz,
        protection: [PF_R, PF_W, PF_X].map(|bit| load.p_flags & bit != 0),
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
    let machine = if header.e_machine == EM_AARCH64 { "aarch64" } else { "x86_64" };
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
    Some(Plan { movable: header.e_type != ET_EXEC, start: 0, segments, libpython })
}

fn string(file: &File, offset: u64) -> Option<String> {
    let mut bytes = vec![0; MAX_STRING];
    let len = file.read_at(&mut bytes, offset).ok()?;
    Some(String::from_utf8_lossy(&bytes[..memchr::memchr(0, &bytes[..len])?]).into_owned())
}
