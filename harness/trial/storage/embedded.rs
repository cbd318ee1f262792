//! The catalog and the fixtures, which travel inside the binary.

use crate::trial::storage::cache;
use include_dir::{Dir, DirEntry, File, include_dir};
use latchrig_base::error::{Context, Result};
use latchrig_base::yaml::Document;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub static SCENARIOS: Dir = include_dir!("$CARGO_MANIFEST_DIR/scenarios");
pub static FIXTURES: Dir = include_dir!("$CARGO_MANIFEST_DIR/fixtures");

/// Every file under a folder, in a fixed order.
pub fn files(folder: &'static Dir) -> Vec<&'static File<'static>> {
    let inside = |entry: &'static DirEntry| match entry {
        DirEntry::Dir(folder) if folder.path().ends_with("__pycache__") => Vec::new(),
        DirEntry::Dir(folder) => files(folder),
        DirEntry::File(file) => vec![file],
    };
    folder.entries().iter().flat_map(inside).collect()
}

/// The YAML files under a folder, each with its path.
pub fn documents(folder: &'static Dir) -> impl Iterator<Item = (&'static Path, Document)> {
    files(folder).into_iter().filter(|file| file.path().extension().is_some_and(|end| end == "yaml")).map(|file| {
        let text = file.contents_utf8().unwrap_or_default().to_owned();
        (file.path(), Document { label: file.path().display().to_string(), text })
    })
}

pub fn subject_manifests() -> impl Iterator<Item = Document> {
    FIXTURES.get_dir("subjects").into_iter().flat_map(documents).map(|(_, document)| document)
}

pub fn fixture_text(path: &str) -> &'static str {
    FIXTURES.get_file(path).and_then(File::contents_utf8).unwrap_or_default()
}

/// A copy on disk of `scenarios/...` or `fixtures/...`. All are written once for each version of their contents.
pub fn path(relative: impl AsRef<Path>) -> Result<PathBuf> {
    static ROOT: OnceLock<Result<PathBuf>> = OnceLock::new();
    Ok(ROOT.get_or_init(unpack).clone()?.join(relative))
}

fn unpack() -> Result<PathBuf> {
    let trees = [("scenarios", files(&SCENARIOS)), ("fixtures", files(&FIXTURES))];
    let all = || trees.iter().flat_map(|(top, files)| files.iter().map(move |file| (top, file)));
    let parts = all().flat_map(|(_, file)| [file.path().as_os_str().as_encoded_bytes(), file.contents()]);
    cache::Entry::new("embedded", &cache::digest(parts))?.ensure(|root| {
        all().try_for_each(|(top, file)| {
            let path = root.join(top).join(file.path());
            path.parent()
                .map(std::fs::create_dir_all)
                .transpose()
                .and_then(|_| std::fs::write(&path, file.contents()))
                .on("write", &path)
        })
    })
}
