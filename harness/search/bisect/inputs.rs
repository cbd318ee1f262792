//! What a search's launches depend on. Counts hold only for as long as none of it changes.

use crate::trial::Plan;
use crate::trial::project::{BYTECODE_FOLDER, Usage, root_of};
use crate::trial::scenario::Scenario;
use crate::trial::storage::cache;
use latchrig_base::error::Result;
use latchrig_inspect::os::{Launcher, has_input};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;
use walkdir::{DirEntry, WalkDir};

/// A walk takes about a second for this many entries, and a home folder may hold millions.
const MAX_ENTRIES: usize = 200_000;
const PROBE_TIMEOUT: Duration = Duration::from_secs(60);
const CODE_EXTENSIONS: [&str; 3] = ["py", "pth", "so"];
/// The starts of the names of variables that differ from one shell, terminal or login to the next.
const SESSION_VARIABLES: [&str; 14] = [
    "_",
    "OLDPWD",
    "SHLVL",
    "SSH_",
    "TERM",
    "TMUX",
    "STY",
    "WINDOW",
    "COLUMNS",
    "LINES",
    "XDG_SESSION",
    "DBUS_",
    "VSCODE_",
    "LATCHRIG_",
];

static THIS_RUN: LazyLock<String> = LazyLock::new(|| fastrand::u64(..).to_string());

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Input {
    /// The variables that a command inherits.
    Environment,
    File(PathBuf),
    /// All Python code below a folder. A new module or test changes a launch too, though none has read it yet.
    Code(PathBuf),
    /// A command's standard input. A pipe cannot be compared with an earlier one, so any input counts as new.
    Redirected,
}

impl Input {
    /// A digest that changes when the input does.
    pub fn fingerprint(&self) -> String {
        let stamp = |path: &Path| {
            format!("{:?}", (path, path.metadata().ok().map(|found| (found.len(), found.modified().ok()))))
        };
        match self {
            Self::Environment => {
                let variables =
                    std::env::vars_os().map(|(name, value)| format!("{}={}", name.display(), value.display()));
                let is_lasting = |variable: &String| !SESSION_VARIABLES.iter().any(|start| variable.starts_with(start));
                cache::digest(BTreeSet::from_iter(variables.filter(is_lasting)))
            }
            Self::Redirected => String::from(if has_input() { THIS_RUN.as_str() } else { "none" }),
            Self::File(path) => cache::digest([stamp(path)]),
            Self::Code(folder) => cache::digest(walk(folder).filter(|path| is_code(path)).map(|path| stamp(&path))),
        }
    }

    pub fn is_source_file(&self) -> bool {
        matches!(self, Self::File(path) if is_code(path))
    }

    /// The project's files that a launch read. Where that is not known, they all count.
    pub fn of_usage(scenario: &Scenario, usage: Option<Usage>) -> Vec<Self> {
        let Some(root) = root_of(scenario) else { return Vec::new() };
        match usage.filter(|usage| usage.gap.is_none()) {
            Some(usage) => usage.inputs.into_keys().map(|path| Self::File(root.join(path))).collect(),
            None => walk(&root).filter(|path| path.is_file()).map(Self::File).collect(),
        }
    }

    /// Those that are known before a launch: the programs, the files that their commands name, and the import path.
    pub fn of_plan(plan: &Plan) -> Result<Vec<Self>> {
        let scenario = &plan.case.scenario;
        let mut probe = Command::new(&plan.python.plain().path);
        probe.args(["-c", "import sys; print(*sys.path, sep='\\n')"]).envs(plan.environment(0));
        let import_path = Launcher::default().run(probe, PROBE_TIMEOUT)?.stdout;
        let folders = import_path.lines().map(PathBuf::from).filter(|folder| folder.is_absolute());
        let folders = folders.chain(plan.packages.folder.clone()).chain(root_of(scenario));

        let tool_words = plan.tool.manifest().command.iter().map(|word| word.trim_start_matches("{here}/"));
        let tool_files = tool_words.flat_map(|word| files_named(word, &plan.tool.folder));
        let working_folder = scenario.command().map_or(Path::new("."), |command| &command.folder);
        let own_words = scenario.command_words().iter().chain(scenario.script_args());
        let own_files = own_words.flat_map(|word| files_named(word, working_folder));
        let files = tool_files.chain(own_files).chain([plan.python.path.clone()]);

        let inherited = [Self::Environment, Self::Redirected].into_iter().filter(|_| scenario.is_command());
        Ok(folders.map(Self::Code).chain(files.map(Self::File)).chain(inherited).collect())
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Environment => f.write_str("the environment"),
            Self::Redirected => f.write_str("the standard input"),
            Self::File(path) => write!(f, "{}", path.display()),
            Self::Code(folder) => write!(f, "code in {}", folder.display()),
        }
    }
}

/// The file or the program that a word of a command names, or the value in `--option=value`.
fn files_named(word: &str, folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let file = folder.join(word.split_once('=').map_or(word, |(_, value)| value));
    [file].into_iter().chain(which::which(word)).filter(|path| path.is_file())
}

fn is_code(path: &Path) -> bool {
    path.extension().is_some_and(|extension| CODE_EXTENSIONS.iter().any(|code| extension == *code))
}

/// All below `root`, but for hidden folders, which are other tools', and the folders of bundles and of searches.
fn walk(root: &Path) -> impl Iterator<Item = PathBuf> {
    let is_foreign = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_ours = || name.starts_with("bisect_") || entry.path().join("bundle.json").exists();
        let belongs_to_a_tool = name.starts_with('.')
            || name.starts_with("latchrig-")
            || ["node_modules", BYTECODE_FOLDER].contains(&&*name);
        entry.depth() > 0 && entry.file_type().is_dir() && (belongs_to_a_tool || is_ours())
    };
    let entries = WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(move |entry| !is_foreign(entry));
    entries.flatten().take(MAX_ENTRIES).map(DirEntry::into_path)
}
