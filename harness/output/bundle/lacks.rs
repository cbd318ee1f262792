//! What a bundle needs and does not hold: redacted values, packages, and the files that were left out.

use super::index::platform;
use super::open::Bundle;
use crate::trial::Case;
use crate::trial::interpreter::{Interpreter, Requirement, Supplier};
use crate::trial::model::Step;
use crate::trial::project::{Environment, Package};
use crate::trial::scenario::Scenario;
use latchrig_base::error::{Error, NOT_INSTALLED, Result};
use latchrig_base::redaction::{supplied, variables_in};
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

impl Bundle {
    /// Without its secret a program does something else, and a replay would show nothing.
    pub(super) fn check_secrets_are_supplied(&self) -> Result<()> {
        let scenario = &self.scenario;
        let words = scenario.command_words().iter().chain(scenario.script_args()).chain(scenario.env.values());
        let in_source = self.project.secret_variables().into_iter().cloned();
        // A command that runs in its original project reads the source that is there.
        let needs_source =
            self.original().is_none() || !scenario.is_command() || scenario.confined || self.runs_beside_original();
        let names = words.flat_map(|word| variables_in(word)).chain(in_source.filter(|_| needs_source));
        let names = names.chain(variables_in_steps(scenario));
        let unset: BTreeSet<_> = names.filter(|name| supplied(name).is_none()).collect();
        if unset.is_empty() {
            return Ok(());
        }
        let settings = Vec::from_iter(unset.iter().map(|name| format!("{name}=..."))).join(" ");
        let message =
            format!("a value that was redacted from the bundle is not supplied: {}", Vec::from_iter(unset).join(", "));
        let help = format!(
            "set it in the environment, as in `{settings} latchrig ...`; `{{env:NAME}}` in the bundle shows its place"
        );
        Err(Error { kind: "secret-not-supplied", ..Error::unable(message) }.help(help))
    }

    /// Has the scenario require the exact packages that the program imported, if `python` lacks them and they can be had.
    pub(super) fn supply_packages(
        &self,
        scenario: &mut Scenario,
        python: &Arc<Interpreter>,
        supplier: &Supplier,
    ) -> Result<()> {
        let differing = self.differing_packages(scenario, python)?;
        // Another version may be the user's way to try a fix.
        let is_wanted = |(package, found): &(&Package, Option<String>)| {
            package.pin().is_some() && (found.is_none() || supplier.may_download)
        };
        if !differing.iter().any(is_wanted) {
            return Ok(());
        }
        let pins = self.project.record.packages.iter().filter_map(|package| package.pin()?.parse::<Requirement>().ok());
        let mut wanted = scenario.requires.packages.clone();
        wanted.extend(pins.filter(|pin| !scenario.requires.packages.contains(pin)));
        match supplier.packages(python.plain(), &wanted) {
            Ok(_) => scenario.requires.packages = wanted,
            Err(lack) if lack.kind == NOT_INSTALLED => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// The imported packages that are not as they were, each with the version that is installed now.
    fn differing_packages(
        &self,
        scenario: &Scenario,
        python: &Arc<Interpreter>,
    ) -> Result<Vec<(&Package, Option<String>)>> {
        let packages = &self.project.record.packages;
        let found = Environment { scenario, python: python.plain() }.installed_versions(packages)?;
        let is_required =
            |package: &Package| scenario.requires.packages.iter().any(|one| Some(one.to_string()) == package.pin());
        let differs = |(package, found): &(&Package, Option<String>)| {
            !is_required(package) && (found.is_none() || (package.version.is_some() && package.version != *found))
        };
        Ok(packages.iter().zip(found).filter(differs).collect())
    }

    /// How `case` differs from the launch that failed.
    pub fn differences(&self, case: &Case) -> Result<Differences> {
        let mut differences = Differences::default();
        for (package, found) in self.differing_packages(&case.scenario, &case.python)? {
            match found {
                Some(found) => {
                    differences.versions.push(format!("{} is at {found}, and the bundle has {package}", package.name))
                }
                None if package.local => {
                    differences.lacks.push(format!("{package}, which came from no package index: build and install it"))
                }
                None => differences.lacks.push(format!("{package}: add `--install`")),
            }
        }
        let record = &self.project.record;
        for one in &record.left_out {
            if record.rewritten.contains(Path::new(&one.path)) {
                differences.lacks.push(format!(
                    "{} as it was before the launch changed it, left out of the bundle since {}",
                    one.path, one.reason
                ));
            } else if self.original().is_none() {
                differences.lacks.push(format!("{}, left out of the bundle since {}", one.path, one.reason));
            }
        }
        if self.index.conditions.read_input && !latchrig_inspect::os::has_input() {
            differences
                .lacks
                .push("its standard input, which no bundle holds: redirect it again, as in `< FILE`".into());
        }
        if self.original().is_some() {
            return Ok(differences);
        }
        let python = case.python.plain();
        let tag = format!(".cpython-{}{}-", python.version.series().to_string().replace('.', ""), python.flags());
        let is_same_platform = self.index.platform == platform();
        for name in self.project.files.keys().map(|path| path.to_string_lossy()) {
            if name.ends_with(".so") && !(is_same_platform && (name.contains(&tag) || !name.contains(".cpython-"))) {
                differences
                    .lacks
                    .push(format!("{name}, which must be built again for {} on this machine", python.label));
            }
        }
        Ok(differences)
    }
}

/// Each is a phrase for the user.
#[derive(Default)]
pub struct Differences {
    /// What the launch that failed used, and is missing here.
    pub lacks: Vec<String>,
    /// The packages that are installed at other versions.
    pub versions: Vec<String>,
}

/// The variables that stand for secrets in the code of a scenario's steps.
fn variables_in_steps(scenario: &Scenario) -> BTreeSet<String> {
    let code = scenario.steps().iter().filter_map(|step| match step {
        Step::Exec { code } => Some(code),
        _ => None,
    });
    code.flat_map(|code| variables_in(code)).collect()
}
