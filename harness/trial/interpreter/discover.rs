//! The interpreters that are on this machine already.

use super::{Interpreter, Origin, probe::probe};
use crate::trial::storage::cache;
use latchrig_base::error::Result;
use latchrig_inspect::os::{OS, Os, interrupt};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use walkdir::{DirEntry, WalkDir};

/// The section of the cache that holds installed interpreters.
pub(super) const PYTHONS: &str = "pythons";

/// Newest first. Anything that is not a working CPython from 3.8 on is passed over.
pub fn on_machine() -> Result<&'static [Arc<Interpreter>]> {
    static FOUND: OnceLock<Vec<Arc<Interpreter>>> = OnceLock::new();
    let found = FOUND.get_or_init(|| {
        let paths = distinct(folders().iter().flat_map(|folder| executables(folder)), PathBuf::as_path);
        let mut found = Vec::new();
        for batch in paths.chunks(8) {
            std::thread::scope(|scope| {
                let probes: Vec<_> = batch.iter().map(|path| scope.spawn(|| probe(path))).collect();
                found.extend(probes.into_iter().filter_map(|probe| probe.join().ok()?.ok().map(Arc::new)));
            });
        }
        let mut found = distinct(found.into_iter(), |interpreter| &interpreter.path);
        // Some installers copy the executable under its other names, where most link it.
        found.dedup_by(|one, other| one.label == other.label && one.path.parent() == other.path.parent());
        found.sort_by(|one, other| other.version.cmp(&one.version));
        found
    });
    interrupt::check().map(|()| found.as_slice())
}

/// The newest of each series and kind of build, oldest series first.
pub fn one_of_each_kind() -> Result<Vec<Arc<Interpreter>>> {
    let mut kinds = HashSet::new();
    let kind = |one: &Interpreter| (one.version.series(), one.kind(), one.origin == Origin::Uv);
    Ok(Vec::from_iter(on_machine()?.iter().filter(|one| kinds.insert(kind(one))).cloned()).into_iter().rev().collect())
}

/// The first of the items that lead to each file.
fn distinct<T>(items: impl Iterator<Item = T>, path: impl Fn(&T) -> &Path) -> Vec<T> {
    use std::os::unix::fs::MetadataExt;
    let mut seen = HashSet::new();
    items.filter(|item| path(item).metadata().is_ok_and(|file| seen.insert((file.dev(), file.ino())))).collect()
}

/// What is in a folder, in order of name. A folder that cannot be read holds nothing.
pub(super) fn listing(folder: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(folder).min_depth(1).max_depth(1).sort_by_file_name();
    entries.into_iter().flatten().map(DirEntry::into_path).collect()
}

fn folders() -> Vec<PathBuf> {
    let home = std::env::home_dir().unwrap_or_default();
    let set = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let data = set("XDG_DATA_HOME").unwrap_or(home.join(".local/share"));
    let registered = std::fs::read_to_string(home.join(".conda/environments.txt")).unwrap_or_default();

    let mut prefixes = listing(&set("UV_PYTHON_INSTALL_DIR").unwrap_or(data.join("uv/python")));
    prefixes.extend(listing(&set("PYENV_ROOT").unwrap_or(home.join(".pyenv")).join("versions")));
    prefixes.extend(set("CONDA_PREFIX").into_iter().chain(registered.lines().map(PathBuf::from)));
    prefixes.extend(listing(&set("MAMBA_ROOT_PREFIX").unwrap_or(home.join("micromamba")).join("envs")));
    // uv puts a folder of its own inside the one that it is given.
    prefixes.extend(cache::entries(PYTHONS).into_iter().flat_map(|entry| [listing(&entry), vec![entry]].concat()));

    // A shim stands for whichever version its manager picks, and those are found in their own folders.
    let path = std::env::var_os("PATH").unwrap_or_default();
    let searched = std::env::split_paths(&path).filter(|folder| folder.is_absolute() && !folder.ends_with("shims"));
    // Apple's python3 may only offer to install the developer tools, and the real one is protected from every reader.
    let searched = searched.filter(|folder| OS != Os::Macos || folder != Path::new("/usr/bin"));
    searched.chain(prefixes.iter().map(|prefix| prefix.join("bin"))).collect()
}

fn executables(folder: &Path) -> Vec<PathBuf> {
    let is_interpreter = |path: &PathBuf| {
        let rest = path.file_name().and_then(|name| name.to_str()?.strip_prefix("python3"));
        rest.is_some_and(|rest| rest.trim_end_matches(['t', 'd']).chars().all(|c| c == '.' || c.is_ascii_digit()))
    };
    listing(folder).into_iter().filter(is_interpreter).collect()
}
