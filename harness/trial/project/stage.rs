//! Giving a bundle's files a place to run in: over the original project, or in a copy.

use super::{File, Project};
use crate::trial::model::{Program, Script};
use crate::trial::scenario::Scenario;
use latchrig_base::error::{Context, Result};
use latchrig_base::redaction::Secrets;
use latchrig_inspect::os::Confinement;
use std::path::{Path, PathBuf};
use std::sync::Arc;

impl Project {
    /// The project's root, if it is still there with a file for each of ours.
    pub fn original(&self) -> Option<&Path> {
        let root = self.record.root.as_deref().filter(|root| root.is_dir())?;
        let has_working_folder = self.command_folder.as_ref().is_none_or(|folder| folder.is_dir());
        (has_working_folder && self.lasting_files().all(|path| root.join(path).is_file())).then_some(root)
    }

    /// The files that the launch left as they were.
    fn lasting_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.keys().filter(|path| !self.record.rewritten.contains(*path))
    }

    /// The files that we hold as the launch read them, before it changed them.
    pub fn kept_inputs(&self) -> impl Iterator<Item = &PathBuf> {
        self.record.rewritten.iter().filter(|path| self.files.contains_key(*path))
    }

    /// Whether the files below `root` read as ours do.
    pub fn matches(&self, root: &Path) -> bool {
        self.lasting_files().all(|path| self.is_same_but_for_secrets(root, path))
    }

    /// Whether the script below `root` and the modules beside it read as ours do.
    pub fn script_matches(&self, root: &Path) -> bool {
        self.script_files(root).iter().all(|path| self.is_same_but_for_secrets(root, path))
    }

    /// Those of our files that are the script below `root`, or modules beside it that it imports.
    fn script_files(&self, root: &Path) -> Vec<PathBuf> {
        let Some(name) = &self.script else { return Vec::new() };
        let files = Script::open(&root.join(name)).map(|script| script.files()).unwrap_or_default();
        files.iter().map(|file| name.with_file_name(file)).filter(|path| self.files.contains_key(path)).collect()
    }

    /// A secret in a comment is hidden for good, so the original is compared as it would be hidden.
    fn is_same_but_for_secrets(&self, root: &Path, path: &Path) -> bool {
        let hidden = |file: File| Secrets::default().hide_in_source(path, &file.contents).contents;
        self.is_unchanged(root, path)
            || File::read(&root.join(path)).is_ok_and(|file| *hidden(file) == *self.files[path].contents)
    }

    fn is_unchanged(&self, root: &Path, path: &Path) -> bool {
        std::fs::read(root.join(path)).is_ok_and(|contents| *contents == *self.with_secrets(path).contents)
    }

    /// The scenario that runs in the original project. If it is confined, it finds our files in place of those there.
    pub fn stage_over(&self, root: &Path, scenario: &Scenario) -> Scenario {
        let changed = self.files.keys().filter(|path| !self.is_unchanged(root, path));
        let written = changed.map(|path| (root.join(path), Some(self.with_secrets(path).contents.to_vec())));
        let removed = self.record.removed.iter().filter(|path| !self.files.contains_key(*path));
        let edits = written.chain(removed.map(|path| (root.join(path), None))).collect();

        let mut scenario = scenario.clone();
        scenario.origin.confinement =
            Arc::new(Confinement { project: Some(root.into()), edits, ..Confinement::default() });
        self.use_script_below(root, &mut scenario);
        scenario
    }

    /// The scenario that runs in `copy`, on the project below `root` as it is now, but with our script, and with the
    /// inputs as they were read.
    pub fn stage_beside(&self, root: &Path, copy: &Path, scenario: &Scenario) -> Result<Scenario> {
        let mut current = self.clone();
        let script_files = self.script_files(root);
        for path in self.lasting_files().filter(|path| !script_files.contains(path)) {
            current.files.insert(path.clone(), File::read(&root.join(path))?);
            current.record.secrets.remove(path);
        }
        let scenario = current.stage_in(copy, scenario)?;
        // Links supply all else: what was left out, a virtual environment, a module that a fix has added.
        let folders = walkdir::WalkDir::new(copy).into_iter().flatten().filter(|entry| entry.file_type().is_dir());
        for folder in Vec::from_iter(folders.map(walkdir::DirEntry::into_path)) {
            let original = root.join(folder.strip_prefix(copy).unwrap_or(&folder));
            for entry in original.read_dir().into_iter().flatten().flatten() {
                let link = folder.join(entry.file_name());
                if !link.exists() && entry.file_name() != super::BYTECODE_FOLDER {
                    std::os::unix::fs::symlink(entry.path(), &link).on("create", &link)?;
                }
            }
        }
        Ok(scenario)
    }

    /// Puts the inputs in `copy` back as they were read, for the next launch. Returns those that had changed.
    pub fn restore_inputs(&self, copy: &Path) -> Result<Vec<PathBuf>> {
        let changed = Vec::from_iter(self.kept_inputs().filter(|path| !self.is_unchanged(copy, path)).cloned());
        for path in &changed {
            let place = copy.join(path);
            // The program may have left a link there.
            let _ = std::fs::remove_file(&place);
            self.with_secrets(path).write(&place).on("write", &place)?;
        }
        Ok(changed)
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
        self.files.keys().try_for_each(|path| self.with_secrets(path).write(&folder.join(path)).on("write in", folder))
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
