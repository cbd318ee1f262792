//! Searching a project's files for secrets, so that output which shows one is redacted.

use super::files::read_start;
use std::path::{Path, PathBuf};

pub(super) fn learn_secrets_in(root: &Path, path: &Path) {
    if let Some(contents) = read_start(path) {
        learn_secrets_of(root, path, &contents);
    }
}

pub(super) fn learn_secrets_of(root: &Path, path: &Path, contents: &[u8]) {
    let name = path.strip_prefix(root).ok().or(path.file_name().map(Path::new)).unwrap_or(path);
    // A setting such as `APP=shop.wsgi` gives nothing away that the project's file names do not.
    let names_own_file = |value: &str| {
        let module = root.join(value.split(':').next().unwrap_or(value).replace('.', "/"));
        let is_inside = Path::new(value).is_relative() || Path::new(value).starts_with(root);
        is_inside && [root.join(value), module.with_extension("py"), module].iter().any(|path| path.exists())
    };
    crate::redaction::learn_from_file(name, contents, &names_own_file);
}

/// The `.env` of `root` and of each folder above it, which is where python-dotenv looks.
pub(super) fn dotenv_files_for(root: &Path) -> impl Iterator<Item = PathBuf> {
    root.ancestors().map(|folder| folder.join(".env")).filter(|path| path.is_file())
}
