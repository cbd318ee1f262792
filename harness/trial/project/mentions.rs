//! Whether a program could know a file's name. That settles whose a read was, where the kernel does not tell.

use super::is_python;
use super::usage::Attribution;
use regex::Regex;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// How the names end of files that interpreters and tools find by themselves.
const FOUND_BY_CONVENTION: [&str; 6] = [".py", ".so", ".toml", ".cfg", ".ini", "Makefile"];
/// A shorter start of a name is in every program.
const SHORTEST_PART: usize = 3;

/// The words of a launch's command and of the files that it is known to have read.
#[derive(Default)]
pub struct Mentions {
    words: HashSet<String>,
    /// Relative to the project's root.
    working_folder: PathBuf,
}

impl Mentions {
    pub fn new(working_folder: PathBuf) -> Self {
        Self { words: HashSet::new(), working_folder }
    }

    /// Of a path only the last part counts: `data/a.csv` says nothing of the other files in `data`.
    pub fn add(&mut self, text: &str) {
        let is_in_path = |character: char| character.is_alphanumeric() || "_-./".contains(character);
        // Of `part{n}.txt` only the start counts, or it would stand for every `.txt`.
        static FIELD_TO_END: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"([\w-]{3})\{[^{}\n]*\}\.\w+").expect("the pattern is fixed"));
        for path in FIELD_TO_END.replace_all(text, "$1 ").split(|character| !is_in_path(character)) {
            let name = path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
            // A module is named without its folders' slashes, as in `app.models`.
            for word in name.split('.').take(name.matches('.').count()).chain([name]) {
                if !self.words.contains(word) {
                    self.words.insert(word.into());
                }
            }
        }
    }

    /// Whether a read of the file at `path` counts as the launch's own.
    pub fn account_for(&self, path: &Path, attribution: Attribution) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        match attribution {
            Attribution::Certain => true,
            Attribution::Likely => is_found_by_convention(&name) || self.has_part_of(path, &name),
            Attribution::Contested => self.has_name(&name) || (is_python(path) && self.has_module(path)),
        }
    }

    /// A name with spaces or commas is several words.
    fn has_name(&self, name: &str) -> bool {
        let mut own = Self::default();
        own.add(name);
        own.words.iter().all(|word| word.is_empty() || self.words.contains(word))
    }

    fn has_module(&self, path: &Path) -> bool {
        let module = if path.ends_with("__init__.py") { path.parent().unwrap_or(path) } else { path };
        let name = module.file_stem().unwrap_or_default().to_string_lossy();
        let as_last_part = format!(".{name}");
        self.words.contains(&*name) || self.words.iter().any(|word| word.ends_with(&as_last_part))
    }

    /// A folder that it is in, the start of its name as in `f"part{n}"`, or in the working folder the end, as in `*.csv`.
    fn has_part_of(&self, path: &Path, name: &str) -> bool {
        let folders = path.parent().into_iter().flatten().filter_map(|folder| folder.to_str());
        let breaks = name.match_indices(|character: char| !character.is_alphabetic()).map(|(index, _)| index);
        let starts = breaks.filter(|&index| index >= SHORTEST_PART).map(|index| &name[..index]);
        let ends = name.char_indices().map(|(index, _)| &name[index..]);
        let ends = ends.filter(|end| end.contains('.') && path.parent() == Some(&self.working_folder));
        self.has_name(name) || folders.chain(starts).chain(ends).any(|part| self.words.contains(part))
    }
}

fn is_found_by_convention(name: &str) -> bool {
    name.starts_with('.') || FOUND_BY_CONVENTION.iter().any(|ending| name.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use super::*;
    use Attribution::{Contested, Likely};
    use rstest::rstest;

    #[rstest]
    #[case("open('data/own.txt')", "data/own.txt", Contested, true)]
    #[case("open('my notes.txt')", "my notes.txt", Contested, true)]
    #[case("import app.models", "app/models.py", Contested, true)]
    #[case("import app.models", "app/__init__.py", Contested, true)]
    #[case("import app.models", "other.py", Contested, false)]
    #[case("open('data/own.txt')", "data/diary.txt", Likely, false)]
    #[case("import os", "important.txt", Likely, false)]
    #[case("os.listdir('data')", "data/diary.txt", Likely, true)]
    #[case("os.listdir('data')", "data/diary.txt", Contested, false)]
    #[case("open(f'part{n}')", "part7", Likely, true)]
    #[case("glob('*.csv')", "a.csv", Likely, true)]
    #[case("glob('*.csv')", "private/a.csv", Likely, false)]
    #[case("open(f'part{n}.txt')", "diary.txt", Likely, false)]
    #[case("pytest", "tests/conftest.py", Likely, true)]
    fn a_read_counts_if_the_program_could_know_the_name(
        #[case] text: &str,
        #[case] path: &str,
        #[case] attribution: Attribution,
        #[case] counts: bool,
    ) {
        let mut mentions = Mentions::default();
        mentions.add(text);
        assert_eq!(mentions.account_for(path.as_ref(), attribution), counts);
    }
}
