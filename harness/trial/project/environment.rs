//! The installed packages of the interpreter that a program runs on.

use crate::trial::complaint::complaint;
use crate::trial::interpreter::Interpreter;
use crate::trial::scenario::Scenario;
use crate::trial::storage::embedded;
use latchrig_base::error::{Context, Error, Result};
use latchrig_inspect::os::Launcher;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

const QUERY_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_ANSWER: usize = 4 << 20;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Package {
    pub name: String,
    /// `None` for a module that belongs to no package.
    pub version: Option<String>,
    /// Whether it came from a folder, an archive or a repository. A release of the same name may be a stranger's.
    pub local: bool,
}

impl Package {
    /// Such as `numpy==2.3.1`, if a package index can supply it.
    pub fn pin(&self) -> Option<String> {
        self.version.as_ref().filter(|_| !self.local).map(|version| format!("{}=={version}", self.name))
    }
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.version {
            Some(version) => write!(f, "{}=={version}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

#[derive(Default, Deserialize)]
pub(super) struct Imports {
    pub packages: Vec<Package>,
    pub import_paths: Vec<PathBuf>,
}

/// An interpreter, with the import path that a scenario gives it.
#[derive(Clone, Copy)]
pub struct Environment<'a> {
    pub scenario: &'a Scenario,
    pub python: &'a Interpreter,
}

impl Environment<'_> {
    /// The folders on the import path that are neither the standard library's nor below `root`.
    pub(super) fn library_folders(self, root: &Path) -> Result<Vec<PathBuf>> {
        self.ask("libraries", [root])
    }

    /// `modules` are top-level names in the library folders.
    pub(super) fn imports(self, root: &Path, modules: &BTreeSet<String>) -> Result<Imports> {
        self.ask("imports", [root.as_os_str()].into_iter().chain(modules.iter().map(OsStr::new)))
    }

    /// The version of each package that is installed here, which is empty for a bare module.
    pub fn installed_versions(self, packages: &[Package]) -> Result<Vec<Option<String>>> {
        if packages.is_empty() {
            return Ok(Vec::new());
        }
        self.ask("versions", packages.iter().map(|package| &package.name))
    }

    fn ask<T: DeserializeOwned>(self, question: &str, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<T> {
        let mut command = Command::new(&self.python.path);
        command.args(["-B", "-c", embedded::fixture_text("project/environment.py"), question]).args(arguments);
        if let Some(own) = self.scenario.command() {
            command.current_dir(&own.folder);
        } else {
            command.env_remove("PYTHONPATH").env("PYTHONNOUSERSITE", "1");
        }
        command.envs(&self.scenario.env);
        let finished =
            Launcher { stdout_limit: Some(MAX_ANSWER), ..Launcher::default() }.run(command, QUERY_TIMEOUT)?;
        if !finished.succeeded() {
            let cause = complaint(&finished.stderr).unwrap_or_default();
            return Err(Error::unable(format!("{} cannot list its packages: {cause}", self.python.label)));
        }
        // A `sitecustomize` may print first.
        serde_json::from_str(finished.stdout.lines().last().unwrap_or_default()).doing("read the list of packages")
    }
}
