//! Which folder is a scenario's project.

use crate::trial::scenario::Scenario;
use latchrig_base::error::{Error, Result};
use std::path::{Path, PathBuf};

const ROOT_MARKERS: [&str; 4] = ["pyproject.toml", "setup.py", "setup.cfg", ".git"];

/// The folder that holds the project: a script's own, or the checkout that a command runs in. Steps have none.
pub fn root_of(scenario: &Scenario) -> Option<PathBuf> {
    let script_folder = scenario.script().map(|script| script.folder());
    let Some(command) = scenario.command() else { return script_folder.map(Path::to_owned) };
    let is_marked = |folder: &&Path| ROOT_MARKERS.iter().any(|marker| folder.join(marker).exists());
    let working_folder = &command.folder;
    let checkout =
        working_folder.ancestors().take_while(|folder| !is_shared(folder)).find(is_marked).unwrap_or(working_folder);
    Some(script_folder.filter(|folder| !folder.starts_with(checkout)).unwrap_or(checkout).to_owned())
}

/// Whether many programs keep their files there.
pub(super) fn is_shared(folder: &Path) -> bool {
    [std::env::home_dir(), Some(std::env::temp_dir()), Some("/".into())].iter().flatten().any(|shared| shared == folder)
}

/// A built-in scenario has nothing of the user's, and `minimize` already knows the files of what it reduces.
pub(super) fn is_watched(scenario: &Scenario) -> bool {
    (scenario.is_command() || scenario.origin.file.is_some()) && !scenario.confined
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
