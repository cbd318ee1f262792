//! A scenario with its project's files: all that a reduction may change.

use super::test_runner::TestRunner;
use crate::trial::chaos::Choices;
use crate::trial::model::{CommandProgram, PYTHON, Program, Step};
use crate::trial::project::{Project, is_python};
use crate::trial::scenario::Scenario;
use crate::trial::storage::cache;
use serde::Serialize;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub scenario: Scenario,
    pub project: Project,
    pub chaos: Option<Choices>,
}

/// Where there is source or data.
#[derive(Clone, Debug)]
pub enum Place {
    Step(usize),
    /// The word of a command that follows `python -c`.
    Word(usize),
    File(PathBuf),
}

#[derive(Clone, Copy, Serialize)]
pub struct Size {
    pub steps: usize,
    /// Of Python source, in files, in `exec` steps and after `-c`.
    pub lines: usize,
    pub files: usize,
}

impl Candidate {
    /// For a scenario that has no files of its own.
    pub fn of_scenario(scenario: Scenario) -> Self {
        Self { scenario, project: Project::default(), chaos: None }
    }

    pub fn is_text(contents: &[u8]) -> bool {
        !contents.contains(&0)
    }

    pub fn script_name(&self) -> Option<&Path> {
        self.project.script.as_deref()
    }

    pub fn identity(&self) -> String {
        let scenario = serde_json::json!([self.scenario, self.chaos]).to_string();
        let files = self.project.files.iter();
        let parts = files.flat_map(|(path, file)| [path.as_os_str().as_encoded_bytes(), &file.contents]);
        cache::digest(parts.chain([scenario.as_bytes()]))
    }

    /// Whether any pass has something to work on.
    pub fn is_reducible(&self) -> bool {
        let scenario = &self.scenario;
        let has_settings =
            !(scenario.env.is_empty() && scenario.python_args.is_empty() && scenario.requires.packages.is_empty());
        let has_code = !self.places().is_empty() || !self.project.files.is_empty() || !scenario.steps().is_empty();
        has_code || has_settings || self.chaos.is_some() || TestRunner::of(scenario.command_words()).is_some()
    }

    #[must_use]
    pub fn edited(&self, edit: impl FnOnce(&mut Self)) -> Self {
        let mut copy = self.clone();
        edit(&mut copy);
        copy
    }

    #[must_use]
    pub fn with_steps(&self, steps: &[Step]) -> Self {
        self.edited(|copy| copy.scenario.program = Program::Steps(steps.to_vec()))
    }

    /// For a test run. The first file among its arguments is then no longer singled out as the script.
    #[must_use]
    pub fn with_command(&self, words: Vec<String>) -> Self {
        self.edited(|copy| {
            if let Some(command) = copy.scenario.command_mut() {
                command.words = words;
                command.script = None;
            }
            copy.project.script = None;
        })
    }

    #[must_use]
    pub fn without_files(&self, unwanted: impl Iterator<Item = PathBuf>) -> Self {
        self.edited(|copy| {
            for path in unwanted {
                copy.project.files.remove(&path);
                copy.project.record.removed.insert(path);
            }
        })
    }

    /// The places with Python source. A script or a test comes before its modules, which it may then no longer need.
    pub fn places(&self) -> Vec<Place> {
        let steps = self.scenario.steps().iter().enumerate().filter(|(_, step)| matches!(step, Step::Exec { .. }));
        let mut files: Vec<_> = self.project.files.keys().filter(|path| self.is_source(path)).cloned().collect();
        files.sort_by_key(|path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            (
                Some(&**path) != self.script_name(),
                name == "conftest.py" || !name.contains("test"),
                name != "conftest.py",
            )
        });
        let inline = steps.map(|(index, _)| Place::Step(index)).chain(self.inline_code().map(Place::Word));
        inline.chain(files.into_iter().map(Place::File)).collect()
    }

    pub fn data_files(&self) -> Vec<PathBuf> {
        self.project.files.keys().filter(|path| !self.is_source(path)).cloned().collect()
    }

    pub fn is_source(&self, path: &Path) -> bool {
        is_python(path) || Some(path) == self.script_name()
    }

    fn inline_code(&self) -> Option<usize> {
        let command = self.scenario.command_words();
        let is_python = CommandProgram::names_an_interpreter(command.first()?) || command[0] == PYTHON;
        let mut options = command.iter().skip(1).take_while(|word| word.starts_with('-') && *word != "-m");
        options.position(|word| word == "-c").map(|index| index + 2).filter(|&index| is_python && index < command.len())
    }

    pub fn code(&self, place: &Place) -> &[u8] {
        match place {
            Place::Step(index) => match &self.scenario.steps()[*index] {
                Step::Exec { code } => code.as_bytes(),
                _ => &[],
            },
            Place::Word(index) => self.scenario.command_words()[*index].as_bytes(),
            Place::File(path) => self.project.files.get(path).map_or(&[], |file| &file.contents),
        }
    }

    #[must_use]
    pub fn with_code(&self, place: &Place, code: Vec<u8>) -> Self {
        let text = || String::from_utf8_lossy(&code).into_owned();
        self.edited(|copy| match (place, &mut copy.scenario.program) {
            (Place::Step(index), Program::Steps(steps)) => steps[*index] = Step::Exec { code: text() },
            (Place::Word(index), Program::Command(command)) => command.words[*index] = text(),
            (Place::Step(_) | Place::Word(_), _) => {}
            (Place::File(path), _) => {
                copy.project.files.entry(path.clone()).and_modify(|file| file.contents = code.as_slice().into());
            }
        })
    }

    pub fn size(&self) -> Size {
        let lines = |place| {
            String::from_utf8_lossy(self.code(place)).replace("\r\n", "\n").split_terminator(['\r', '\n']).count()
        };
        let lines = self.places().iter().map(lines).sum();
        Size { steps: self.scenario.steps().len(), lines, files: self.project.files.len() }
    }

    /// The file to show first: the script, or else a test.
    pub fn main_file(&self) -> Option<PathBuf> {
        match self.places().into_iter().next()? {
            Place::File(path) => Some(path),
            Place::Step(_) | Place::Word(_) => None,
        }
    }

    /// The target's own code. A step that is no Python shows as a comment, in its place.
    pub fn script(&self) -> String {
        let text = |place: &Place| String::from_utf8_lossy(self.code(place)).into_owned();
        let line = |step: &Step| match step {
            Step::Import { module } => format!("import {module}\n"),
            Step::Exec { code } => format!("{}\n", code.trim_end()),
            _ => format!("# step: {}\n", latchrig_base::text::one_line(&step.to_string())),
        };
        let titled = |place: &Place| match place {
            Place::File(path) => format!("# {}\n{}", path.display(), text(place)),
            _ => text(place),
        };
        match self.script_name() {
            Some(name) => text(&Place::File(name.into())),
            None if self.scenario.is_command() => {
                self.places().iter().filter(|place| !self.code(place).is_empty()).map(titled).collect()
            }
            None => self.scenario.steps().iter().map(line).collect(),
        }
    }
}
