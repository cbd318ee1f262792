//! Descending through imports: a module is replaced by the fewest of those that it loads.

use super::candidate::Candidate;
use super::reducer::{Reducer, prune};
use super::source::{Import, Statement};
use super::statements::replaced;
use crate::trial::model::Step;
use latchrig_base::error::Result;

fn is_within(module: &str, package: &str) -> bool {
    module.strip_prefix(package).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl Reducer<'_> {
    /// Replaces one import, if any can be.
    pub fn descend(&mut self) -> Result<()> {
        let steps = self.best.scenario.steps().to_vec();
        for (index, step) in steps.iter().enumerate() {
            let Step::Import { module } = step else { continue };
            let import = |module: &String| Step::Import { module: module.clone() };
            let with = |base: &Candidate, modules: &[String]| {
                base.with_steps(&replaced(&steps, index, &Vec::from_iter(modules.iter().map(import))))
            };
            if self.replace_import(&Import { module: module.into(), source: format!("import {module}") }, with)? {
                return Ok(());
            }
        }
        let mut blocks =
            self.best.places().iter().rev().map(|place| self.block(place, &[])).collect::<Result<Vec<_>>>()?;
        while let Some(block) = blocks.pop() {
            let statements = &block.statements;
            for (index, statement) in statements.iter().enumerate() {
                let Some(import) = &statement.import else { continue };
                let with = |base: &Candidate, modules: &[String]| {
                    let imports = modules.iter().map(|module| Statement::simple(format!("import {module}")));
                    block.write(base, &replaced(statements, index, &Vec::from_iter(imports)))
                };
                if self.replace_import(import, with)? {
                    return Ok(());
                }
            }
            blocks.extend(block.inner());
        }
        Ok(())
    }

    fn replace_import(&mut self, import: &Import, with: impl Fn(&Candidate, &[String]) -> Candidate) -> Result<bool> {
        let module = &*import.module;
        let base = self.best.clone();
        let mut loaded = self.oracle.loaded_by(&base, &import.source)?;
        // Importing a part of a package runs the package first, so that would be no smaller.
        let opened: Vec<_> = self.descents.iter().map(|(opened, _)| &**opened).chain([module]).collect();
        loaded.retain(|one| !opened.iter().any(|package| is_within(one, package)));
        if loaded.is_empty() || !self.still_fails(&with(&base, &loaded))? {
            return Ok(false);
        }
        // The long lists on the way are no improvement, so none of them becomes the best.
        let guilty = prune(loaded, |fewer| self.still_fails(&with(&base, fewer)))?;
        let how = format!(
            "replaced the import of {module} by {}",
            if guilty.is_empty() { "nothing".into() } else { guilty.join(", ") }
        );
        self.take(with(&base, &guilty), &how)?;
        self.descents.push((module.into(), guilty));
        Ok(true)
    }
}
