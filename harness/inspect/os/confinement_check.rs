//! Whether this system can confine a process, which only a launch can show.

use super::Launcher;
use super::confinement::{Confinement, NEEDS};
use latchrig_base::error::{Cause, Context, Error, Result};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

/// The kind of the error that says that this system cannot confine a process.
const CANNOT_CONFINE: &str = "cannot-confine";

impl Confinement {
    /// For a scenario that asks to be confined. Refuses if this system does not allow that.
    pub fn check_required() -> Result<()> {
        let help = "to let it reach your files, servers and processes, remove `confined: true` from the scenario";
        Self::check_available().map_err(|error| error.help(help.to_owned()))
    }

    /// Whether this system can confine a process, found by trying it once.
    pub fn check_available() -> Result<()> {
        static ANSWER: OnceLock<Result<()>> = OnceLock::new();
        let explain = |error: Error| match error.cause {
            Cause::Interrupted => error,
            _ => {
                let message = format!("this system cannot confine a program ({}): {error}", NEEDS);
                Error { kind: CANNOT_CONFINE, ..Error::unable(message) }
            }
        };
        ANSWER.get_or_init(|| try_confining().map_err(explain)).clone()
    }
}

/// Has a confined shell overwrite a file, and checks that it could, and that the file is unchanged.
fn try_confining() -> Result<()> {
    let temporary = || tempfile::Builder::new().prefix("latchrig-").tempdir().doing("make a temporary folder");
    let own_folder = temporary()?;
    let project = temporary()?;
    let witness = project.path().join("witness");
    std::fs::write(&witness, "kept").on("write", &witness)?;

    let mut command = Command::new("/bin/sh");
    command.args(["-c", "echo changed > witness"]).current_dir(project.path());
    let confinement = Confinement::default();
    let launcher = Launcher { folder: Some(own_folder.path()), confinement: Some(&confinement), ..Launcher::default() };
    if !launcher.run(command, Duration::from_secs(60))?.succeeded() {
        return Err(Error::unable("no overlay could be mounted"));
    }
    if std::fs::read(&witness).on("read", &witness)? != b"kept" {
        return Err(Error::unable("a write went through"));
    }
    Ok(())
}
