//! The packages that a scenario needs.

use super::install::run;
use super::requirement::{check_installed, versions_in};
use super::uv_settings::project_settings;
use super::{Interpreter, Requirement, Supplier};
use crate::trial::storage::cache::{self, Entry};
use latchrig_base::error::{Context, Result};
use latchrig_inspect::os::Launcher;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

/// Marks an entry that was installed with [only the user's index settings](super::uv_settings). In one without it, an
/// override may have changed a dependency.
const CLEAN_INSTALL: &str = ".latchrig-clean-install";

#[derive(Clone, Debug, Default)]
pub struct Packages {
    /// To put on the target's path. `None` if the interpreter has them of its own.
    pub folder: Option<PathBuf>,
    /// Such as `polars==1.35.2`.
    pub versions: Vec<String>,
}

impl Supplier {
    pub fn packages(&self, python: &Interpreter, wanted: &[Requirement]) -> Result<Packages> {
        if wanted.is_empty() {
            return Ok(Packages::default());
        }
        let names: Vec<_> = wanted.iter().map(|requirement| requirement.as_str()).collect();
        if let Some(versions) = own_versions(python, &names)? {
            return Ok(Packages { folder: None, versions });
        }
        // Wheels depend on the series and its flags alone, so builds of one series share them.
        let abi = format!("{}{}", python.version.series(), python.flags());
        let project_index = project_settings()?.to_string();
        let identity = names.iter().copied().chain(Some(&*project_index).filter(|text| !text.is_empty()));
        let entry = Entry::new("packages", &format!("{abi}-{}", cache::digest(identity)))?;
        let what = format!("{} for Python {abi}", names.join(", "));
        let is_sound = |folder: &Path| {
            check_installed(wanted, folder).is_ok() && (folder.join(CLEAN_INSTALL).exists() || !self.may_download)
        };
        let folder = self.fetched_unless(&entry, &what, is_sound, |folder| {
            let mut command = self.uv()?;
            command.args(["pip", "install", "--only-binary", ":all:", "--python"]).arg(&python.path);
            command.arg("--target").arg(folder).arg("--").args(&names);
            run(command, folder, &format!("install {what}"))?;
            check_installed(wanted, folder)?;
            std::fs::write(folder.join(CLEAN_INSTALL), "").on("write in", folder)
        })?;
        Ok(Packages { versions: versions_in(&folder), folder: Some(folder) })
    }
}

/// If the interpreter already has each of them. Only a bare name or an exact version can be told without a resolver.
fn own_versions(python: &Interpreter, names: &[&str]) -> Result<Option<Vec<String>>> {
    const ASK: &str = "import sys, importlib.metadata as m\n\
                       for name in sys.argv[1:]: print(name + '==' + m.version(name))";
    let bare = |name: &&str| name.split("==").next().unwrap_or_default().to_owned();
    let mut command = Command::new(&python.path);
    command.args(["-I", "-c", ASK]).args(names.iter().map(bare));
    let finished = Launcher::default().run(command, Duration::from_secs(60))?;
    let versions: Vec<_> = finished.stdout.lines().map(String::from).collect();
    let exact = names.iter().zip(&versions).all(|(name, found)| !name.contains("==") || name == found);
    Ok((finished.succeeded() && exact).then_some(versions))
}
