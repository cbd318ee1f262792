//! The catalog as tests: one for each scenario on each interpreter, with our reader as the subject.
//!
//! The interpreters are those in `LATCHRIG_TEST_PYTHONS`, or else `python3`. `LATCHRIG_TEST_INSTALL=1` downloads what
//! they lack.

mod support;

use libtest_mimic::{Arguments, Completion, Failed, Trial};
use serde_json::Value;
use support::{Sandbox, needs};

fn main() -> std::process::ExitCode {
    let arguments = Arguments::from_args();
    let mut pythons: Vec<_> = support::chosen_pythons().iter().map(|path| path.display().to_string()).collect();
    if pythons.is_empty() {
        pythons.push(support::python().into());
    }
    let mut command = vec!["list", "--cases", "--json"];
    command.extend(pythons.iter().flat_map(|python| ["--python", python]));
    command.extend(needs::may_download().then_some("--install"));
    // nextest starts a process for each test, and that need not prepare every other case.
    command.extend(arguments.filter.as_deref().filter(|_| arguments.exact).and_then(|name| name.split("::").nth(1)));
    let listed = Sandbox::new().run(&command).exits(0).json();
    libtest_mimic::run(&arguments, listed["cases"].as_array().unwrap().iter().map(trial).collect()).exit_code()
}

fn trial(case: &Value) -> Trial {
    let text = |key| case[key].as_str().unwrap().to_owned();
    let name = format!("{}::{}::{}", text("family"), text("scenario"), text("python"));
    if let Some(reason) = case["skip"].as_str() {
        return support::ignored(name, reason.into());
    }
    let selection: Vec<String> = serde_json::from_value(case["arguments"].clone()).unwrap();
    Trial::ignorable_test(name, move || {
        let options = ["run", "--out", concat!(env!("CARGO_TARGET_TMPDIR"), "/bundles")];
        let ran =
            Sandbox::new().run(&options.into_iter().chain(selection.iter().map(String::as_str)).collect::<Vec<_>>());
        match (ran.status, ran.stdout.lines().find(|line| line.starts_with("skipped"))) {
            (0, _) => Ok(Completion::Completed),
            // Only the target could tell. nextest would show that as a pass, so there it must fail.
            (3, Some(reason)) if std::env::var_os("NEXTEST").is_none() => Ok(Completion::ignored_with(reason)),
            _ => Err(Failed::from(ran.stdout + &ran.stderr)),
        }
    })
}
