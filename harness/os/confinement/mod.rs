//! Confinement: a process sees the user's files as they are, and whatever it writes is thrown away when it ends. It
//! reaches no server and no process outside its own launch.
//!
//! It guards against accidents, such as a program with a line missing. It is no barrier to a program that means harm.

#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod native;

pub(super) use native::Sandbox;
pub use native::join_network_of;

use super::Launcher;
use crate::error::{Cause, Context, Error, Result};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

/// The kind of the error that says that this system cannot confine a process.
const CANNOT_CONFINE: &str = "cannot-confine";

/// What a confined process finds and may do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Confinement {
    /// A folder that it must be able to write in, beside its working folder and the usual places.
    pub project: Option<PathBuf>,
    /// Files and folders that it gets as they are, read-only. The kernel aligns a large mapping of a file differently
    /// through an overlay, which moves the holes in the address space that a fault may depend on.
    pub without_overlay: Vec<PathBuf>,
    /// Files that it finds with other contents, or with `None` does not find. The paths are absolute.
    pub edits: BTreeMap<PathBuf, Option<Vec<u8>>>,
    /// Whether it may reach servers outside its launch, by the network or by Unix sockets.
    pub allows_network: bool,
    /// Whether it mounts file systems in a namespace of its own.
    pub allows_mounts: bool,
}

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
                let message = format!("this system cannot confine a program ({}): {error}", native::NEEDS);
                Error { kind: CANNOT_CONFINE, ..Error::unable(message) }
            }
        };
        ANSWER.get_or_init(|| try_confining().map_err(explain)).clone()
    }
}

/// Has a confined shell overwrite a file, and checks that it could, and that the file is unchanged.
fn try_confining() -> Result<()> {
    let temporary = || tempfile::Builder::new().prefix("latchrig-").tempdir().doing("make a temporary folder");
    let (own_folder, project) = (temporary()?, temporary()?);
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
