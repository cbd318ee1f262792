//! Scenarios as `cargo test` cases.

use libtest_mimic::{Arguments, Completion, Failed, Trial};
use serde::Deserialize;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{ExitCode, Output};
use std::sync::RwLock;

/// Each case runs in a process of its own, and so does our reader. Both are the test binary again, with this set.
const AS_COMMAND: &str = "LATCHRIG_SUITE_COMMAND";
/// Tests share it, except those that must have the machine to themselves.
static MACHINE: RwLock<()> = RwLock::new(());

/// Turns each case into a named test, for `cargo test` and cargo-nextest.
///
/// Declare the test with `harness = false` in `Cargo.toml`, and give it this `main`:
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     latchrig::Suite::new().scenarios("tests/scenarios").subject("tests/my-tool.yaml").main()
/// }
/// ```
///
/// Each method is the option of `latchrig run` that has its name, and has the same default. A case that cannot run
/// here is an ignored test. It is a failed one if the subject's program is missing, or if the expectations record
/// that the case ran.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Suite {
    selection: Vec<OsString>,
    /// The option that names the expectations, which both the listing and each run take.
    gate: Vec<OsString>,
    options: Vec<OsString>,
}

#[derive(Deserialize)]
struct Listing {
    cases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    test: String,
    arguments: Vec<String>,
    /// Whether it measures time, so that no other case may run beside it.
    runs_alone: bool,
    skip: Option<String>,
    /// Why this skip is a failure, if it is.
    fails_gate: Option<String>,
}

impl Suite {
    /// The built-in catalog, with our own reader, on one interpreter of each kind.
    pub fn new() -> Self {
        Self::default()
    }

    fn select(mut self, words: &[&OsStr]) -> Self {
        self.selection.extend(words.iter().map(OsString::from));
        self
    }

    /// Adds a built-in name, a file or a folder.
    pub fn scenarios(self, scenarios: impl AsRef<OsStr>) -> Self {
        self.select(&[scenarios.as_ref()])
    }

    /// Keeps the scenarios that have this tag, or another that is given.
    pub fn tag(self, tag: &str) -> Self {
        self.select(&["--tag".as_ref(), tag.as_ref()])
    }

    /// Adds an interpreter: a path, or a spec such as `3.14` or `uv:3.14`.
    pub fn python(self, spec: impl AsRef<OsStr>) -> Self {
        self.select(&["--python".as_ref(), spec.as_ref()])
    }

    /// Adds a built-in subject or a manifest.
    pub fn subject(self, subject: impl AsRef<OsStr>) -> Self {
        self.select(&["--subject".as_ref(), subject.as_ref()])
    }

    /// Downloads the packages and tools that cases lack.
    pub fn install(self) -> Self {
        self.select(&["--install".as_ref()])
    }

    /// Names the file of known failures.
    pub fn expectations(mut self, file: impl AsRef<Path>) -> Self {
        self.gate.extend(["--expectations".into(), file.as_ref().into()]);
        self
    }

    /// Names the folder for bundles.
    pub fn out(mut self, folder: impl AsRef<Path>) -> Self {
        self.options.extend(["--out".into(), folder.as_ref().into()]);
        self
    }

    /// Runs the tests that the command line selects. Call it before anything else in `main` prints.
    pub fn main(self) -> ExitCode {
        if std::env::var_os(AS_COMMAND).is_some() {
            return crate::cli::main();
        }
        let arguments = Arguments::from_args();
        match self.cases(&arguments) {
            Ok(cases) => {
                let options = [self.gate, self.options].concat();
                let trials = cases.into_iter().map(|case| case.trial(&options, arguments.list)).collect();
                libtest_mimic::run(&arguments, trials).exit_code()
            }
            Err(problem) => {
                eprintln!("{problem}");
                ExitCode::FAILURE
            }
        }
    }

    fn cases(&self, arguments: &Arguments) -> Result<Vec<Case>, String> {
        let mut words: Vec<OsString> = ["list", "--cases", "--json"].map(Into::into).into();
        // nextest starts a process for each test, and that need not prepare every other case.
        let only = arguments.filter.as_deref().filter(|_| arguments.exact);
        words.extend(only.into_iter().flat_map(|name| ["--test".into(), name.into()]));
        let output = latchrig(words.iter().chain(&self.selection).chain(&self.gate))?;
        let listing = serde_json::from_slice::<Listing>(&output.stdout);
        listing.map(|listing| listing.cases).map_err(|_| String::from_utf8_lossy(&output.stderr).into_owned())
    }
}

fn latchrig<'a>(words: impl Iterator<Item = &'a OsString>) -> Result<Output, String> {
    let run = |this| {
        duct::cmd(this, words).env(AS_COMMAND, "1").stdin_null().stdout_capture().stderr_capture().unchecked().run()
    };
    std::env::current_exe().and_then(run).map_err(|error| format!("cannot start the test binary again: {error}"))
}

fn reason_for_skip(results: &std::path::Path) -> Option<String> {
    let results: crate::output::results::Results = serde_json::from_slice(&std::fs::read(results).ok()?).ok()?;
    results.cases.into_iter().find(|case| case.outcome == crate::trial::model::Outcome::Skip)?.message
}

impl Case {
    fn trial(self, options: &[OsString], is_listing: bool) -> Trial {
        if let Some(problem) = self.fails_gate {
            return Trial::test(self.test, move || Err(Failed::from(problem)));
        }
        // nextest takes a test that ignores itself as it runs for one that passed.
        let may_ignore_itself = !is_listing && std::env::var_os("NEXTEST").is_none();
        let words: Vec<OsString> =
            std::iter::once("run".into()).chain(self.arguments).map(Into::into).chain(options.to_vec()).collect();
        let is_flagged = self.skip.is_some() && !may_ignore_itself;
        let test = move || {
            let reason = match self.skip {
                Some(reason) => reason,
                None => {
                    let _exclusive = self.runs_alone.then(|| MACHINE.write());
                    let _shared = (!self.runs_alone).then(|| MACHINE.read());
                    let folder = tempfile::tempdir()?;
                    let results = folder.path().join("results.json");
                    let output = latchrig(words.iter().chain(&["--results".into(), results.clone().into()]))?;
                    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
                    match (output.status.code(), reason_for_skip(&results)) {
                        (Some(0), _) => return Ok(Completion::Completed),
                        (Some(3), Some(reason)) => reason,
                        _ => return Err(Failed::from(printed)),
                    }
                }
            };
            if may_ignore_itself { Ok(Completion::ignored_with(reason)) } else { Err(Failed::from(reason)) }
        };
        Trial::ignorable_test(self.test, test).with_ignored_flag(is_flagged)
    }
}
