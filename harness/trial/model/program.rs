//! What a target runs.

use super::step::Step;
use latchrig_base::values::{Pattern, Period};
use std::path::{Path, PathBuf};

/// A word of a command that stands for the case's interpreter.
pub const PYTHON: &str = "{python}";

#[derive(Clone, Debug, PartialEq)]
pub enum Program {
    /// A program that the harness generates. It reports its own stacks at each checkpoint.
    Steps(Vec<Step>),
    /// A user's Python file, run unchanged, with a checkpoint as it starts and another as it exits.
    Script(ScriptProgram),
    /// A command line, run as the user would run it. It has no checkpoints.
    Command(CommandProgram),
}

impl Default for Program {
    fn default() -> Self {
        Self::Steps(Vec::new())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ScriptProgram {
    pub script: Script,
    pub args: Vec<String>,
    /// How long the script is attached to if it does not end.
    pub duration: Option<Period>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CommandProgram {
    /// The program and its arguments. Never empty.
    pub words: Vec<String>,
    /// The file that runs in place of the first word that ends in `.py`: the named one, or a copy of it.
    pub script: Option<Script>,
    /// Where the command runs.
    pub folder: PathBuf,
    /// Whether the user chose the folder. If not, it is that of the scenario's file, wherever that is moved.
    pub is_folder_chosen: bool,
    /// A line of output that matches this is a failure.
    pub fail_on: Option<Pattern>,
}

/// A user's Python file.
#[derive(Clone, Debug, PartialEq)]
pub struct Script {
    /// Absolute, and free of links, as Python will report it.
    pub path: PathBuf,
}

impl Script {
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
}

impl CommandProgram {
    /// The index of the word that `script` stands in for.
    pub fn script_word(&self) -> Option<usize> {
        self.words.iter().position(|word| word.ends_with(".py"))
    }

    /// Whether the first word is named like an interpreter, such as `python3.14t`.
    pub fn starts_with_python(&self) -> bool {
        self.words.first().is_some_and(|word| Self::names_an_interpreter(word))
    }

    pub fn names_an_interpreter(word: &str) -> bool {
        let name = Path::new(word).file_name().unwrap_or_default().to_string_lossy();
        let Some(suffix) = name.strip_prefix("python") else { return false };
        let version = suffix.trim_end_matches(['t', 'd']);
        version.chars().all(|character| character == '.' || character.is_ascii_digit())
    }
}
