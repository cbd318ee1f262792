//! Makes a scenario run on the build that is being tried, and on no other.

use super::history::{Build, History, Vary};
use crate::trial::interpreter::Requirement;
use crate::trial::model::PYTHON;
use crate::trial::scenario::Scenario;
use latchrig_base::error::{Error, Result};

/// Has a command start each build's interpreter. Left as it is, `python job.py` would run the same one every time.
pub fn on_chosen_interpreter(scenario: &Scenario, history: &History, is_python_given: bool) -> Result<Scenario> {
    let mut rewritten = scenario.clone();
    let Some(command) = rewritten.command_mut().filter(|command| !command.words.iter().any(|word| word == PYTHON))
    else {
        return Ok(rewritten);
    };
    let program = command.words[0].clone();
    let mut packages = scenario.requires.packages.iter().chain(&history.builds[0].package);
    let is_interpreter_chosen = is_python_given || history.vary != Vary::Package;
    if packages.any(|package| package.name().eq_ignore_ascii_case(&program)) {
        command.words.splice(..0, [PYTHON.into(), "-m".into()]);
    } else if is_interpreter_chosen && command.starts_with_python() {
        command.words[0] = PYTHON.into();
    } else if is_interpreter_chosen {
        let help = format!(
            "write {PYTHON} where the interpreter belongs, as in `{PYTHON} job.py` or \
             `--with pytest -- {PYTHON} -m pytest`"
        );
        return Err(Error::input(format!("`{program}` would not run on the interpreter of each build")).help(help));
    }
    Ok(rewritten)
}

/// The scenario with the build's release of the package, in place of any that it asks for.
pub fn with_package(scenario: &Scenario, build: &Build) -> Scenario {
    let mut scenario = scenario.clone();
    if let Some(release) = &build.package {
        scenario.requires.packages.retain(|other: &Requirement| !other.is_for_package_of(release));
        scenario.requires.packages.push(release.clone());
    }
    scenario
}
