//! Choosing the files that a bundle holds.

use super::usage::{self, Usage};
use super::{Environment, File, LeftOut, Project, Record, files_below, is_python};
use crate::error::{Error, Result};
use crate::redaction::Secrets;
use crate::scenario::Scenario;
use regex::Regex;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Instant;

/// The most that a bundle takes of its own accord. The script, its modules and what the user includes are extra.
const MAX_BYTES: u64 = 10 << 20;
const MAX_LEFT_OUT_NAMED: usize = 100;
const ROOT_MARKERS: [&str; 4] = ["pyproject.toml", "setup.py", "setup.cfg", ".git"];
const HARMLESS_HIDDEN_FILES: [&str; 3] = [".coveragerc", ".pytest.ini", ".python-version"];

static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i)secret|credential|passw(or)?d|(^|[/_.-])tokens?(\.txt|\.json)?$|id_(rsa|ecdsa|ed25519)|\.(pem|key|p12|env)$";
    Regex::new(pattern).expect("the pattern is fixed")
});

/// The folder that holds the project: a script's own, or the checkout that a command runs in. Steps have none.
pub fn root_of(scenario: &Scenario) -> Option<PathBuf> {
    let script_folder = scenario.script().map(|script| script.folder());
    let Some(command) = scenario.command() else { return script_folder.map(Path::to_owned) };
    let shared = [std::env::home_dir(), Some(std::env::temp_dir()), Some("/".into())];
    let is_private = |folder: &&Path| !shared.iter().flatten().any(|shared| shared == folder);
    let is_marked = |folder: &&Path| ROOT_MARKERS.iter().any(|marker| folder.join(marker).exists());
    let working_folder = &command.folder;
    let checkout = working_folder.ancestors().take_while(is_private).find(is_marked).unwrap_or(working_folder);
    Some(script_folder.filter(|folder| !folder.starts_with(checkout)).unwrap_or(checkout).to_owned())
}

/// A built-in scenario has nothing of the user's, and `minimize` already knows the files of what it reduces.
fn is_watched(scenario: &Scenario) -> bool {
    (scenario.is_command() || scenario.origin.file.is_some()) && !scenario.confined
}

/// Notes what one launch uses.
pub struct Watch {
    root: PathBuf,
    python: PathBuf,
    start: Instant,
}

impl Watch {
    pub fn begin(environment: Environment) -> Option<Self> {
        let root = root_of(environment.scenario).filter(|_| is_watched(environment.scenario))?;
        usage::begin_launch(&root, environment);
        Some(Self { root, python: environment.python.path.clone(), start: Instant::now() })
    }

    pub fn follow(&self, keeper: u32) {
        log::debug!("watching the files that the processes below {keeper} use in {}", self.root.display());
    }

    pub fn usage(&self) -> Usage {
        usage::of_launch(&self.root, &self.python, self.start.elapsed())
    }
}

/// Refuses a path of `--include` that no bundle of this scenario could hold. The path is absolute.
pub fn check_included(scenario: &Scenario, path: &Path) -> Result<()> {
    match root_of(scenario) {
        Some(root) if !path.starts_with(&root) => Err(Error::input(format!(
            "cannot include {}: it is outside the project, {}",
            path.display(),
            root.display()
        ))),
        _ => Ok(()),
    }
}

impl Project {
    /// The project as a launch has just used it. `None` for steps.
    pub fn collect(environment: Environment, usage: Usage) -> Result<Option<Self>> {
        let scenario = environment.scenario;
        let Some(root) = root_of(scenario) else { return Ok(None) };
        let relative = |path: &Path| path.strip_prefix(&root).ok().map(Path::to_owned);
        let is_watched = is_watched(scenario);

        let script = scenario.script();
        let command_folder = scenario.command().map(|command| command.folder.clone());
        let working_folder = command_folder.as_deref().and_then(relative);
        let mut project = Self {
            script: script.and_then(|script| relative(&script.path)),
            command_folder,
            record: Record { working_folder, output_folders: usage.output_folders, ..Record::default() },
            ..Self::default()
        };
        let modules = script.into_iter().flat_map(|one| one.files().into_iter().map(|file| one.folder().join(file)));
        for path in modules.chain(scenario.origin.included.iter().flat_map(|path| files_below(path))) {
            // A script that has deleted itself must not cost the bundle.
            if let (Some(name), Ok(file)) = (relative(&path), File::read(&path)) {
                project.files.insert(name, file);
            }
        }
        if !is_watched {
            return Ok(Some(project));
        }

        project.add_inputs(&root, usage.inputs, &Secrets::of(scenario.command_words()));
        if let Some(gap) = usage.gap {
            project.leave_out("other files that it may have used", gap);
        }
        if scenario.is_command() && project.record.working_folder.is_none() {
            project.leave_out("the files of its working folder", "the script is in another folder");
        }
        match environment.imports(&root, &usage.modules) {
            Ok(imports) => {
                project.record.packages = imports.packages;
                project.record.import_paths = imports.import_paths;
            }
            Err(error) => project.leave_out("the list of its packages", error.message),
        }
        // JSON cannot hold any other path.
        project.record.output_folders.retain(|folder| folder.to_str().is_some());
        project.record.root = root.to_str().map(PathBuf::from);
        Ok(Some(project))
    }

    /// Takes Python source first, and then the smallest files, for as long as there is room.
    fn add_inputs(&mut self, root: &Path, inputs: BTreeSet<PathBuf>, secrets: &Secrets) {
        let size = |path: &Path| root.join(path).metadata().map_or(0, |metadata| metadata.len());
        let mut inputs: Vec<_> = inputs.into_iter().filter(|path| !self.files.contains_key(path)).collect();
        inputs.sort_by_cached_key(|path| (!is_python(path), size(path)));
        let (mut room, mut unnamed) = (MAX_BYTES, 0);
        for path in inputs {
            match read_input(root, &path, room, secrets) {
                Ok(file) => {
                    room = room.saturating_sub(file.contents.len() as u64);
                    self.files.insert(path, file);
                }
                Err(_) if self.record.left_out.len() >= MAX_LEFT_OUT_NAMED => unnamed += 1,
                Err(reason) => self.leave_out(path.to_string_lossy(), reason),
            }
        }
        if unnamed > 0 {
            self.leave_out(format!("{unnamed} more files"), "they are too many to name");
        }
    }

    fn leave_out(&mut self, path: impl Into<String>, reason: impl Into<String>) {
        self.record.left_out.push(LeftOut { path: path.into(), reason: reason.into() });
    }
}

/// The error is the reason for leaving the file out.
fn read_input(root: &Path, relative: &Path, room: u64, secrets: &Secrets) -> std::result::Result<File, String> {
    let path = root.join(relative);
    let name = relative.to_str().ok_or("its name is not UTF-8")?;
    let metadata = path.metadata().map_err(|_| "it was gone when the launch ended")?;
    if !metadata.is_file() {
        return Err("it is not a regular file".into());
    }
    if name.split('/').any(|part| part.starts_with('.') && !HARMLESS_HIDDEN_FILES.contains(&part)) {
        return Err("it is hidden, and may be private".into());
    }
    if !is_python(relative) && SECRET_NAME.is_match(name) {
        return Err("it is named like a secret".into());
    }
    if metadata.len() > room {
        return Err(format!("its {} bytes do not fit in a bundle's {} MiB", metadata.len(), MAX_BYTES >> 20));
    }
    let file = File::read(&path).map_err(|error| error.message)?;
    // In source, `token=token` is no secret.
    let data = str::from_utf8(&file.contents).ok().filter(|_| !is_python(relative));
    if data.is_some_and(|text| secrets.hide(text) != text) {
        return Err("it seems to hold a secret".into());
    }
    Ok(file)
}
