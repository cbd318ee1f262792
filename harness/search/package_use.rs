//! Whether a launch used the release that was installed for it. `python -I`, or a copy in the project, passes it by.

use crate::trial::Plan;
use crate::trial::complaint::complaint;
use crate::trial::interpreter::Requirement;
use crate::trial::project::{BYTECODE_FOLDER, source_of};
use latchrig_base::error::{Error, Result};
use latchrig_inspect::os::Launcher;
use latchrig_inspect::os::file_watch::{FileEvent, FileWatch};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

const LISTING_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_LISTING: usize = 64 << 20;
/// Any import of a package reads a file near its top.
const MAX_FOLDERS: usize = 200;
const LIST_FILES: &str = "import sys, importlib.metadata as metadata\n\
                          sys.path[:0] = sys.argv[2:]\n\
                          for file in metadata.files(sys.argv[1]) or []: print(file.locate())";

pub struct PackageWatch {
    watch: FileWatch,
    files: BTreeSet<PathBuf>,
}

impl PackageWatch {
    /// `None` where the system does not report reads.
    pub fn start(plan: &Plan, package: &Requirement) -> Result<Option<Self>> {
        let Ok(mut watch) = FileWatch::new() else { return Ok(None) };
        let files = files_of(package, plan)?;
        let mut folders = Vec::from_iter(BTreeSet::from_iter(files.iter().filter_map(|file| file.parent())));
        folders.sort_by_key(|folder| folder.components().count());
        for folder in folders.into_iter().take(MAX_FOLDERS) {
            // Either may not be there.
            let _ = watch.add(folder);
            let _ = watch.add(&folder.join(BYTECODE_FOLDER));
        }
        Ok(Some(Self { watch, files }))
    }

    /// Since the last call.
    pub fn has_seen_use(&mut self) -> bool {
        let is_use =
            |event: &FileEvent| matches!(event, FileEvent::Read(path) if self.files.contains(&source_of(path)));
        self.watch.take_events().iter().any(is_use)
    }
}

/// Without its metadata, which programs read of packages that they never import.
fn files_of(package: &Requirement, plan: &Plan) -> Result<BTreeSet<PathBuf>> {
    let mut command = Command::new(&plan.python.plain().path);
    command.args(["-I", "-c", LIST_FILES, package.name()]).args(&plan.packages.folder);
    let finished = Launcher { stdout_limit: Some(MAX_LISTING), ..Launcher::default() }.run(command, LISTING_TIMEOUT)?;
    if !finished.succeeded() {
        let cause = complaint(&finished.stderr).unwrap_or_default();
        return Err(Error::unable(format!("cannot list the files of {package}: {cause}")));
    }
    let is_metadata = |file: &Path| file.ancestors().any(|part| part.extension() == Some("dist-info".as_ref()));
    Ok(finished.stdout.lines().map(PathBuf::from).filter(|file| !is_metadata(file)).collect())
}
