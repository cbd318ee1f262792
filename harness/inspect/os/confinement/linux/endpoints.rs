//! Finds the files that lead out of a launch even on a read-only mount: Unix sockets, named pipes and disks.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::FileType;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// Deep enough for `/run/postgresql/.s.PGSQL.5432` and `/dev/mapper/root`, and short of the media that desktops mount.
const SEARCH_DEPTH: usize = 2;

/// The Unix sockets on which a server may be listening. A server in another container shares one as a mount point.
pub fn server_sockets(mount_points: &[PathBuf]) -> BTreeSet<PathBuf> {
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let names: BTreeSet<_> = table.split(|&byte| byte == b'\n').skip(1).filter_map(bound_path).collect();
    let (absolute, relative): (Vec<&Path>, _) = names.into_iter().partition(|name| name.is_absolute());
    let mut paths: Vec<_> = absolute.into_iter().map(PathBuf::from).collect();
    if !relative.is_empty() {
        // The table has the name as its server gave it, and does not say who that was.
        let processes = procfs::process::all_processes().into_iter().flatten();
        let folders: BTreeSet<_> = processes.filter_map(|process| process.ok()?.cwd().ok()).collect();
        paths.extend(folders.iter().flat_map(|folder| relative.iter().map(|name| folder.join(name))));
    }
    paths.extend_from_slice(mount_points);
    real_paths(paths, |kind| kind.is_socket())
}

/// The sockets, named pipes and disks in the system's folders for them.
pub fn of_the_system() -> BTreeSet<PathBuf> {
    let entries = ["/run", "/dev"].into_iter().flat_map(|folder| WalkDir::new(folder).max_depth(SEARCH_DEPTH));
    // The links in /dev lead to files that are found anyway, or to our own descriptors.
    let entries = entries.flatten().filter(|entry| !entry.file_type().is_symlink());
    let is_endpoint = |kind: FileType| kind.is_socket() || kind.is_fifo() || kind.is_block_device();
    real_paths(entries.map(walkdir::DirEntry::into_path).collect(), is_endpoint)
}

/// The eighth and last field of a row, which may hold spaces. An abstract name begins with `@`.
fn bound_path(row: &[u8]) -> Option<&Path> {
    let mut rest = row;
    for _ in 0..7 {
        rest = rest.trim_ascii_start().splitn(2, |&byte| byte == b' ').nth(1)?;
    }
    (!rest.starts_with(b"@")).then(|| Path::new(OsStr::from_bytes(rest)))
}

fn real_paths(paths: Vec<PathBuf>, is_wanted: impl Fn(FileType) -> bool) -> BTreeSet<PathBuf> {
    let wanted = paths.into_iter().filter(|path| path.metadata().is_ok_and(|found| is_wanted(found.file_type())));
    wanted.filter_map(|path| path.canonicalize().ok()).collect()
}
