//! A scenario with the text of its script: all that a reduction may change.

use crate::cache;
use crate::error::{Context, Result};
use crate::model::{Program, Script, Step};
use crate::scenario::Scenario;
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub scenario: Scenario,
    /// The script and the modules beside it, by their paths in its folder.
    pub files: BTreeMap<PathBuf, File>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct File {
    pub text: String,
    /// If not, each character stands for one byte, which serves for any encoding that extends ASCII.
    pub is_utf8: bool,
}

/// Where there is Python source.
#[derive(Clone, Debug)]
pub enum Place {
    Step(usize),
    File(PathBuf),
}

#[derive(Clone, Copy, Serialize)]
pub struct Size {
    pub steps: usize,
    /// Of Python source, in files and in `exec` steps.
    pub lines: usize,
}

impl File {
    fn decode(bytes: Vec<u8>) -> Self {
        match String::from_utf8(bytes) {
            Ok(text) => Self { text, is_utf8: true },
            Err(error) => {
                Self { text: error.as_bytes().iter().map(|&byte| char::from(byte)).collect(), is_utf8: false }
            }
        }
    }

    fn encode(&self) -> Vec<u8> {
        if self.is_utf8 { self.text.clone().into() } else { self.text.chars().map(|byte| byte as u8).collect() }
    }
}

impl Candidate {
    pub fn read(scenario: &Scenario) -> Result<Self> {
        let mut files = BTreeMap::new();
        if let Some(script) = scenario.script() {
            for relative in script.files() {
                let path = script.folder().join(&relative);
                files.insert(relative, File::decode(std::fs::read(&path).on("read", &path)?));
            }
        }
        Ok(Self { scenario: scenario.clone(), files })
    }

    /// Writes its files to `folder`, and gives the scenario that runs them there.
    pub fn unpack(&self, folder: &Path) -> Result<Scenario> {
        for (relative, file) in &self.files {
            let path = folder.join(relative);
            let parent = path.parent().unwrap_or(folder);
            std::fs::create_dir_all(parent).and_then(|()| std::fs::write(&path, file.encode())).on("write", &path)?;
        }
        let mut scenario = self.scenario.clone();
        if let (Some(name), Some(script)) = (self.script_name(), scenario.script_mut()) {
            *script = Script::open(&folder.join(name)).doing("use a reduced script")?;
        }
        Ok(scenario)
    }

    pub fn script_name(&self) -> Option<&Path> {
        self.scenario.script()?.path.file_name().map(Path::new)
    }

    pub fn identity(&self) -> String {
        cache::digest([serde_json::json!(self.scenario).to_string(), format!("{:?}", self.files)])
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

    /// The script comes before its modules, since reducing it may leave them unused.
    pub fn places(&self) -> Vec<Place> {
        let steps = self.scenario.steps().iter().enumerate().filter(|(_, step)| matches!(step, Step::Exec { .. }));
        let mut files: Vec<_> = self.files.keys().cloned().collect();
        files.sort_by_key(|path| Some(&**path) != self.script_name());
        steps.map(|(index, _)| Place::Step(index)).chain(files.into_iter().map(Place::File)).collect()
    }

    pub fn code(&self, place: &Place) -> &str {
        match place {
            Place::Step(index) => match &self.scenario.steps()[*index] {
                Step::Exec { code } => code,
                _ => "",
            },
            Place::File(path) => self.files.get(path).map_or("", |file| &file.text),
        }
    }

    #[must_use]
    pub fn with_code(&self, place: &Place, code: String) -> Self {
        self.edited(|copy| match place {
            Place::Step(index) => {
                if let Program::Steps(steps) = &mut copy.scenario.program {
                    steps[*index] = Step::Exec { code };
                }
            }
            Place::File(path) => _ = copy.files.entry(path.clone()).and_modify(|file| file.text = code),
        })
    }

    pub fn size(&self) -> Size {
        let lines = self.places().iter().map(|place| self.code(place).lines().count()).sum();
        Size { steps: self.scenario.steps().len(), lines }
    }

    /// The target's own code. A step that is no Python shows as a comment, in its place.
    pub fn script(&self) -> String {
        let line = |step: &Step| match step {
            Step::Import { module } => format!("import {module}\n"),
            Step::Exec { code } => format!("{}\n", code.trim_end()),
            _ => format!("# step: {}\n", crate::text::one_line(&step.to_string())),
        };
        match self.script_name() {
            Some(name) => self.code(&Place::File(name.into())).to_owned(),
            None if self.scenario.is_command() => "# The command names no Python file to reduce.\n".into(),
            None => self.scenario.steps().iter().map(line).collect(),
        }
    }
}
