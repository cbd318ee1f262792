//! Searching a project's files for secrets, so that output which shows one is redacted.

use super::files::read_start;
use latchrig_base::redaction::{is_dotenv, is_source, learn_from_file, learn_from_withheld_file};
use std::path::{Path, PathBuf};

/// A file `is_withheld` if a bundle leaves it out as private.
pub(super) fn learn_secrets_in(root: &Path, path: &Path, is_withheld: bool) {
    if let Some(contents) = read_start(path) {
        learn_secrets_of(root, path, &contents, is_withheld);
    }
}

pub(super) fn learn_secrets_of(root: &Path, path: &Path, contents: &[u8], is_withheld: bool) {
    let name = path.strip_prefix(root).ok().or(path.file_name().map(Path::new)).unwrap_or(path);
    // A setting such as `APP=shop.wsgi` gives nothing away that the project's file names do not.
    let names_own_file = |value: &str| {
        let module = root.join(value.split(':').next().unwrap_or(value).replace('.', "/"));
        let is_inside = Path::new(value).is_relative() || Path::new(value).starts_with(root);
        is_inside && [root.join(value), module.with_extension("py"), module].iter().any(|path| path.exists())
    };
    learn_from_file(name, contents, &names_own_file);
    if is_withheld {
        learn_from_withheld_file(name, contents, &names_own_file);
    }
    if is_source(name, contents) {
        for dotenv in outside_dotenv_files(root, &String::from_utf8_lossy(contents)) {
            let name = Path::new(dotenv.file_name().unwrap_or_default());
            learn_from_file(name, &read_start(&dotenv).unwrap_or_default(), &names_own_file);
        }
    }
}

/// The dotenv files outside the project that `source` names, by a path or as a file of a folder above `root`.
/// Their reads are not seen.
fn outside_dotenv_files(root: &Path, source: &str) -> Vec<PathBuf> {
    let words = source.split(|character: char| character.is_whitespace() || "'\"".contains(character));
    let paths = words.filter(|word| word.contains("env")).map(Path::new).filter(|path| is_dotenv(path));
    // Whatever plain `.env` is read above the root is watched.
    let paths = paths.filter(|path| *path != Path::new(".env"));
    let candidates = paths.flat_map(|path| match path.strip_prefix("~") {
        Ok(in_home) => Vec::from_iter(std::env::home_dir().map(|home| home.join(in_home))),
        Err(_) => root.ancestors().map(|folder| folder.join(path)).collect(),
    });
    candidates.filter_map(|path| path.canonicalize().ok()).filter(|path| !path.starts_with(root)).collect()
}

/// The `.env` of `root` and of each folder above it, which is where python-dotenv looks.
pub(super) fn dotenv_files_for(root: &Path) -> impl Iterator<Item = PathBuf> {
    root.ancestors().map(|folder| folder.join(".env")).filter(|path| path.is_file())
}
