//! Chooses a temporary folder in which targets work, since `TMPDIR` is not always one.

use crate::trial::storage::cache;
use crate::trial::storage::scratch::PREFIX;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// The longest path of a Unix socket on macOS. Linux allows four bytes more.
const MAX_SOCKET_PATH: usize = 103;
/// A trial's folder is the target's `TMPDIR`, and `multiprocessing` puts a socket two levels below that.
const MAX_PARENT_PATH: usize = MAX_SOCKET_PATH - "/latchrig-XXXXXX/pymp-XXXXXXXX/listener-XXXXXXXX".len();

/// `preferred` or `TMPDIR`, unless a scenario would fail there through no fault of the subject.
pub fn choose(preferred: Option<&Path>) -> PathBuf {
    static USUAL: LazyLock<PathBuf> = LazyLock::new(first_usable);
    let preferred = preferred.and_then(|folder| folder.canonicalize().ok());
    preferred.filter(|folder| has_usable_path(folder) && allows_programs(folder)).unwrap_or_else(|| USUAL.clone())
}

fn first_usable() -> PathBuf {
    let usual = [std::env::temp_dir(), "/tmp".into(), "/var/tmp".into()];
    // Without links, so that paths in the maps and in the truth agree.
    let candidates = usual.into_iter().chain(cache::root()).filter_map(|folder| folder.canonicalize().ok());
    let candidates: Vec<_> = candidates.filter(|folder| has_usable_path(folder)).collect();
    let best = candidates.iter().find(|folder| allows_programs(folder));
    best.or(candidates.first()).cloned().unwrap_or_else(|| "/tmp".into())
}

/// `LD_PRELOAD` splits at a space or a colon and expands a `$`, and the kernel's list of mappings escapes a line break.
fn has_usable_path(folder: &Path) -> bool {
    let is_special = |character: char| character.is_whitespace() || character.is_control() || ":;$".contains(character);
    folder.to_str().is_some_and(|path| path.len() <= MAX_PARENT_PATH && !path.contains(is_special))
}

/// Whether a program can be written there and run. On a `noexec` mount, no file counts as executable.
fn allows_programs(folder: &Path) -> bool {
    let probe = tempfile::Builder::new().prefix(PREFIX).permissions(Permissions::from_mode(0o700)).tempfile_in(folder);
    probe.is_ok_and(|probe| nix::unistd::access(probe.path(), nix::unistd::AccessFlags::X_OK).is_ok())
}
