//! The folder of a reduction. From the first result on, it holds a whole bundle and its script.

use super::candidate::Candidate;
use crate::output::bundle::{self, Bundle};
use crate::search::repeat::Launched;
use crate::trial::Settings;
use crate::trial::model::Signature;
use crate::trial::project;
use crate::trial::scenario::Scenario;
use crate::trial::storage::scratch::{FolderGuard, Scratch};
use latchrig_base::error::{Context, Error, Result};
use latchrig_base::files::write_atomically;
use serde::Serialize;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

const MAX_OTHERS: usize = 10;

/// Another failure, met on the way.
#[derive(Clone, Serialize)]
pub struct Other {
    #[serde(flatten)]
    pub signature: Signature,
    pub bundle: PathBuf,
}

pub struct Store {
    pub folder: PathBuf,
    pub others: Vec<Other>,
    /// The original's. A launch of the search may have had a shorter one.
    timeout: Option<Duration>,
    /// Where a bundle is written before it takes its place.
    drafts: Scratch,
    /// Until the first result, the folder holds nothing that is worth leaving behind.
    guard: Option<FolderGuard>,
}

impl Store {
    /// A new folder in `out`, which is by default the one that holds the original.
    pub fn create(bundle: &Bundle, out: Option<&Path>) -> Result<Self> {
        let original = &*bundle.folder;
        let here = Path::new(".");
        let real = here.join(original).canonicalize().on("find", original)?;
        let beside = original.file_name().filter(|_| !original.is_symlink()).and(original.parent()).or(real.parent());
        let out = out.or(beside).unwrap_or(&real);
        let refuse = |problem: String| Error::input(problem).help("choose another folder with `--out`".to_owned());
        let existing = out.ancestors().find_map(|folder| here.join(folder).canonicalize().ok());
        if existing.is_some_and(|folder| folder.starts_with(&real)) {
            return Err(refuse(format!("{} is inside the bundle, which is never changed", out.display())));
        }
        let name = format!("{}-minimized", real.file_name().unwrap_or_default().display());
        let mut number = 1;
        loop {
            let folder = out.join(if number == 1 { name.clone() } else { format!("{name}-{number}") });
            match bundle::create_output_folder(out).and_then(|()| std::fs::create_dir(&folder)) {
                Ok(()) => {
                    let guard = Some(FolderGuard::new(&folder)?);
                    bundle::make_private(&folder).on("write in", &folder)?;
                    let drafts = Scratch::inside(&folder, ".drafts-")?;
                    let timeout = bundle.index.settings().timeout;
                    return Ok(Self { folder, others: Vec::new(), timeout, drafts, guard });
                }
                Err(error) if error.kind() == ErrorKind::AlreadyExists && folder.exists() => number += 1,
                Err(error) => return Err(refuse(format!("cannot write in {}: {error}", out.display()))),
            }
        }
    }

    pub fn bundle(&self) -> PathBuf {
        self.folder.join("bundle")
    }

    /// A user's script stays with the modules that it needs.
    pub fn script(&self, best: &Candidate) -> PathBuf {
        best.main_file().map_or(self.folder.join("minimized.py"), |name| self.bundle().join(project::FOLDER).join(name))
    }

    /// `launches` is how many it takes to see the failure once, which tells `replay` how long to try.
    pub fn replace_best(&mut self, best: &Candidate, witness: &Launched, launches: u64) -> Result<()> {
        let new = self.draft(best, witness, launches)?;
        let place = self.bundle();
        // A folder cannot be renamed over another. Between the two renames, the old one is whole under another name.
        let old = self.folder.join(".replaced");
        if place.exists() {
            std::fs::rename(&place, &old).on("replace", &place)?;
        }
        std::fs::rename(new, &place).on("create", &place)?;
        let discarded = self.drafts.subfolder()?;
        let _ = std::fs::rename(old, discarded.path());
        self.guard = None;
        match best.main_file() {
            Some(_) => Ok(()),
            None => write_atomically(&self.script(best), best.script().as_bytes()),
        }
    }

    /// Whether the failure was new, and so saved.
    pub fn add_other(&mut self, candidate: &Candidate, witness: &Launched) -> Result<bool> {
        let is_new = |seen: &Signature| !self.others.iter().any(|known| seen.is_same(&known.signature));
        let Some(signature) =
            witness.signature().cloned().filter(|seen| self.others.len() < MAX_OTHERS && is_new(seen))
        else {
            return Ok(false);
        };
        let draft = self.draft(candidate, witness, 1)?;
        let folder = self.folder.join("other");
        let bundle = folder.join(draft.file_name().unwrap_or_default());
        std::fs::create_dir_all(&folder).and_then(|()| std::fs::rename(draft, &bundle)).on("create", &bundle)?;
        self.others.push(Other { signature, bundle });
        Ok(true)
    }

    /// A reduced program is no safer later, so its bundle asks for confinement even if this search had none.
    fn draft(&self, candidate: &Candidate, witness: &Launched, launches: u64) -> Result<PathBuf> {
        let copy = self.drafts.subfolder()?;
        candidate.project.write_to(copy.path())?;
        let mut scenario = Scenario { confined: true, ..candidate.scenario.clone() };
        candidate.project.use_script_below(copy.path(), &mut scenario);
        let mut plan = witness.plan()?;
        plan.case.scenario = Arc::new(scenario);
        let settings = Settings { timeout: self.timeout, ..witness.settings };
        bundle::write_with(&candidate.project, self.drafts.path(), &plan, settings, &witness.trial, launches)
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if self.guard.is_some() {
            let _ = std::fs::remove_dir_all(&self.folder);
        }
    }
}
