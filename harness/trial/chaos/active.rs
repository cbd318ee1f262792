//! Chaos in a running launch.

use super::choices::Choices;
use crate::trial::storage::embedded;
use latchrig_base::error::{Context, Result};
use latchrig_inspect::os::placement::{self, Cores};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The folder of the hook, among the fixtures and in a bundle.
pub const HOOK: &str = "chaos";
pub const CHOICES_VARIABLE: &str = "LATCHRIG_CHAOS";
/// It names the folder through which the hook and the harness talk, with the files below.
pub const FOLDER_VARIABLE: &str = "LATCHRIG_CHAOS_FOLDER";
/// Each Python that loads the hook adds a byte.
const PROCESSES: &str = "processes";
/// Once it exists, the hook pauses no more.
const ENDED: &str = "ended";
/// A patient hook makes it when the time that chaos costs could have decided a timeout.
const NEAR_A_TIMEOUT: &str = "near-a-timeout";

pub struct ActiveChaos {
    choices: Choices,
    folder: PathBuf,
    cores: Option<Cores>,
}

/// What chaos did to a launch that is over.
#[derive(Clone, Copy, Debug)]
pub struct Applied {
    pub choices: Choices,
    /// Whether some choices needed the hook, and no Python loaded it.
    pub missed_python: bool,
    /// Known only if the choices are patient.
    pub came_near_a_timeout: bool,
}

impl Choices {
    /// The folder that the target needs on its `PYTHONPATH`, if any.
    pub fn hook_folder(&self) -> Result<Option<PathBuf>> {
        self.hook_words().map(|_| embedded::path(Path::new("fixtures").join(HOOK))).transpose()
    }
}

impl ActiveChaos {
    /// Prepares `command`, which must already have [`Choices::hook_folder`] on its path.
    pub fn start(choices: Choices, seed: u64, command: &mut Command, trial_folder: &Path) -> Result<Self> {
        let folder = trial_folder.join(".chaos");
        std::fs::create_dir(&folder).on("create", &folder)?;
        if let Some(words) = choices.hook_words() {
            command.env(CHOICES_VARIABLE, format!("seed={seed} {words}")).env(FOLDER_VARIABLE, &folder);
        }
        if let Some(hash_seed) = choices.hash_seed {
            command.env("PYTHONHASHSEED", hash_seed.to_string());
        }
        if let Some(layout) = choices.layout {
            placement::set_layout(command, layout);
        }
        let cores = choices.cores.map(|number| Cores::restrict(command, number.get(), seed));
        Ok(Self { choices, folder, cores })
    }

    /// Ends the pauses, and gives the descendants of `root` all their cores back. False if that was done before.
    pub fn end(&self, root: u32) -> bool {
        let is_first_time = std::fs::File::create_new(self.folder.join(ENDED)).is_ok();
        if let Some(cores) = self.cores.as_ref().filter(|_| is_first_time) {
            cores.lift(root);
        }
        is_first_time
    }

    pub fn applied(&self) -> Applied {
        let missed_python = self.choices.hook_words().is_some() && !self.folder.join(PROCESSES).exists();
        Applied { choices: self.choices, missed_python, came_near_a_timeout: self.folder.join(NEAR_A_TIMEOUT).exists() }
    }
}
