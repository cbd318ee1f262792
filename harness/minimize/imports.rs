//! Descending through imports: a module is replaced by the fewest of those that it loads.

use super::candidate::Candidate;
use super::search::{Search, prune};
use super::source::{self, Statement, first_word};
use super::statements::{Block, replaced};
use crate::error::Result;
use crate::model::Step;

/// An import statement.
pub struct Import {
    /// Up to the first name: `import ` or `from module import `.
    pub head: String,
    pub names: Vec<String>,
}

impl Import {
    pub fn parse(line: &str) -> Option<Self> {
        if !matches!(first_word(line), "import" | "from") || source::split(line, b';').len() > 1 {
            return None;
        }
        let line = source::flattened(&line.replace(['(', ')'], " "));
        let start = if line.starts_with("import ") { 0 } else { line.find(" import ")? + 1 } + "import ".len();
        let names = line[start..].split(',').map(str::trim).filter(|name| !name.is_empty());
        Some(Self { head: line[..start].into(), names: names.map(String::from).collect() })
    }

    /// `None` if it is relative, or names several.
    fn module(&self) -> Option<&str> {
        let text = match (self.head.strip_prefix("from "), &self.names[..]) {
            (Some(rest), _) => rest,
            (None, [only]) => only,
            (None, _) => return None,
        };
        text.split(' ').next().filter(|module| !module.starts_with('.'))
    }
}

fn is_within(module: &str, package: &str) -> bool {
    module.strip_prefix(package).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl Search<'_> {
    /// Replaces one import, if any can be.
    pub fn descend(&mut self) -> Result<()> {
        let steps = self.best.scenario.steps().to_vec();
        for (index, step) in steps.iter().enumerate() {
            let Step::Import { module } = step else { continue };
            let import = |module: &String| Step::Import { module: module.clone() };
            let with = |base: &Candidate, modules: &[String]| {
                base.with_steps(&replaced(&steps, index, &Vec::from_iter(modules.iter().map(import))))
            };
            if self.replace_import(&format!("import {module}"), with)? {
                return Ok(());
            }
        }
        let mut blocks: Vec<_> = self.best.places().iter().rev().map(Block::top).collect();
        while let Some(block) = blocks.pop() {
            let statements = block.read(&self.best);
            for (index, line) in statements.iter().enumerate().filter_map(|(at, one)| Some((at, one.as_simple()?))) {
                let with = |base: &Candidate, modules: &[String]| {
                    let imports = modules.iter().map(|module| Statement::simple(format!("import {module}")));
                    block.write(base, &replaced(&statements, index, &Vec::from_iter(imports)))
                };
                if self.replace_import(line, with)? {
                    return Ok(());
                }
            }
            blocks.extend(block.inner(&self.best));
        }
        Ok(())
    }

    fn replace_import(&mut self, line: &str, with: impl Fn(&Candidate, &[String]) -> Candidate) -> Result<bool> {
        let import = Import::parse(line);
        let Some(module) = import.as_ref().and_then(Import::module) else { return Ok(false) };
        let base = self.best.clone();
        let mut loaded = self.oracle.loaded_by(&base, line)?;
        // Importing a part of a package runs the package first, so that would be no smaller.
        let opened: Vec<_> = self.descents.iter().map(|(opened, _)| &**opened).chain([module]).collect();
        loaded.retain(|one| !opened.iter().any(|package| is_within(one, package)));
        if loaded.is_empty() || !self.holds(&with(&base, &loaded))? {
            return Ok(false);
        }
        // The long lists on the way are no improvement, so none of them becomes the best.
        let guilty = prune(loaded, |fewer| self.holds(&with(&base, fewer)))?;
        let how = format!(
            "replaced the import of {module} by {}",
            if guilty.is_empty() { "nothing".into() } else { guilty.join(", ") }
        );
        self.take(with(&base, &guilty), &how)?;
        self.descents.push((module.into(), guilty));
        Ok(true)
    }
}
