//! Asks an interpreter what it is. Names and folders are not believed.

use super::{Interpreter, Origin, Trait};
use crate::trial::complaint::complaint;
use crate::trial::storage::embedded;
use crate::trial::storage::tmpdir;
use latchrig_base::error::{Error, Result};
use latchrig_base::values::word;
use latchrig_base::version::Version;
use latchrig_inspect::os::Launcher;
use serde::Deserialize;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

const PROBE_TIMEOUT: Duration = Duration::from_secs(60);
/// Valid in every Python, so that an old one can say how old it is.
const BOOTSTRAP: &str = "import sys; print('latchrig ' + sys.version.split()[0].rstrip('+')); \
                         sys.version_info >= (3, 8) and eval(compile(sys.argv[1], 'probe', 'exec'))";

#[derive(Deserialize)]
struct Answer {
    implementation: String,
    executable: PathBuf,
    origin: Origin,
    traits: BTreeSet<Trait>,
    banner: String,
    libpython: Option<PathBuf>,
}

pub fn probe(path: &Path) -> Result<Interpreter> {
    let shown = path.display();
    let mut command = Command::new(std::path::absolute(path).unwrap_or_else(|_| path.into()));
    command.args(["-E", "-s", "-c", BOOTSTRAP, embedded::fixture_text("probe.py")]);
    // A program made by PyInstaller unpacks its libraries there, and must be able to load them.
    command.env("TMPDIR", tmpdir::choose(None));
    let finished = Launcher::default().run(command, PROBE_TIMEOUT)?;
    if finished.ending.is_none() {
        let waited = humantime::format_duration(PROBE_TIMEOUT);
        return Err(Error::unable(format!("{shown} did not describe itself within {waited}")));
    }
    let mut lines = finished.stdout.lines().filter_map(|line| line.strip_prefix("latchrig "));
    let unusable = |what: &str| {
        let cause = complaint(&finished.stderr).map(|line| format!(": {line}")).unwrap_or_default();
        Error::input(format!("{shown} {what}{cause}"))
    };
    let version: Version =
        lines.next().and_then(|line| line.parse().ok()).ok_or_else(|| unusable("is not a working Python"))?;
    if !">=3.8".parse::<latchrig_base::version::Range>().is_ok_and(|supported| supported.contains(&version)) {
        return Err(Error::input(format!("{shown} is Python {version}")).help("use CPython 3.8 or later".to_owned()));
    }
    let answer: Answer = lines
        .next()
        .and_then(|line| serde_json::from_str(line).ok())
        .ok_or_else(|| unusable("could not describe itself"))?;
    if answer.implementation != "cpython" {
        return Err(Error::input(format!("{shown} is {}, not CPython", answer.implementation)));
    }
    let mut interpreter = Interpreter {
        label: String::new(),
        spec: answer.executable.display().to_string(),
        path: answer.executable,
        version,
        origin: answer.origin,
        traits: answer.traits,
        banner: answer.banner,
        libpython: answer.libpython,
        build: None,
        base: None,
    };
    interpreter.label = format!("{}:{}{}", word(&interpreter.origin), interpreter.version, interpreter.flags());
    Ok(interpreter)
}
