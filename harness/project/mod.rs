//! The user's project, as a bundle holds it: the files that a command or a script used, and the packages it imported.

mod collect;
mod environment;
mod mentions;
mod root;
mod screening;
mod secrets;
mod stage;
mod usage;
mod watch;

pub use environment::{Environment, Package};
pub use root::{check_included, root_of};
pub use screening::Screening;
pub use usage::{BYTECODE_FOLDER, Usage, source_of};
pub use watch::{Watch, learn_secrets_of_launches};

use crate::error::{Context, Error, Result};
use crate::scenario::ScenarioFile;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{DirBuilder, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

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

#[derive(Clone, Debug, PartialEq)]
pub struct File {
    pub contents: Arc<[u8]>,
    pub executable: bool,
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

impl File {
    pub fn read(path: &Path) -> Result<Self> {
        let executable = path.metadata().on("read", path)?.permissions().mode() & 0o100 != 0;
        Ok(Self { contents: std::fs::read(path).on("read", path)?.into(), executable })
    }

    /// For its owner alone.
    pub fn write(&self, path: &Path) -> std::io::Result<()> {
        path.parent().map(|folder| DirBuilder::new().recursive(true).mode(0o700).create(folder)).transpose()?;
        let mode = if self.executable { 0o700 } else { 0o600 };
        OpenOptions::new().write(true).create(true).truncate(true).mode(mode).open(path)?.write_all(&self.contents)
    }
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

fn stays_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// The file at `path`, or all the files below that folder but Python's caches.
fn files_below(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = walkdir::WalkDir::new(path).into_iter().filter_entry(|entry| entry.file_name() != "__pycache__");
    entries.flatten().map(walkdir::DirEntry::into_path).filter(|path| path.is_file())
}

/// As much of a regular file as is searched for names and secrets. Source and settings are far smaller.
fn read_start(path: &Path) -> Option<Vec<u8>> {
    const SEARCHED_BYTES: u64 = 1 << 20;
    let file = std::fs::File::open(Some(path).filter(|path| path.is_file())?).ok()?;
    let mut contents = Vec::new();
    file.take(SEARCHED_BYTES).read_to_end(&mut contents).ok().map(|_| contents)
}

fn learn_secrets_in(root: &Path, path: &Path) {
    if let Some(contents) = read_start(path) {
        learn_secrets_of(root, path, &contents);
    }
}

fn learn_secrets_of(root: &Path, path: &Path, contents: &[u8]) {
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
fn dotenv_files_for(root: &Path) -> impl Iterator<Item = PathBuf> {
    root.ancestors().map(|folder| folder.join(".env")).filter(|path| path.is_file())
}

pub fn is_python(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "py")
}
