//! A user's own program, and the modules beside it that must travel with it.

use crate::trial::model::Script;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const MAX_COMPANIONS: usize = 1000;

impl Script {
    pub fn open(path: &Path) -> Result<Self, String> {
        let help = "help: the path is relative to the scenario's file";
        match path.canonicalize() {
            Ok(path) if path.is_file() => Ok(Self { path }),
            Ok(_) => Err(format!("{} is not a file; {help}", path.display())),
            Err(error) => Err(format!("cannot read {}: {error}; {help}", path.display())),
        }
    }

    /// Whether the two, and the modules beside them, read the same.
    pub fn has_text_of(&self, other: &Self) -> bool {
        let texts = |script: &Self| {
            Vec::from_iter(
                script.files().into_iter().map(|file| (std::fs::read(script.folder().join(&file)).ok(), file)),
            )
        };
        texts(self) == texts(other)
    }

    /// The words of its `#!` line.
    pub fn interpreter(&self) -> Option<Vec<std::ffi::OsString>> {
        let text = std::fs::read_to_string(&self.path).ok()?;
        Some(text.lines().next()?.strip_prefix("#!")?.trim().splitn(2, ' ').map(Into::into).collect())
    }

    /// The script and the Python files of its folder that it imports, directly or not, relative to that folder.
    /// Nothing else is taken: a bundle is made to be shared.
    pub fn files(&self) -> BTreeSet<PathBuf> {
        let mut found = BTreeSet::new();
        let mut pending = vec![self.path.clone()];
        while let Some(path) = pending.pop().filter(|_| found.len() < MAX_COMPANIONS) {
            let Ok(relative) = path.strip_prefix(self.folder()) else { continue };
            if path.is_dir() && !path.is_symlink() {
                pending.extend(path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
            } else if (path == self.path || path.extension().is_some_and(|end| end == "py"))
                && path.is_file()
                && found.insert(relative.to_owned())
            {
                let text = String::from_utf8_lossy(&std::fs::read(&path).unwrap_or_default()).into_owned();
                let places = imported(&text).flat_map(|name| [name.to_owned(), format!("{name}.py")]);
                pending.extend(places.map(|place| self.folder().join(place)));
            }
        }
        found
    }
}

/// The top-level names in a text's import statements.
fn imported(text: &str) -> impl Iterator<Item = &str> {
    let statements =
        text.split(['\n', ';', ':']).map(|statement| statement.trim_start_matches([' ', '\t', '\u{feff}']));
    let lists = statements.filter_map(|statement| match statement.split_once(' ')? {
        ("import", names) => Some(names),
        ("from", rest) => rest.split_whitespace().next(),
        _ => None,
    });
    let names = lists.flat_map(|list| list.split(','));
    names
        .filter_map(|name| name.trim().split(|c: char| !c.is_alphanumeric() && c != '_').next())
        .filter(|name| !name.is_empty())
}
