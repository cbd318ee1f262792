//! Puts a reproducer together: its docstring, imports, constants, `launch` and command line.

use super::launch::Launch;
use super::process::Start;
use super::python;
use super::situation::{Situation, Unassertable};
use super::target::PythonOption;
use super::{alone, attached};
use crate::bundle::title;
use crate::interpreter::Interpreter;
use crate::model::Outcome;
use crate::os::{OS, Os};
use askama::Template;
use std::collections::BTreeSet;

/// What a script says that has no short form for its failure.
pub const CANNOT_ASSERT: &str = "This script cannot assert the failure.";

const MODULES: [&str; 21] = [
    "argparse",
    "ast",
    "collections",
    "contextlib",
    "ctypes",
    "fcntl",
    "glob",
    "itertools",
    "json",
    "os",
    "pathlib",
    "re",
    "resource",
    "shutil",
    "signal",
    "socket",
    "struct",
    "subprocess",
    "sys",
    "tempfile",
    "time",
];
const FROM_SUBPROCESS: [&str; 7] = ["DEVNULL", "PIPE", "STDOUT", "Popen", "TimeoutExpired", "check_output", "run"];
const MAX_LAUNCHES: u64 = 1000;

pub enum Script {
    Asserting(String),
    /// It only says why it cannot assert the failure.
    Declining {
        text: String,
        reason: String,
    },
}

impl Script {
    pub fn into_text(self) -> String {
        match self {
            Self::Asserting(text) | Self::Declining { text, .. } => text,
        }
    }
}

#[derive(Template)]
#[template(path = "repro.j2", escape = "none")]
struct Asserting<'a> {
    title: String,
    notes: BTreeSet<&'a String>,
    series: String,
    /// A list in TOML, or nothing.
    packages: String,
    imports: String,
    constants: Vec<&'a String>,
    launch: &'a str,
    has_folder: bool,
    /// Whether `launch` returns that something else failed, and does not exit.
    goes_on: bool,
    shared_folder: Option<&'a str>,
    /// Expressions for the defaults of the two options.
    python: Option<String>,
    subject_python: Option<String>,
    refuses_python: bool,
    secrets: BTreeSet<&'a String>,
    /// Whether `shared_folder` lists the files that are `missing`.
    may_lack_files: bool,
    is_unprivileged: bool,
    is_confined: bool,
    allows_network: bool,
    allows_mounts: bool,
    /// Whether processes may be left that are in no group of the script's.
    leaves_orphans: bool,
    launches: u64,
}

#[derive(Template)]
#[template(path = "unassertable.j2", escape = "none")]
struct Declining {
    title: String,
    reason: String,
}

pub fn write(situation: Situation) -> Script {
    let title = python::in_docstring(&title::brief(situation.index, situation.plan));
    let launch = match situation.failure().outcome() {
        Outcome::TargetCrash | Outcome::TargetHang | Outcome::Unmet => alone::launch(situation),
        _ => attached::launch(situation),
    };
    match launch.and_then(|launch| assemble(situation, &launch, title.clone())) {
        Ok(text) => Script::Asserting(text),
        Err(Unassertable(reason)) => {
            let literal = python::string(&format!("{CANNOT_ASSERT} {reason}"));
            let text = Declining { title, reason: literal }.to_string() + "\n";
            Script::Declining { text, reason }
        }
    }
}

fn assemble(situation: Situation, launch: &Launch, title: String) -> Result<String, Unassertable> {
    let Situation { index, plan, .. } = situation;
    let Launch { body, target, tool } = launch;
    let starts: Vec<&Start> = [&target.start].into_iter().chain(tool.as_ref().map(|tool| &tool.start)).collect();
    let mut constants = Vec::new();
    for constant in starts.iter().flat_map(|start| &start.constants) {
        if !constants.contains(&constant) {
            constants.push(constant);
        }
    }
    let tool_packages = tool.iter().flat_map(|_| &plan.tool.packages.versions);
    let packages: BTreeSet<_> = index.packages.iter().chain(tool_packages).map(|pin| python::string(pin)).collect();
    let default_for = |python: &Interpreter| {
        // A runner of inline metadata, such as `uv run`, installs the packages for the script's own interpreter.
        let by_name = python::string(&format!("python{}{}", python.version.series(), python.flags()));
        situation.program(&python.path, if packages.is_empty() { by_name } else { "sys.executable".into() })
    };
    let build = plan.python.build.map(|_| {
        let command = format!("latchrig list --pythons --python {}", plan.python.label);
        python::in_docstring(&format!("Give --python a build like the one that `{command}` makes."))
    });
    let mut script = Asserting {
        title,
        notes: starts.iter().flat_map(|start| &start.notes).chain(&build).collect(),
        series: plan.python.version.series().to_string(),
        packages: if packages.is_empty() { String::new() } else { python::list(packages.iter().cloned()) },
        imports: String::new(),
        constants: Vec::new(),
        launch: body,
        has_folder: target.has_folder,
        goes_on: tool.is_none(),
        shared_folder: target.shared_folder.as_deref(),
        python: (target.python == PythonOption::Replaces).then(|| default_for(&plan.python)),
        subject_python: tool.as_ref().filter(|tool| tool.has_own_python()).map(|_| default_for(&plan.tool.python)),
        refuses_python: target.python == PythonOption::Refused,
        secrets: starts.iter().flat_map(|start| &start.secrets).collect(),
        may_lack_files: target.shared_folder.is_some() && !situation.project.record.left_out.is_empty(),
        is_unprivileged: situation.scenario().unprivileged,
        is_confined: target.is_confined,
        allows_network: situation.scenario().allow_network,
        allows_mounts: situation.scenario().enters_namespace(),
        leaves_orphans: OS == Os::Linux
            && (situation.scenario().debugger.is_some() || plan.tool.manifest().injects.is_some()),
        launches: index.patience(situation.scenario()).min(MAX_LAUNCHES),
    };
    // The files that the script holds have imports of their own.
    let own_constants = constants.iter().filter(|constant| !constant.contains('\n'));
    let code = script.render()? + &own_constants.map(|constant| format!("\n{constant}")).collect::<String>();
    let names = python::names(&code);
    let is_used = |name: &&str| names.contains(name) && (*name != "run" || code.contains("= run("));
    let from_subprocess: Vec<_> = FROM_SUBPROCESS.into_iter().filter(is_used).collect();
    script.imports =
        format!("{}from subprocess import {}", python::imports(&code, &MODULES), from_subprocess.join(", "));
    script.constants = constants;
    Ok(script.render()? + "\n")
}
