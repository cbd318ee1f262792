//! How a reproducer starts its target.

use super::process::Start;
use super::situation::{Paths, Situation, Unassertable};
use super::steps::{self, End};
use super::{chaos, python, rig, supplies};
use crate::bundle::DEBUGGER_CLIENT;
use crate::interpreter::Build;
use crate::model::{CommandProgram, PYTHON, Program, Step};
use crate::os::{OS, Os};
use crate::redaction::variables_in;
use crate::{embedded, project};
use askama::Template;
use std::collections::BTreeMap;
use std::path::Path;

/// A project of at most this many lines is written into the script, which then needs no other file.
const MAX_INLINE_LINES: usize = 80;
/// A debugger keeps the target's standard streams, so the target opens the script's named pipes in their place.
const USE_PIPES: &str = "import os\n\
                         os.dup2(os.open(\"stdin\", os.O_RDONLY), 0)\n\
                         os.dup2(os.open(\"stdout\", os.O_WRONLY), 1)\n";
const SAMPLER_SOURCE: &str = "target/latchrig_target/signal_sampler.c";

/// What a checkpoint tells the script, and how it waits.
#[derive(Default, Template)]
#[template(path = "checkpoints.j2", escape = "none")]
pub struct Checkpoints {
    /// An expression for the value of `frame` that is compared, if stacks are.
    pub frame_field: String,
    pub compares_lines: bool,
    pub reports_health: bool,
    pub is_injected: bool,
    /// Whether the assertion looks for the function `park` in the tool's answer.
    pub names_its_frame: bool,
    /// Whether the tool has files in the script's temporary folder.
    pub needs_folder: bool,
    /// The seconds that a sampler gets at each checkpoint.
    pub dwell: Option<f64>,
    pub has_workers: bool,
    /// Whether the target itself waits for its workers, since no script does.
    pub awaits_workers: bool,
    /// An expression for the process's id, as the tool sees it.
    pub pid: &'static str,
    /// An expression for the line that says the process is parked.
    pub report: String,
}

impl Checkpoints {
    /// The names that the script gives to the words of `report`.
    pub fn fields(&self) -> Vec<&'static str> {
        let optional = [("workers", self.has_workers), ("truth", !self.frame_field.is_empty())];
        ["pid"].into_iter().chain(optional.into_iter().filter(|field| field.1).map(|field| field.0)).collect()
    }

    fn complete_for(&mut self, code: &str) {
        self.has_workers = code.contains("rig.fork(") || code.contains("rig.await_workers(");
        // Inside a PID namespace, /proc is still the outer one's.
        let has_own_ids = code.contains("\"pid-namespace\"") || code.contains("enter_namespace(\"pid\")");
        self.pid = if has_own_ids { "os.readlink('/proc/self')" } else { "os.getpid()" };
        let workers = if self.has_workers { " {awaited.get(os.getpid(), 0)}" } else { "" };
        let truth = match &*self.frame_field {
            "" => String::new(),
            // The lines must be read on the very line where the thread then waits.
            _ if self.compares_lines => " {[*own_lines()]}".into(),
            field => format!(" {{[{field} for frame in frames]!a}}"),
        };
        self.report = format!("f\"\\nparked {{{}}}{workers}{truth}\\n\"", self.pid);
    }

    fn needs_no_rig(&self) -> bool {
        let is_special = self.reports_health || self.is_injected || self.names_its_frame || self.needs_folder;
        self.frame_field.is_empty() && self.dwell.is_none() && !is_special
    }
}

#[derive(Default)]
pub struct Target {
    pub start: Start,
    /// Whether it has files, and so needs a temporary folder.
    pub has_folder: bool,
    /// The statements that fill a folder that all launches share, as the user's own runs shared theirs.
    pub shared_folder: Option<String>,
    pub python: PythonOption,
    /// Whether it is a reduced program, which the script must confine.
    pub is_confined: bool,
    environment: BTreeMap<String, String>,
}

/// What the script's `--python` does.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum PythonOption {
    /// It replaces the recorded interpreter.
    #[default]
    Replaces,
    /// The command is a package's program, such as `pytest`, and it runs that as a module.
    RunsModule,
    /// The command names no interpreter.
    Refused,
}

impl Target {
    pub fn of_steps(
        situation: Situation,
        steps: &[Step],
        end: End,
        checkpoints: &mut Checkpoints,
    ) -> Result<Self, Unassertable> {
        let mut target = Self::default();
        let scenario = situation.scenario();
        let mut words = vec!["args.python".to_owned()];
        words.extend(target.start.words(&scenario.python_args, &[]));
        let takes_code = !is_application(situation) && scenario.debugger.is_none();
        let is_plain = end == End::Checkpoint && takes_code && checkpoints.needs_no_rig();
        if let Some(text) = steps::without_rig(steps).filter(|text| is_plain && variables_in(text).next().is_none()) {
            target.start.constants.push(format!("TARGET = {}", python::block(&text)));
            words.extend(["\"-c\"".into(), "TARGET".into()]);
        } else {
            target.write_steps(situation, steps, end, checkpoints)?;
            words.push("f\"{folder}/target.py\"".into());
        }
        Ok(target.started_by(situation, python::list(words)))
    }

    fn write_steps(
        &mut self,
        situation: Situation,
        steps: &[Step],
        end: End,
        checkpoints: &mut Checkpoints,
    ) -> Result<(), Unassertable> {
        let mut files = steps::with_rig(steps, end);
        let code: String = files.iter().map(|(_, text)| text.as_str()).collect();
        checkpoints.complete_for(&code);
        checkpoints.awaits_workers = checkpoints.has_workers && end == End::Exit;
        let rig = rig::module_for(&code, &checkpoints.render()?)?;
        if OS != Os::Linux && rig.contains("/proc/") {
            return Err("Its steps have a short form only for Linux.".into());
        }
        if situation.scenario().debugger.is_some() && end == End::Checkpoint {
            files[0].1.insert_str(0, USE_PIPES);
        }
        self.start.options += ", cwd=folder";
        if !rig.is_empty() {
            files.insert(0, ("rig.py".into(), rig.clone()));
        }
        if rig.contains("signal_sampler.c") {
            files.push(("signal_sampler.c".into(), embedded::fixture_text(SAMPLER_SOURCE).into()));
        }
        for (name, text) in &files {
            let constant = name.split('.').next().unwrap_or_default().to_uppercase();
            let statement = self.start.embed(&constant, name, text);
            let filling = supplies::fill_in(&mut self.start, name.as_ref(), &Vec::from_iter(variables_in(text)));
            self.start.setup += &(statement + &filling);
        }
        self.has_folder = true;
        self.is_confined = situation.scenario().confined && steps.iter().any(|step| matches!(step, Step::Exec { .. }));
        if checkpoints.has_workers {
            self.environment.insert("REPRO_PID".into(), "str(os.getpid())".into());
        }
        if rig.contains("OTHER_LIBPYTHON") {
            self.name_other_libpython(situation);
        }
        if is_application(situation) && !rig.is_empty() {
            // An application does not look for modules beside the file that it runs.
            self.environment.insert("PYTHONPATH".into(), "folder".into());
        }
        Ok(())
    }

    fn name_other_libpython(&mut self, situation: Situation) {
        self.start.notes.insert("The variable OTHER_LIBPYTHON names a libpython of another version.".into());
        let environment = situation.plan.environment(situation.index.seed);
        let recorded = environment.get("LATCHRIG_OTHER_LIBPYTHON").and_then(|path| situation.local_path(path.as_ref()));
        let setting =
            recorded.map(|path| ("OTHER_LIBPYTHON".to_owned(), format!("os.getenv(\"OTHER_LIBPYTHON\", {path})")));
        self.environment.extend(setting);
    }

    /// A script or a command, in a copy of the files that the bundle has of its project.
    pub fn of_project(situation: Situation) -> Result<Self, Unassertable> {
        let mut target = Self { has_folder: true, is_confined: situation.scenario().confined, ..Self::default() };
        let (scenario, project) = (situation.scenario(), situation.project);
        let script = project.script.as_ref().map(|path| format!("{{folder}}/{}", path.display()));
        let (words, working_folder) = match &scenario.program {
            Program::Command(command) => {
                (command_words(situation, command, script), project.record.working_folder.as_deref())
            }
            Program::Script(program) => {
                let script = script.ok_or("The bundle does not hold the script.")?;
                let words = [vec![PYTHON.to_owned()], scenario.python_args.clone(), vec![script], program.args.clone()]
                    .concat();
                (words, project.script.as_deref().and_then(Path::parent))
            }
            Program::Steps(_) => return Err("It showed away from any checkpoint.".into()),
        };
        let expressions = target.start.words(&words, &[("python", "args.python"), ("folder", "folder")]);
        let mut command = python::list(expressions.clone());
        if !words.iter().any(|word| word == PYTHON) {
            let program = Path::new(&words[0]).file_name().unwrap_or_default().to_string_lossy();
            let is_package = project.record.packages.iter().any(|package| package.name.eq_ignore_ascii_case(&program));
            target.python = if is_package { PythonOption::RunsModule } else { PythonOption::Refused };
            if is_package {
                let name = python::string(&program);
                let own = situation.program(words[0].as_ref(), name.clone());
                let own = if words[0].contains('/') { own } else { name.clone() };
                target.start.setup += &format!("program = [args.python, \"-m\", {name}] if args.python else [{own}]\n");
                command = python::list(["*program".to_owned()].into_iter().chain(expressions.into_iter().skip(1)));
            }
        }
        target.start.options += &format!(", cwd={}", in_folder(working_folder.unwrap_or(Path::new(""))));
        target.copy_project(situation, working_folder);
        Ok(target.started_by(situation, command))
    }

    fn copy_project(&mut self, situation: Situation, working_folder: Option<&Path>) {
        let project = situation.project;
        let record = &project.record;
        let texts = project.files.iter().map(|(path, file)| {
            Some((path.to_str()?, str::from_utf8(&file.contents).ok().filter(|_| !file.executable)?))
        });
        let is_short = |texts: &Vec<(&str, &str)>| {
            let lines: usize = texts.iter().map(|(_, text)| 2 + text.lines().count().max(text.len() / 120)).sum();
            lines <= MAX_INLINE_LINES
        };
        let mut folders: std::collections::BTreeSet<&Path> = record.output_folders.iter().map(AsRef::as_ref).collect();
        folders.extend(working_folder);
        let mut copying = String::new();
        if let Some(texts) = texts.collect::<Option<Vec<_>>>().filter(is_short) {
            folders.extend(project.files.keys().filter_map(|path| path.parent()));
            for (number, (path, text)) in texts.into_iter().enumerate() {
                copying += &self.start.embed(&format!("FILE_{}", number + 1), path, text);
            }
        } else {
            self.start.needs_bundle();
            copying += &format!("shutil.copytree(f\"{{HERE}}/{}\", folder, dirs_exist_ok=True)\n", project::FOLDER);
        }
        let made = folders.into_iter().map(in_folder).filter(|path| path != "folder");
        let making: String = made.map(|path| format!("os.makedirs({path}, exist_ok=True)\n")).collect();
        copying += &supplies::complete_copy(&mut self.start, project);
        let moving = self.prefer_original(situation);
        copying += moving.as_deref().unwrap_or_default();
        copying += &supplies::list_missing(project, moving.is_some());
        self.shared_folder = Some(format!("{making}{copying}").trim_end().to_owned());
        for one in &record.left_out {
            self.start.notes.insert(python::in_docstring(&format!("It lacks {}, since {}.", one.path, one.reason)));
        }
        if !record.import_paths.is_empty() {
            let paths = python::list(record.import_paths.iter().map(|path| in_folder(path)));
            self.environment.insert("PYTHONPATH".into(), format!("os.pathsep.join({paths})"));
        }
    }

    /// The statement by which a command runs in its own project, if the bundle lacks a part of that. A reduced program
    /// must not run there, and nor must a script that writes files of its own.
    fn prefer_original(&mut self, situation: Situation) -> Option<String> {
        let scenario = situation.scenario();
        let record = &situation.project.record;
        let runs_alone = situation.plan.case.subject.is_nobody() && scenario.debugger.is_none();
        let has_kept_inputs = situation.project.kept_inputs().next().is_some();
        if record.left_out.is_empty() || scenario.confined || !runs_alone || has_kept_inputs {
            return None;
        }
        let root = situation.local_path(record.root.as_ref()?)?;
        self.start.notes.insert("It runs in the original project, if that is still there.".into());
        Some(format!("folder = next(filter(os.path.isdir, [{root}]), folder)\n"))
    }

    /// Has the target print its stacks when it gets SIGABRT or crashes.
    pub fn enable_faulthandler(&mut self) {
        self.environment.insert("PYTHONFAULTHANDLER".into(), "\"1\"".into());
    }

    fn started_by(mut self, situation: Situation, command: String) -> Self {
        self.start.command = command;
        if let Some(debugger) = situation.scenario().debugger {
            self.start.needs_bundle();
            let options = debugger.options().map(|option| python::string(&option)).join(", ");
            let client = format!("[args.python, f\"{{HERE}}/{}\", \"launch\", folder, {options}]", DEBUGGER_CLIENT);
            if self.shared_folder.is_some() {
                self.start.setup +=
                    "pathlib.Path(folder, \"debugger\").unlink(missing_ok=True)  # The last launch's socket.\n";
            }
            self.start.setup += &format!("debugger = {client}\n");
            self.start.command = format!("debugger + {}", self.start.command);
        }
        self
    }

    /// Completes the start with the environment that the scenario and its packages call for.
    pub fn set_environment(&mut self, situation: Situation) {
        let (scenario, plan) = (situation.scenario(), situation.plan);
        let mut environment = BTreeMap::new();
        for (name, value) in &scenario.env {
            let value = self.start.words(std::slice::from_ref(value), &[]).remove(0);
            environment.insert(name.clone(), value);
        }
        if scenario.is_script() || (!scenario.is_command() && situation.failure().outcome().is_of_the_target()) {
            environment.entry("PYTHONHASHSEED".into()).or_insert(format!("\"{}\"", situation.index.seed as u32));
        }
        let packages = plan.packages.folder.iter().filter_map(|folder| situation.local_path(folder));
        let programs = plan.programs.iter().filter_map(|path| situation.local_path(path.parent()?));
        let mut programs: Vec<_> = programs.filter(|folder| folder != "\"/usr/bin\"").collect();
        if !programs.is_empty() && !environment.contains_key("PATH") {
            programs.push("*os.get_exec_path()".into());
        }
        let index = situation.index;
        let hook =
            index.chaos.and_then(|choices| chaos::apply(&choices, index.seed, &mut self.start, &mut environment));
        let inherits_path = hook.is_some() && scenario.is_command() && !environment.contains_key("PYTHONPATH");
        let inherited = inherits_path.then(|| "*filter(None, [os.getenv(\"PYTHONPATH\")])".to_owned());
        let modules = hook.into_iter().chain(self.environment.remove("PYTHONPATH")).chain(packages).chain(inherited);
        let modules = modules.collect();
        for (name, mut folders) in [("PYTHONPATH", modules), ("PATH", programs)] {
            folders.extend(environment.remove(name));
            let joined = match &folders[..] {
                [] => continue,
                [only] => only.clone(),
                _ => format!("os.pathsep.join({})", python::list(folders)),
            };
            environment.insert(name.into(), joined);
        }
        environment.append(&mut self.environment);
        if situation.paths == Paths::Portable && !scenario.requires.programs.is_empty() {
            let names = scenario.requires.programs.join(", ");
            self.start.notes.insert(python::in_docstring(&format!("It needs these programs on the PATH: {names}.")));
        }
        self.start.set_environment("environment", environment);
    }
}

/// Whether the build is a program that embeds Python, which takes a file to run and none of Python's options.
fn is_application(situation: Situation) -> bool {
    matches!(situation.plan.python.build, Some(Build::Embedded | Build::Pyinstaller))
}

/// An expression for a path below the script's temporary folder.
fn in_folder(path: &Path) -> String {
    match &*path.to_string_lossy() {
        "" | "." => "folder".into(),
        path => python::word(&format!("{{folder}}/{path}"), &[("folder", "folder")]),
    }
}

/// The command, with `{python}` for its interpreter, and `{folder}` for its project's root.
fn command_words(situation: Situation, command: &CommandProgram, script: Option<String>) -> Vec<String> {
    let root = situation.project.record.root.as_deref();
    let moved = |word: String| match root.and_then(|root| Path::new(&word).strip_prefix(root).ok()) {
        Some(inside) if situation.project.files.keys().any(|path| path.starts_with(inside)) => {
            format!("{{folder}}/{}", inside.display())
        }
        _ => word,
    };
    let mut words: Vec<_> = command.words.iter().cloned().map(moved).collect();
    if command.starts_with_python() {
        words[0] = PYTHON.into();
    }
    if let (Some(index), Some(script)) = (command.script_word(), script) {
        words[index] = script;
    }
    words
}
