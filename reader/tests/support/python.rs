//! The interpreters under test.

use super::{Launch, fixture, succeed};
use serde::Deserialize;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

pub struct Python {
    /// As it was named to us.
    pub label: String,
    facts: OnceLock<Facts>,
}

/// What `describe.py` prints.
#[derive(Deserialize)]
pub struct Facts {
    pub executable: PathBuf,
    pub version: String,
    pub minor: u8,
    pub supported: bool,
    pub prefix: PathBuf,
    pub includes: [PathBuf; 2],
    pub shared_library: Option<PathBuf>,
    pub static_library: Option<PathBuf>,
    pub link_flags: Vec<String>,
}

impl Python {
    pub fn all() -> Vec<Self> {
        let mut labels = vec!["python3".to_owned()];
        let lists =
            ["LATCHRIG_TEST_PYTHONS", "LATCHRIG_TEST_OLD_PYTHON"].map(|name| std::env::var(name).unwrap_or_default());
        for path in lists.join(":").split(':') {
            if !path.is_empty() && !labels.iter().any(|label| label == path) {
                labels.push(path.into());
            }
        }
        labels.into_iter().map(|label| Self { label, facts: OnceLock::new() }).collect()
    }

    pub fn facts(&self) -> &Facts {
        let describe = || succeed(Command::new(&self.label).arg("-E").arg(fixture("describe.py")));
        self.facts.get_or_init(|| serde_json::from_str(&describe()).unwrap())
    }

    pub fn is_supported(&self) -> bool {
        self.facts().supported
    }

    /// The command that makes `program`, a build of this interpreter, perform `acts` and park.
    pub fn command_as(&self, program: &Path, acts: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.arg("-S").arg(fixture("play.py")).args(acts).env_remove("PYTHONPATH");
        // The allocators' reservations would make a core file gigabytes long.
        command.env("MALLOC_ARENA_MAX", "1").env("MIMALLOC_ARENA_RESERVE", "0");
        command.env("PYTHONHOME", &self.facts().prefix).env("PYTHONDONTWRITEBYTECODE", "1").env("PYTHONHASHSEED", "0");
        command.envs(self.facts().shared_library.as_ref().map(|library| ("LIBPYTHON", library)));
        command
    }

    pub fn command(&self, acts: &[&str]) -> Command {
        self.command_as(&self.facts().executable, acts)
    }

    /// Like [`Self::command`], but started by `wrapper`.
    pub fn command_through(&self, wrapper: &[&str], acts: &[&str]) -> Command {
        let (inner, mut command) = (self.command(acts), Command::new(wrapper[0]));
        command.args(&wrapper[1..]).arg(inner.get_program()).args(inner.get_args());
        command.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command
    }

    pub fn launch(&self, acts: &[&str]) -> Launch {
        Launch::new(&mut self.command(acts))
    }

    /// A C compiler that finds this interpreter's headers.
    pub fn compiler(&self) -> Command {
        let mut command = Command::new("cc");
        for folder in &self.facts().includes {
            command.arg("-I").arg(folder);
        }
        command
    }

    /// Builds `host.c` against the shared library.
    pub fn build_host(&self, output: &Path, flags: &[&str]) {
        let library = self.facts().shared_library.as_ref().unwrap();
        let search = format!("-Wl,-rpath,{}", library.parent().unwrap().display());
        succeed(self.compiler().arg(fixture("host.c")).arg(library).args(flags).arg(search).arg("-o").arg(output));
    }
}
