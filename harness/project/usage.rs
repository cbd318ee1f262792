//! Which of a project's files, and which installed modules, are used while its launches run.
//!
//! The kernel tells us, so the program runs unchanged, and a file that C code or a shell opens counts too. One watch
//! serves the whole process, since a user may have only 128.

use super::Environment;
use crate::os::file_watch::{FileEvent, FileWatch};
use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const MAX_FOLDERS: usize = 2000;
const MAX_ENTRIES: usize = 200_000;
/// The kernel queues 16,384 events, so they are collected this often.
const COLLECTION_INTERVAL: Duration = Duration::from_millis(20);
pub const BYTECODE_FOLDER: &str = "__pycache__";
const IGNORED_FOLDERS: [&str; 9] =
    [".git", ".hg", ".svn", ".cache", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", "node_modules"];
/// What every start of an interpreter imports, whatever the program is.
const START_UP_MODULES: [&str; 4] = ["_distutils_hack", "_virtualenv", "sitecustomize", "apport_python_hook"];

/// What a launch used. The paths are relative to the project's root.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    /// What it read, and had not made itself.
    pub inputs: BTreeSet<PathBuf>,
    pub output_folders: BTreeSet<PathBuf>,
    /// Top-level modules, from outside the project and the standard library.
    pub modules: BTreeSet<String>,
    /// Why this may not be all.
    pub gap: Option<String>,
}

#[derive(Default)]
struct WatchedProject {
    launches: Vec<Instant>,
    /// By interpreter.
    libraries: HashMap<PathBuf, Vec<PathBuf>>,
    gap: Option<String>,
}

struct Watcher {
    watch: FileWatch,
    /// By root.
    projects: HashMap<PathBuf, WatchedProject>,
    /// When each last happened.
    reads: HashMap<PathBuf, Instant>,
    creations: HashMap<PathBuf, Instant>,
    overflow: Option<Instant>,
    written_folders: HashSet<PathBuf>,
}

fn watcher() -> Result<MutexGuard<'static, Watcher>, String> {
    static WATCHER: LazyLock<Result<Mutex<Watcher>, String>> = LazyLock::new(|| {
        let watch = FileWatch::new().map_err(|error| format!("this system cannot watch files: {error}"))?;
        std::thread::spawn(|| {
            while let Ok(()) = watcher().map(|mut watcher| watcher.collect_events()) {
                std::thread::sleep(COLLECTION_INTERVAL);
            }
        });
        let (projects, reads, creations, written_folders) = Default::default();
        Ok(Mutex::new(Watcher { watch, projects, reads, creations, overflow: None, written_folders }))
    });
    Ok(WATCHER.as_ref().map_err(String::clone)?.lock().unwrap_or_else(PoisonError::into_inner))
}

/// To be called as each launch begins.
pub fn begin_launch(root: &Path, environment: Environment) {
    let Ok(mut watcher) = watcher() else { return };
    let mut project = match watcher.projects.remove(root) {
        Some(project) => project,
        None => WatchedProject { gap: watcher.add_project(root).err(), ..WatchedProject::default() },
    };
    if !project.libraries.contains_key(&environment.python.path) {
        let folders = environment.library_folders(root).unwrap_or_else(|error| {
            project.gap = Some(error.message);
            Vec::new()
        });
        folders.iter().for_each(|folder| watcher.add_library(folder));
        project.libraries.insert(environment.python.path.clone(), folders);
    }
    watcher.collect_events();
    project.launches.push(Instant::now());
    watcher.projects.insert(root.into(), project);
}

/// What has been used since the start of a launch that has just ended, after `duration`.
pub fn of_launch(root: &Path, python: &Path, duration: Duration) -> Usage {
    match watcher() {
        Ok(mut watcher) => {
            watcher.collect_events();
            watcher.usage(root, python, duration).unwrap_or_default()
        }
        Err(gap) => Usage { gap: Some(gap), ..Usage::default() },
    }
}

impl Watcher {
    /// The folders nearest to the root come first, since there may be too many. The error says what is not watched.
    fn add_project(&mut self, root: &Path) -> Result<(), String> {
        if root.parent().is_none() {
            return Err("the folder / is not watched".into());
        }
        // The hidden folders of a home are other programs'.
        let is_home = std::env::home_dir().is_some_and(|home| home == root);
        let mut pending = VecDeque::from([root.to_owned()]);
        let (mut folders, mut entries) = (0, 0);
        while let Some(folder) = pending.pop_front() {
            folders += 1;
            if folders > MAX_FOLDERS || entries > MAX_ENTRIES {
                return Err(format!("the project is large, and only its first {} folders were watched", folders - 1));
            }
            let Ok(listing) = folder.read_dir() else { continue };
            self.watch.add(&folder).map_err(|error| format!("not every folder could be watched: {error}"))?;
            for entry in listing.flatten().take(MAX_ENTRIES) {
                entries += 1;
                let Ok(kind) = entry.file_type() else { continue };
                let path = entry.path();
                let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
                if kind.is_symlink() && path.is_file() {
                    let _ = self.watch.add(&path);
                } else if !kind.is_file() && is_project_folder(&path) && !(is_home && is_hidden) {
                    pending.push_back(path);
                }
            }
        }
        Ok(())
    }

    /// An import reads a file at the top of its package, or one level down in a namespace package.
    fn add_library(&mut self, library: &Path) {
        let is_searched = |path: &Path| path == library || !path.join("__init__.py").exists();
        let mut folders = walkdir::WalkDir::new(library).max_depth(2).into_iter();
        while let Some(entry) = folders.next() {
            let Some(folder) = entry.ok().filter(|entry| entry.file_type().is_dir()) else { continue };
            let is_metadata = folder.depth() > 0 && folder.path().extension().is_some();
            if !is_metadata {
                let _ = self.watch.add(folder.path());
                let _ = self.watch.add(&folder.path().join(BYTECODE_FOLDER));
            }
            if is_metadata || !is_searched(folder.path()) {
                folders.skip_current_dir();
            }
        }
    }

    fn collect_events(&mut self) {
        let now = Instant::now();
        for event in self.watch.take_events() {
            match event {
                FileEvent::Read(path) => _ = self.reads.insert(path, now),
                FileEvent::Written(path) => self.written_folders.extend(path.parent().map(Path::to_owned)),
                // The next launch will read the bytecode there, and not the source.
                FileEvent::Created(path) if path.ends_with(BYTECODE_FOLDER) => _ = self.watch.add(&path),
                FileEvent::Created(path) => {
                    self.written_folders.extend(path.parent().map(Path::to_owned));
                    self.creations.insert(path, now);
                }
                FileEvent::Overflow => self.overflow = Some(now),
            }
        }
    }

    fn usage(&self, root: &Path, python: &Path, duration: Duration) -> Option<Usage> {
        let project = self.projects.get(root)?;
        let start = *project.launches.iter().rfind(|start| start.elapsed() >= duration).or(project.launches.first())?;
        let libraries = project.libraries.get(python)?;
        let mut usage = Usage { gap: project.gap.clone(), ..Usage::default() };
        if self.overflow >= Some(start) {
            usage.gap = Some("the program used files faster than they could be noted".into());
        }
        let read = self.reads.iter().filter(|(_, time)| **time >= start).map(|(path, _)| source_of(path));
        for path in read.filter(|path| self.creations.get(path) < Some(&start)) {
            match libraries.iter().find_map(|library| path.strip_prefix(library).ok()) {
                Some(relative) => usage.modules.extend(top_level_module(relative)),
                None => usage.inputs.extend(path.strip_prefix(root).map(Path::to_owned)),
            }
        }
        let written = self.written_folders.iter().filter(|folder| *folder != root && is_project_folder(folder));
        let written = written.filter(|folder| !folder.ends_with(BYTECODE_FOLDER));
        let written = written.filter(|folder| !libraries.iter().any(|library| folder.starts_with(library)));
        usage.output_folders.extend(written.filter_map(|folder| folder.strip_prefix(root).ok()).map(Path::to_owned));
        Some(usage)
    }
}

/// Whether it is a folder, and not a tool's, latchrig's own, or a Python environment.
fn is_project_folder(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_environment = ["pyvenv.cfg", "conda-meta"].iter().any(|marker| path.join(marker).exists());
    path.is_dir() && !IGNORED_FOLDERS.contains(&&*name) && !name.starts_with("latchrig-") && !is_environment
}

/// For `a/__pycache__/b.cpython-314.pyc` this is `a/b.py`, which Python does not open while the bytecode is fresh.
pub fn source_of(path: &Path) -> PathBuf {
    let folder = path.parent().filter(|folder| folder.ends_with(BYTECODE_FOLDER)).and_then(Path::parent);
    match folder.zip(path.file_prefix()) {
        Some((folder, module)) => folder.join(module).with_extension("py"),
        None => path.to_owned(),
    }
}

/// `relative` is a file's path in a library folder.
fn top_level_module(relative: &Path) -> Option<String> {
    let is_code = relative.extension().is_some_and(|extension| extension == "py" || extension == "so");
    let name = Path::new(relative.iter().next()?).file_prefix()?.to_str()?;
    (is_code && !START_UP_MODULES.contains(&name)).then(|| name.to_owned())
}
