//! From a YAML document to the scenarios that it stands for.

use super::definition::Scenario;
use super::file::ScenarioFile;
use super::matrix::{self, Variant};
use crate::trial::model::{CommandProgram, Program, Script, ScriptProgram};
use latchrig_base::error::Result;
use latchrig_base::yaml::Document;
use std::path::{Path, PathBuf};

/// Gives the folder of the scenario's file. It is called only for a script or a command, since a built-in scenario's
/// folder must first be unpacked.
pub type Home<'a> = &'a dyn Fn() -> Result<PathBuf>;

impl Scenario {
    /// Every scenario that a document stands for.
    pub fn parse(document: &Document, home: Home) -> Result<Vec<Self>> {
        matrix::expand(document)?.into_iter().map(|variant| parse_variant(document, variant, home)).collect()
    }

    pub fn read(path: &Path) -> Result<Vec<Self>> {
        let document = Document::read(path)?;
        let file = std::path::absolute(path).unwrap_or_else(|_| path.into());
        let folder = file.parent().unwrap_or(&file);
        let mut scenarios = Self::parse(&document, &|| Ok(folder.into()))?;
        for scenario in &mut scenarios {
            scenario.origin.family = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
            scenario.origin.file = Some(path.into());
        }
        Ok(scenarios)
    }
}

fn parse_variant(document: &Document, variant: Variant, home: Home) -> Result<Scenario> {
    let file: ScenarioFile = variant.document.parse()?;
    file.check().map_err(|(key, problem)| document.error_at_key(key, &problem))?;
    let program = program_of(&file, document, home)?;
    let mut scenario = file.into_scenario(program);
    scenario.name.0 += &variant.suffix;
    scenario.origin.base_name = variant.base_name;
    Ok(scenario)
}

fn program_of(file: &ScenarioFile, document: &Document, home: Home) -> Result<Program> {
    let open = |path| Script::open(&home()?.join(path)).map_err(|problem| document.error_at_key("script", &problem));
    let script = file.script.as_ref().map(open).transpose()?;
    if !file.command.is_empty() {
        let mut command = CommandProgram::locate(file.command.clone(), script, file.folder.as_deref(), &home()?);
        command.fail_on = file.fail_on.clone();
        return Ok(Program::Command(command));
    }
    Ok(match script {
        Some(script) => Program::Script(ScriptProgram { script, args: file.args.clone(), duration: file.duration }),
        None => Program::Steps(file.steps.iter().flatten().map(|written| written.0.clone()).collect()),
    })
}
