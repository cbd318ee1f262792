//! From a bundle back to a case, here or on another machine.

use super::{INDEX, Index, MANIFEST, SCENARIO, SubjectIdentity};
use crate::error::{Error, Result};
use crate::interpreter::{Interpreter, Origin, Spec, Supplier, on_machine};
use crate::model::{PYTHON, Program};
use crate::scenario::Scenario;
use crate::subject::Subject;
use crate::trial::Case;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct Bundle {
    pub folder: PathBuf,
    pub index: Index,
    pub scenario: Scenario,
}

impl Bundle {
    /// `path` is the folder, or any file in it.
    pub fn open(path: &Path) -> Result<Self> {
        let folder = if path.is_file() { path.parent().unwrap_or(path) } else { path };
        let index = folder.join(INDEX);
        let text = std::fs::read(&index).map_err(|error| {
            let help = "give a folder that `run` or `stress` wrote, such as one in latchrig-out".to_owned();
            Error::input(format!("{} is not a bundle: cannot read {INDEX}: {error}", path.display())).help(help)
        })?;
        let index =
            serde_json::from_slice(&text).map_err(|error| Error::input(format!("{}: {error}", index.display())))?;
        let scenario = Scenario::read(&folder.join(SCENARIO))?.swap_remove(0);
        Ok(Self { folder: folder.into(), index, scenario })
    }

    /// The case as it was, as nearly as this machine allows, but for what the user gives in its place.
    pub fn case(&self, python: Option<&Spec>, subject: Option<&str>, supplier: &Supplier) -> Result<Case> {
        let mut scenario = self.scenario.clone();
        if let Program::Command(command) = &mut scenario.program {
            let is_gone = which::which_in(&command.words[0], std::env::var_os("PATH"), &command.folder).is_err();
            if command.starts_with_python() && (python.is_some() || is_gone) {
                command.words[0] = PYTHON.into();
            }
        }
        let is_incidental = scenario.is_command() && !scenario.command_words().iter().any(|word| word == PYTHON);
        let python = match python {
            Some(_) if is_incidental => {
                let help = format!("put {PYTHON} in its place in the bundle's {SCENARIO}");
                return Err(Error::input("`--python` has no place in a command that names no interpreter").help(help));
            }
            Some(spec) => spec.resolve(supplier)?,
            None if is_incidental => scenario.own_python(supplier)?,
            None => find_again(&self.index.python, supplier)?,
        };
        let subject = subject.map_or_else(|| self.subject(supplier), |subject| Subject::resolve(subject, supplier))?;
        Ok(Case { scenario: Arc::new(scenario), python, subject })
    }

    fn subject(&self, supplier: &Supplier) -> Result<Arc<Subject>> {
        let SubjectIdentity { name, version, manifest, python } = &self.index.subject;
        let runner = python.as_ref().map(|python| find_again(python, supplier)).transpose()?;
        let with_runner =
            |subject: &str| runner.as_ref().map_or(subject.to_owned(), |runner| format!("{subject}@{}", runner.spec));
        if let Some(original) = manifest {
            // The original comes first, so that a replay shows a fix.
            let resolve = |path: &Path| Subject::resolve(&with_runner(&path.to_string_lossy()), supplier);
            let original = resolve(original).ok().filter(|subject| subject.manifest.name.0 == *name);
            return original.map_or_else(|| resolve(&self.folder.join(MANIFEST)), Ok);
        }
        let subject = Subject::resolve(&with_runner(name), supplier)?;
        match version {
            Some(version) if subject.manifest.install.is_some() => {
                Subject::resolve(&format!("{name}@{version}"), supplier)
            }
            _ => Ok(subject),
        }
    }
}

/// The same interpreter if it is still there, and else one of the same release and kind.
fn find_again(recorded: &Interpreter, supplier: &Supplier) -> Result<Arc<Interpreter>> {
    let plain = recorded.base.as_deref().unwrap_or(recorded);
    let resolve = |spec: &str| spec.parse::<Spec>().map_err(Error::input)?.resolve(supplier);
    let is_like = |found: &Arc<Interpreter>| found.version == plain.version && found.kind() == plain.kind();
    let was_installed = plain.spec.starts_with("conda:") || plain.spec.starts_with("uv:");
    let found = match resolve(&plain.path.to_string_lossy()).ok().filter(is_like) {
        Some(found) => Arc::new(Interpreter { label: plain.label.clone(), origin: plain.origin, ..(*found).clone() }),
        None if was_installed => resolve(&plain.label)?,
        None => on_machine()?.iter().find(|found| is_like(found)).cloned().ok_or_else(|| {
            let source = if plain.origin == Origin::Uv { "uv" } else { "conda" };
            let help =
                format!("name one with `--python`, such as `--python {source}:{}{}`", plain.version, plain.flags());
            Error::unable(format!(
                "the bundle was made on {} ({}), which is not on this machine",
                plain.label,
                plain.kind()
            ))
            .help(help)
        })?,
    };
    recorded.build.map_or_else(|| Ok(found.clone()), |build| build.make(&found, supplier))
}
