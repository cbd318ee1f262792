//! The packages that a scenario needs.

use super::discover::listing;
use super::install::run;
use super::{Interpreter, Supplier};
use crate::cache::{self, Entry};
use crate::error::Result;
use crate::os::Launcher;
use crate::yaml::stored_as_text;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;
use std::time::Duration;

/// As pip takes it: `polars`, or `dask[array]>=2024`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requirement(String);

impl FromStr for Requirement {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let valid = text.starts_with(|first: char| first.is_ascii_alphanumeric()) && !text.contains(char::is_control);
        let problem = || format!("`{text}` does not name a package; help: write it like polars or \"numpy<2\"");
        valid.then(|| Self(text.into())).ok_or_else(problem)
    }
}

impl Requirement {
    /// Without extras and versions.
    pub fn name(&self) -> &str {
        let is_in_name = |character: char| character.is_ascii_alphanumeric() || "-_.".contains(character);
        self.0.split(|character| !is_in_name(character)).next().unwrap_or_default()
    }

    /// Whether both name one package. Case and separators do not count in a name.
    pub fn is_for_package_of(&self, other: &Self) -> bool {
        let normalized = |requirement: &Self| requirement.name().to_lowercase().replace(['_', '.'], "-");
        normalized(self) == normalized(other)
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

stored_as_text!(Requirement);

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
        let names: Vec<_> = wanted.iter().map(|requirement| requirement.0.as_str()).collect();
        if let Some(versions) = own_versions(python, &names)? {
            return Ok(Packages { folder: None, versions });
        }
        // Wheels depend on the series and its flags alone, so builds of one series share them.
        let abi = format!("{}{}", python.version.series(), python.flags());
        let entry = Entry::new("packages", &format!("{abi}-{}", cache::digest(&names)))?;
        let what = format!("{} for Python {abi}", names.join(", "));
        let folder = self.fetched(&entry, &what, |folder| {
            let mut command = self.uv()?;
            command.args(["pip", "install", "--only-binary", ":all:", "--python"]).arg(&python.path);
            command.arg("--target").arg(folder).arg("--").args(&names);
            run(command, folder, &format!("install {what}")).map(drop)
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

fn versions_in(folder: &Path) -> Vec<String> {
    let version = |path: &PathBuf| Some(path.file_name()?.to_str()?.strip_suffix(".dist-info")?.replacen('-', "==", 1));
    listing(folder).iter().filter_map(version).collect()
}
