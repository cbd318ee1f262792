//! Giving a bundle's files a place to run in: over the original project, or in a copy.

use super::Project;
use crate::error::{Context, Result};
use crate::model::{Program, Script};
use crate::os::Confinement;
use crate::scenario::Scenario;
use std::path::Path;
use std::sync::Arc;

impl Project {
    /// The project's root, if it is still there with a file for each of ours.
    pub fn original(&self) -> Option<&Path> {
        let root = self.record.root.as_deref().filter(|root| root.is_dir())?;
        let has_working_folder = self.command_folder.as_ref().is_none_or(|folder| folder.is_dir());
        (has_working_folder && self.files.keys().all(|path| root.join(path).is_file())).then_some(root)
    }

    /// Whether the files below `root` read as ours do.
    pub fn matches(&self, root: &Path) -> bool {
        self.files.keys().all(|path| self.is_unchanged(root, path))
    }

    fn is_unchanged(&self, root: &Path, path: &Path) -> bool {
        std::fs::read(root.join(path)).is_ok_and(|contents| *contents == *self.files[path].contents)
    }

    /// The scenario that runs in the original project. If it is confined, it finds our files in place of those there.
    pub fn stage_over(&self, root: &Path, scenario: &Scenario) -> Scenario {
        let changed = self.files.iter().filter(|(path, _)| !self.is_unchanged(root, path));
        let written = changed.map(|(path, file)| (root.join(path), Some(file.contents.to_vec())));
        let removed = self.record.removed.iter().filter(|path| !self.files.contains_key(*path));
        let edits = written.chain(removed.map(|path| (root.join(path), None))).collect();

        let mut scenario = scenario.clone();
        scenario.origin.confinement =
            Arc::new(Confinement { project: Some(root.into()), edits, ..Confinement::default() });
        self.use_script_below(root, &mut scenario);
        scenario
    }

    /// Writes the files to `copy`, and gives the scenario that runs there.
    pub fn stage_in(&self, copy: &Path, scenario: &Scenario) -> Result<Scenario> {
        self.write_to(copy)?;
        let mut scenario = scenario.clone();
        scenario.origin.confinement = Arc::new(Confinement { project: Some(copy.into()), ..Confinement::default() });
        self.use_script_below(copy, &mut scenario);
        let words = match &mut scenario.program {
            Program::Steps(_) => return Ok(scenario),
            Program::Script(script) => &mut script.args,
            Program::Command(command) => {
                command.folder = match &self.record.working_folder {
                    Some(folder) => copy.join(folder),
                    None => self.command_folder.clone().filter(|folder| folder.is_dir()).unwrap_or(copy.into()),
                };
                &mut command.words
            }
        };
        for word in words {
            if let Some(moved) = self.moved_to(copy, word) {
                *word = moved;
            }
        }
        if !self.record.import_paths.is_empty() {
            // They come first, since an editable install may still lead to the original.
            let inherited = std::env::var("PYTHONPATH").ok().filter(|_| scenario.is_command());
            let rest = scenario.env.remove("PYTHONPATH").or(inherited);
            let own = self.record.import_paths.iter().map(|path| copy.join(path).display().to_string());
            scenario.env.insert("PYTHONPATH".into(), Vec::from_iter(own.chain(rest)).join(":"));
        }
        Ok(scenario)
    }

    pub fn write_to(&self, folder: &Path) -> Result<()> {
        for relative in self.record.output_folders.iter().chain(&self.record.working_folder) {
            std::fs::create_dir_all(folder.join(relative)).on("write in", folder)?;
        }
        self.files.iter().try_for_each(|(relative, file)| file.write(&folder.join(relative)).on("write in", folder))
    }

    pub fn use_script_below(&self, root: &Path, scenario: &mut Scenario) {
        let script = self.script.as_ref().and_then(|script| Script::open(&root.join(script)).ok());
        match (&mut scenario.program, script) {
            (Program::Command(command), script) => command.script = script,
            (Program::Script(program), Some(script)) => program.script = script,
            _ => {}
        }
    }

    /// A word that is an absolute path into the project, or a test's id with such a path, as it must read for `copy`.
    fn moved_to(&self, copy: &Path, word: &str) -> Option<String> {
        let moved = copy.join(Path::new(word).strip_prefix(self.record.root.as_ref()?).ok()?);
        let moved = moved.to_str()?;
        Path::new(moved.split("::").next()?).exists().then(|| moved.to_owned())
    }
}
