//! What a reduction asks of the target's interpreter, apart from whether a candidate fails.

use super::source::{self, Statement};
use super::test_runner::Collected;
use crate::trial::Plan;
use crate::trial::storage::embedded;
use latchrig_base::error::{Context, Result};
use latchrig_inspect::os::Launcher;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

const PROBE_TIMEOUT: Duration = Duration::from_secs(30);
const COLLECTION_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_OUTPUT: usize = 64 << 20;

/// The statements of `code` by the grammar of `python`, or its lines if that refuses it. `folder` is for a copy of it.
pub fn parse(python: &Path, code: &[u8], folder: &Path) -> Result<Vec<Statement>> {
    let copy = folder.join("source");
    std::fs::write(&copy, code).on("write", &copy)?;
    let mut command = Command::new(python);
    command.args(["-I", "-S", "-c", embedded::fixture_text("minimize/parse.py")]).arg(&copy);
    let finished = Launcher { stdout_limit: Some(MAX_OUTPUT), ..Launcher::default() }.run(command, PROBE_TIMEOUT)?;
    Ok(serde_json::from_str(&finished.stdout).unwrap_or_else(|_| source::lines(code)))
}

/// The modules that an import statement loads, each after those that it needs.
pub fn loaded_by(plan: &Plan, statement: &str, folder: &Path) -> Result<Vec<String>> {
    let scenario = &plan.case.scenario;
    let mut command = Command::new(&plan.python.plain().path);
    command.envs(plan.environment(0)).args(["-c", embedded::fixture_text("minimize/imports.py"), statement]);
    let script_folder = scenario.script().map(|script| script.folder());
    let working_folder = scenario.command().map(|command| &*command.folder);
    command.current_dir(script_folder.or(working_folder).unwrap_or(folder));
    if let Some(packages) = &plan.packages.folder {
        add_import_path(&mut command, packages.clone())?;
    }
    let output = run_confined(plan, command, folder, PROBE_TIMEOUT)?;
    let is_module = |name: &&str| name.split('.').all(is_identifier);
    let said = |word: &'static str| output.lines().filter_map(move |line| line.strip_prefix(word)).filter(is_module);
    let mut modules: Vec<_> = said("latchrig loaded ").map(String::from).collect();
    if modules.is_empty() {
        modules.extend(said("latchrig began ").rev().map(String::from));
    }
    Ok(modules)
}

/// For a plan whose command is `pytest --collect-only`. If collecting is what fails, no test is found.
pub fn collect(plan: &Plan, folder: &Path) -> Result<Collected> {
    let mut command = plan.command(folder, 0, None)?;
    add_import_path(&mut command, embedded::path("fixtures/minimize/plugin")?)?;
    let output = run_confined(plan, command, folder, COLLECTION_TIMEOUT)?;
    let mut listings = output.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("latchrig ")?).ok());
    Ok(listings.next_back().unwrap_or_default())
}

/// Gives the standard output. It runs the user's reduced code, so it is confined as a launch is.
fn run_confined(plan: &Plan, command: Command, folder: &Path, timeout: Duration) -> Result<String> {
    let confinement = plan.confinement.as_deref();
    let launcher =
        Launcher { folder: Some(folder), confinement, stdout_limit: Some(MAX_OUTPUT), ..Launcher::default() };
    Ok(launcher.run(command, timeout)?.stdout)
}

fn add_import_path(command: &mut Command, folder: PathBuf) -> Result<()> {
    let own = command.get_envs().find(|(name, _)| *name == "PYTHONPATH").and_then(|(_, value)| value.map(Into::into));
    let others = own.or_else(|| std::env::var_os("PYTHONPATH"));
    let folders = [folder].into_iter().chain(others.iter().flat_map(std::env::split_paths));
    command.env("PYTHONPATH", std::env::join_paths(folders).doing("use a folder that has `:` in its name")?);
    Ok(())
}

fn is_identifier(word: &str) -> bool {
    word.starts_with(|first: char| !first.is_ascii_digit()) && word.chars().all(|c| c.is_alphanumeric() || c == '_')
}
