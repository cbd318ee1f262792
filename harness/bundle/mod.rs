//! A bundle: a folder that holds one failure, for a person to read and for `replay` to run.

mod diagnosed;
mod folder;
mod lacks;
mod open;
mod readme;
mod redaction;
mod repro;
mod title;

pub use diagnosed::{StoredEvidence, write_diagnosis};
pub use folder::{create_output_folder, make_private};
pub use open::Bundle;

use folder::{File, file, publish};

use crate::chaos::{self, Choices};
use crate::error::{Context, Error, Result};
use crate::evidence::{maps_diff, offsets_diff};
use crate::interpreter::Interpreter;
use crate::model::{Failure, Program, Step};
use crate::project::{self, Environment, LeftOut, Package, Project, Record, Screening};
use crate::redaction::{Secrets, is_source, variables_in};
use crate::scenario::{Scenario, ScenarioFile};
use crate::subject::{Pin, Tool};
use crate::text::file_name;
use crate::trial::{Conditions, Plan, Settings, Trial};
use crate::values::{Period, RevisedFormat};
use crate::version::Version;
use crate::{cache, embedded, yaml};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

const INDEX: &str = "bundle.json";
const SCENARIO: &str = "scenario.yaml";
const MANIFEST: &str = "subject/manifest.yaml";
const DEBUGGER_CLIENT: &str = "subject/debugpy_client.py";
/// A subject's own scripts travel with it. Its binaries do not.
const MAX_SUBJECT_FILE: u64 = 1 << 20;

/// `bundle.json`.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Index {
    pub version: RevisedFormat,
    pub latchrig: String,
    pub platform: String,
    pub scenario: String,
    pub failure: Failure,
    pub seed: u64,
    /// With `--chaos`, the choices of the launch that failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chaos: Option<Choices>,
    /// How many launches it took to see it.
    pub launches: u64,
    /// How long the launch that failed took.
    #[serde(default)]
    pub seconds: f64,
    pub timeout: Option<Period>,
    pub attaches: Option<u32>,
    #[serde(flatten)]
    pub conditions: Conditions,
    /// The case's interpreter.
    pub python: Interpreter,
    /// The build that the scenario made of it, if any.
    pub build: Option<Interpreter>,
    /// Those that the scenario requires, and those that the program imported and an index can supply.
    pub packages: Vec<String>,
    /// For a command or a script.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<Record>,
    pub subject: SubjectIdentity,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct SubjectIdentity {
    pub name: String,
    pub version: Option<Version>,
    /// Where its manifest was, unless it is built in.
    pub manifest: Option<PathBuf>,
    /// What ran it, if that was chosen with `@`.
    pub python: Option<Interpreter>,
}

fn json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string_pretty(value).map(|text| text + "\n").doing("write JSON")
}

/// Writes the failure of `trial` under `out`, and returns the new folder. It appears whole or not at all.
pub fn write(out: &Path, plan: &Plan, settings: Settings, trial: &Trial, launches: u64) -> Result<PathBuf> {
    let environment = Environment { scenario: &plan.case.scenario, python: plan.python.plain() };
    let project = Project::collect(environment, trial.evidence.usage.clone(), &plan.case.secrets()).unwrap_or_default();
    write_with(&project, out, plan, settings, trial, launches)
}

/// Like [`write`], for a project whose files are already known.
pub fn write_with(
    project: &Project,
    out: &Path,
    plan: &Plan,
    settings: Settings,
    trial: &Trial,
    launches: u64,
) -> Result<PathBuf> {
    let failure = trial.failure.as_ref().ok_or_else(|| Error::unable("a pass has no bundle"))?;
    let secrets = plan.case.secrets();
    let project = &project.without_secrets(&secrets);
    let mut index = Index::of(plan, settings, trial, failure, launches);
    index.add_project(project, &plan.case.scenario);
    let evidence = &trial.evidence;
    let fresh =
        if evidence.last_good.is_none() && evidence.failing.is_some() { plan.fresh_view(settings)? } else { None };
    secrets.hide_in(&mut index.failure);
    let plan = &plan.without_secrets(&secrets);
    let (maps, offsets) = match (evidence.last_good.as_ref().or(fresh.as_ref()), &evidence.failing) {
        (Some(before), Some(after)) => (maps_diff(before, after), offsets_diff(before, after)),
        (Some(only), None) | (None, Some(only)) => {
            let note = "The target could be examined only once, so both sides are of that time.\n";
            (note.to_owned() + &maps_diff(only, only), note.to_owned() + &offsets_diff(only, only))
        }
        (None, None) if plan.case.scenario.is_command() => ["No attach failed.\n"; 2].map(String::from).into(),
        (None, None) => ["The target ended before it could be examined.\n"; 2].map(String::from).into(),
    };
    let (helpers, left_out_helpers) = subject_files(&plan.tool, &secrets);
    let situation = repro::Situation { index: &index, plan, trial, project, paths: repro::Paths::Local };
    let report = readme::render(situation, [&maps, &offsets], &secrets);
    let mut files = vec![
        file(INDEX, json(&index)?),
        file(SCENARIO, stored_scenario(&plan.case.scenario, project)?),
        File { executable: true, ..file("repro.py", repro::write(situation)) },
        file(diagnosed::RECORDING, serde_json::to_string(&trial.recording).doing("write JSON")?),
        file("maps.diff", maps),
        file("offsets.diff", offsets),
        file("target.stdout", &*evidence.target.stdout),
        file("target.stderr", &*evidence.target.stderr),
    ];
    if let Some(exchange) = &evidence.exchange {
        files.extend([
            file("subject.stdout", &*exchange.finished.stdout),
            file("subject.stderr", &*exchange.finished.stderr),
        ]);
        files.extend([file("truth.json", json(&exchange.truth)?), file("reported.json", json(&exchange.reported)?)]);
    }
    files.extend(evidence.snapshot.clone().map(|bytes| file("target.snapshot", bytes)));
    files.extend(evidence.failure_snapshot.files.iter().map(|(name, text)| file(name, &**text)));
    files
        .extend(Some(evidence.handlers.diff()).filter(|diff| !diff.is_empty()).map(|diff| file("handlers.diff", diff)));
    files.extend(project_files(project));
    files.extend(pytest_markers(project));
    files.extend(chaos_hook(&index));
    if plan.case.subject.file.is_some() {
        files.push(file(MANIFEST, yaml::to_string(plan.tool.manifest())?));
    }
    // `repro.py` runs these, also for a built-in subject.
    files.extend(helpers);
    files
        .extend(plan.case.scenario.debugger.map(|_| file(DEBUGGER_CLIENT, embedded::fixture_text(crate::dap::CLIENT))));
    let mut left_out = [project.record.left_out.clone(), left_out_helpers].concat();
    left_out.extend(redaction::redact(&mut files, &secrets));
    let account = redaction::account(&files, project, &left_out, &secrets, &evidence.redacted);
    files.push(file("README.md", report + &account));
    let case =
        [&index.scenario, &plan.case.python.label, &plan.case.subject.label].map(|part| file_name(part)).join("_");
    publish(out, &format!("{case}_{}", &cache::digest([failure.signature.to_string()])[..6]), &files)
}

fn platform() -> String {
    format!("{} {}", std::env::consts::OS, std::env::consts::ARCH)
}

fn stored_command(scenario: &Scenario) -> Vec<String> {
    Secrets::of(scenario.command_words()).hide_in_command(scenario.command_words())
}

fn stored_scenario(scenario: &Scenario, project: &Project) -> Result<String> {
    let script = project.script.as_ref().map(|script| Path::new(project::FOLDER).join(script));
    let folder = project.command_folder.clone();
    yaml::to_string(&ScenarioFile { script, folder, command: stored_command(scenario), ..scenario.into() })
}

fn project_files(project: &Project) -> Vec<File> {
    let copy = |(path, one): (&PathBuf, &project::File)| File {
        executable: one.executable,
        ..file(Path::new(project::FOLDER).join(path), &*one.contents)
    };
    project.files.iter().map(copy).collect()
}

/// What `repro.py` puts on the target's path to pause it.
fn chaos_hook(index: &Index) -> Vec<File> {
    let is_needed = index.chaos.is_some_and(|choices| choices.hook_words().is_some());
    let hook = embedded::FIXTURES.get_dir(chaos::HOOK).filter(|_| is_needed);
    hook.into_iter().flat_map(embedded::files).map(|one| file(one.path(), one.contents())).collect()
}

/// A bundle usually lies in the project, where pytest would collect its copies of the tests and fail on their names.
/// It stays out of a virtual environment, which it knows by the first of these files, and before 8.3 by the second.
fn pytest_markers(project: &Project) -> Vec<File> {
    let has_tests = project.files.keys().any(|path| path.to_string_lossy().contains("test"));
    let marker = |name| file(name, "# This file only keeps pytest from collecting the tests in this folder.\n");
    if has_tests { ["pyvenv.cfg", "bin/activate"].map(marker).into() } else { Vec::new() }
}

/// The small files beside a manifest that its commands name, and those of them that are left out.
fn subject_files(tool: &Tool, secrets: &Secrets) -> (Vec<File>, Vec<LeftOut>) {
    let words = tool.manifest().commands().flat_map(|(_, command)| command);
    let mut paths: BTreeSet<_> =
        words.map(|word| Path::new(word.trim_start_matches("{here}/").trim_start_matches("./"))).collect();
    paths.retain(|path| path.components().all(|part| matches!(part, Component::Normal(_))));
    paths.retain(|path| tool.folder.join(path).metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_SUBJECT_FILE));
    let mut screening = Screening::new(&tool.folder, secrets);
    let mut copy = |path: &Path| {
        let found = project::File::read(&tool.folder.join(path)).map_err(|error| error.message)?;
        let contents = if is_source(path, &found.contents) {
            secrets.hide_in_source(path, &found.contents).contents
        } else {
            screening.check_place(path)?;
            screening.check_contents(path, &found)?;
            found.contents.to_vec()
        };
        Ok(File { executable: found.executable, ..file(Path::new("subject").join(path), contents) })
    };
    let mut files = Vec::new();
    let mut left_out = Vec::new();
    for path in paths {
        match copy(path) {
            Ok(copied) => files.push(copied),
            Err(reason) => left_out.push(LeftOut { path: format!("the subject's {}", path.display()), reason }),
        }
    }
    (files, left_out)
}

/// The variables that stand for secrets in the code of a scenario's steps.
fn variables_in_steps(scenario: &Scenario) -> BTreeSet<String> {
    let code = scenario.steps().iter().filter_map(|step| match step {
        Step::Exec { code } => Some(code),
        _ => None,
    });
    code.flat_map(|code| variables_in(code)).collect()
}

impl Index {
    fn of(plan: &Plan, settings: Settings, trial: &Trial, failure: &Failure, launches: u64) -> Self {
        let (case, subject) = (&plan.case, &plan.case.subject);
        Self {
            version: RevisedFormat::CURRENT,
            latchrig: env!("CARGO_PKG_VERSION").into(),
            platform: platform(),
            scenario: case.scenario.name.to_string(),
            failure: failure.clone(),
            seed: settings.seed,
            chaos: trial.chaos.map(|applied| applied.choices),
            launches,
            seconds: trial.duration.as_secs_f64(),
            timeout: settings.timeout.map(Period),
            attaches: settings.attaches,
            conditions: trial.conditions,
            python: (*case.python).clone(),
            build: (plan.python != case.python).then(|| (*plan.python).clone()),
            packages: plan.packages.versions.clone(),
            project: None,
            subject: SubjectIdentity {
                name: subject.manifest.name.to_string(),
                version: plan.tool.version.clone(),
                manifest: subject.file.clone(),
                python: matches!(subject.pin, Some(Pin::Python(_))).then(|| (*plan.tool.python).clone()),
            },
        }
    }

    fn add_project(&mut self, project: &Project, scenario: &Scenario) {
        self.project = (!matches!(scenario.program, Program::Steps(_))).then(|| project.record.clone());
        for pin in project.record.packages.iter().filter_map(Package::pin) {
            if !self.packages.contains(&pin) {
                self.packages.push(pin);
            }
        }
    }

    /// How many launches to give the failure to come back in.
    pub fn patience(&self, scenario: &Scenario) -> u64 {
        /// A failure that first showed in launch n comes back within 5n launches, 5 times in 6 or more.
        const TIMES: u64 = 5;
        /// No seed steers a command or a race, and a rare failure may have come early by luck. This many rule out 1 in 100.
        const OF_A_COMMAND: f64 = 300.0;
        const AFFORDABLE_SECONDS: f64 = 15.0;
        let is_racy = scenario.is_command() || self.chaos.is_some();
        let cheap = if is_racy { OF_A_COMMAND.min(AFFORDABLE_SECONDS / self.seconds) as u64 } else { 0 };
        self.launches.saturating_mul(TIMES).max(cheap).max(1)
    }

    pub fn settings(&self) -> Settings {
        Settings {
            seed: self.seed,
            timeout: self.timeout.map(|period| period.0),
            deadline: self.conditions.deadline.map(|period| period.0),
            attaches: self.attaches,
            chaos: self.chaos.into(),
            unwatched: self.conditions.unwatched,
            passes_input: self.conditions.read_input,
            ..Settings::default()
        }
    }
}
