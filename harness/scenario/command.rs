//! A scenario that is a command line, run as the user would run it.

use super::{Scenario, Script};
use crate::error::{Error, Result};
use crate::interpreter::{Interpreter, Spec, Supplier, on_machine};
use crate::values::{Name, Pattern};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// As a word of a command, the case's interpreter.
pub const PYTHON: &str = "{python}";

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl Scenario {
    pub fn of_command(command: Vec<String>, fail_on: Option<Pattern>, folder: PathBuf) -> Self {
        let name = Name("command".into());
        let mut scenario = Self { name, command, fail_on, folder: Some(folder.clone()), ..Self::default() };
        scenario.settle_command(&folder);
        scenario
    }

    pub fn is_command(&self) -> bool {
        !self.command.is_empty()
    }

    /// The word of the command that `origin.script` stands in for, if there is a script.
    pub fn script_word(&self) -> Option<usize> {
        self.command.iter().position(|word| word.ends_with(".py"))
    }

    pub(super) fn runs_a_python_file(&self) -> bool {
        self.script_word().is_some() && (self.starts_with_python() || self.command[0] == PYTHON)
    }

    /// Whether the first word is named like an interpreter.
    pub fn starts_with_python(&self) -> bool {
        let name = self.command.first().and_then(|word| Path::new(word).file_name()?.to_str()?.strip_prefix("python"));
        name.is_some_and(|rest| rest.trim_end_matches(['t', 'd']).chars().all(|c| c == '.' || c.is_ascii_digit()))
    }

    /// What a case of the command is labelled with, and what runs a subject that is a Python program: the command's own
    /// interpreter if it names one, and else the likeliest.
    pub fn own_python(&self, supplier: &Supplier) -> Result<Arc<Interpreter>> {
        let named = self.command.first().filter(|_| self.starts_with_python()).map(String::as_str);
        let find = |program| {
            let path = which::which_in(program, std::env::var_os("PATH"), &self.origin.folder).ok()?;
            path.to_str()?.parse::<Spec>().ok()?.resolve(supplier).ok()
        };
        match named.into_iter().chain(["python3"]).find_map(find) {
            Some(python) => Ok(python),
            None => on_machine()?.first().cloned().ok_or_else(|| Error::unable("no CPython 3.8 or later was found")),
        }
    }

    /// The file that the command itself names.
    pub fn named_script(&self) -> Option<Script> {
        Script::open(&self.origin.folder.join(&self.command[self.script_word()?])).ok()
    }

    /// `home` is the folder of the scenario's file.
    pub(super) fn settle_command(&mut self, home: &Path) {
        // On another machine the user's folder is gone, and the script's is the nearest thing to it.
        let script_folder = self.origin.script.as_ref().map(|script| script.folder().to_owned());
        let wanted = home.join(self.folder.as_deref().unwrap_or(Path::new(""))).canonicalize().ok();
        self.origin.folder = wanted.filter(|folder| folder.is_dir()).or(script_folder).unwrap_or(home.into());
        // The original has its data beside it, so it is better than a copy for as long as the two are the same.
        let is_as_good = |named: &Script| self.origin.script.as_ref().is_none_or(|copy| copy.has_text_of(named));
        if let Some(named) = self.named_script().filter(is_as_good) {
            self.origin.script = Some(named);
        }
    }
}
