//! A project as a bundle stores it: its files, and its record in `bundle.json`.

use super::environment::Package;
use super::files::{File, files_below};
use crate::trial::scenario::ScenarioFile;
use latchrig_base::error::{Error, Result};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

/// The folder of a bundle that holds the project's files.
pub const FOLDER: &str = "script";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Project {
    pub record: Record,
    /// By their paths below the project's root.
    pub files: BTreeMap<PathBuf, File>,
    /// The one of them that is the scenario's `script`.
    pub script: Option<PathBuf>,
    /// Where a command first ran, wherever it runs now.
    pub command_folder: Option<PathBuf>,
}

/// `project` in `bundle.json`. Its paths are relative to `root`, which in a bundle is [`FOLDER`].
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Record {
    /// Where the project was.
    pub root: Option<PathBuf>,
    /// Where a command ran, if that was inside the project.
    pub working_folder: Option<PathBuf>,
    /// What the program wrote in, and so needs even if it is empty.
    pub output_folders: BTreeSet<PathBuf>,
    /// What was on `sys.path`, by an editable install or by `PYTHONPATH`.
    pub import_paths: Vec<PathBuf>,
    /// What the program used, and the bundle does not hold.
    pub left_out: Vec<LeftOut>,
    /// The inputs that had changed or gone when the launch ended. The bundle has each as it was read, or not at all.
    pub rewritten: BTreeSet<PathBuf>,
    /// For each source file that held secrets, the variables that stand for them.
    pub secrets: BTreeMap<PathBuf, BTreeSet<String>>,
    /// What `minimize` found that the failure does not need.
    pub removed: BTreeSet<PathBuf>,
    /// The installed packages that the program imported.
    pub packages: Vec<Package>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct LeftOut {
    pub path: String,
    pub reason: String,
}

impl Project {
    /// The project of the bundle in `bundle`. One from the first release has no record.
    pub fn read(bundle: &Path, record: Option<&Record>, scenario: &ScenarioFile) -> Result<Self> {
        let command_folder = scenario.folder.as_ref().and_then(|folder| std::path::absolute(bundle.join(folder)).ok());
        let mut record =
            record.cloned().unwrap_or_else(|| Record::implied_by(&scenario.command, command_folder.as_deref()));
        if let Some(path) = record.paths().find(|path| !stays_inside(path)) {
            return Err(Error::input(format!("the bundle names {}, which is outside its project", path.display())));
        }
        let folder = bundle.join(FOLDER);
        let mut files = BTreeMap::new();
        for path in files_below(&folder) {
            files.insert(path.strip_prefix(&folder).unwrap_or(&path).to_owned(), File::read(&path)?);
        }
        // Whoever got the bundle may have supplied a file since.
        record.left_out.retain(|one| !files.contains_key(Path::new(&one.path)));
        let script = scenario.script.as_ref().and_then(|path| path.strip_prefix(FOLDER).ok()).map(Path::to_owned);
        Ok(Self { record, files, script, command_folder })
    }
}

impl Record {
    /// The first release kept only the script's folder.
    fn implied_by(command: &[String], folder: Option<&Path>) -> Self {
        let script = command.iter().find(|word| word.ends_with(".py"));
        let named = folder.zip(script).and_then(|(folder, script)| folder.join(script).canonicalize().ok());
        Self { root: named.as_deref().and_then(Path::parent).or(folder).map(Path::to_owned), ..Self::default() }
    }

    fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        let folders = self.working_folder.iter().chain(&self.output_folders).chain(&self.import_paths);
        folders.chain(&self.removed).chain(&self.rewritten).chain(self.secrets.keys())
    }
}

pub(super) fn stays_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}
