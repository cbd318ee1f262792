//! Finding the folder, the Python file and the interpreter of a command.

use super::definition::Scenario;
use crate::trial::interpreter::{Interpreter, Spec, Supplier, on_machine};
use crate::trial::model::{CommandProgram, Program, Script};
use latchrig_base::error::{Error, Result};
use latchrig_base::values::{Name, Pattern};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

impl Scenario {
    pub fn of_command(words: Vec<String>, fail_on: Option<Pattern>, folder: PathBuf) -> Self {
        let command = CommandProgram { fail_on, ..CommandProgram::locate(words, None, Some(&folder), &folder) };
        Self { name: Name("command".into()), program: Program::Command(command), ..Self::default() }
    }

    /// The interpreter that labels a command's case, and that runs a subject written in Python. It is the command's own
    /// if the command names one, and else the likeliest.
    pub fn own_python(&self, supplier: &Supplier) -> Result<Arc<Interpreter>> {
        let named = self.command().filter(|command| command.starts_with_python()).map(|command| &*command.words[0]);
        let folder = self.command().map_or(Path::new(""), |command| &command.folder);
        let find = |program| {
            let path = which::which_in(program, std::env::var_os("PATH"), folder).ok()?;
            path.to_str()?.parse::<Spec>().ok()?.resolve(supplier).ok()
        };
        let implied = self.command().and_then(|command| command.implied_python()?.into_os_string().into_string().ok());
        match named.into_iter().chain(implied.as_deref()).chain(["python3"]).find_map(find) {
            Some(python) => Ok(python),
            None => on_machine()?.first().cloned().ok_or_else(|| Error::unable("no CPython 3.8 or later was found")),
        }
    }
}

impl CommandProgram {
    /// `copy` and `chosen_folder` are the scenario's `script` and `folder`, and `home` is the folder of its file.
    pub(super) fn locate(words: Vec<String>, copy: Option<Script>, chosen_folder: Option<&Path>, home: &Path) -> Self {
        let wanted = home.join(chosen_folder.unwrap_or(Path::new(""))).canonicalize().ok();
        // On another machine the user's folder is gone, and the script's is the nearest thing to it.
        let script_folder = copy.as_ref().map(|script| script.folder().to_owned());
        let folder = wanted.filter(|folder| folder.is_dir()).or(script_folder).unwrap_or(home.into());
        let mut command =
            Self { words, script: copy, folder, is_folder_chosen: chosen_folder.is_some(), fail_on: None };
        // The original has its data beside it, so it is better than a copy for as long as the two are the same.
        let is_as_good = |named: &Script| command.script.as_ref().is_none_or(|copy| copy.has_text_of(named));
        if let Some(named) = command.named_script().filter(is_as_good) {
            command.script = Some(named);
        }
        command
    }

    /// The interpreter behind a program such as `pytest`: its virtual environment's, or the one on its `#!` line.
    fn implied_python(&self) -> Option<PathBuf> {
        let program = which::which_in(self.words.first()?, std::env::var_os("PATH"), &self.folder).ok()?;
        let environment =
            if program.ends_with("uv") { self.folder.join(".venv") } else { program.parent()?.parent()?.into() };
        if environment.join("pyvenv.cfg").is_file() {
            return Some(environment.join("bin/python"));
        }
        let mut first_line = String::new();
        BufReader::new(std::fs::File::open(program).ok()?.take(1024)).read_line(&mut first_line).ok()?;
        let named = Path::new(first_line.strip_prefix("#!")?.split_whitespace().next()?);
        Self::names_an_interpreter(named.to_str()?).then(|| named.into())
    }

    /// The file that the command itself names.
    pub fn named_script(&self) -> Option<Script> {
        Script::open(&self.folder.join(&self.words[self.script_word()?])).ok()
    }
}
