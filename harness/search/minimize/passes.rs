//! The order of work, and the reductions that need no knowledge of Python.

use super::candidate::Candidate;
use super::reducer::{Care, Reducer, prune};
use crate::trial::model::Program;
use crate::trial::scenario::Scenario;
use latchrig_base::error::Result;
use std::collections::BTreeMap;

impl Reducer<'_> {
    /// Ends when a thorough round finds nothing to remove.
    pub fn reduce(&mut self) -> Result<()> {
        // A test that is wrongly kept costs a round of its own source, and chaos is pruned only once. So these choices
        // are made with care.
        self.care = Care::Thorough;
        self.prune_chaos()?;
        self.select_tests()?;
        loop {
            self.care = Care::Quick;
            while self.round()? {}
            self.remeasure_best()?;
            self.care = Care::Thorough;
            if !self.round()? {
                return Ok(());
            }
        }
    }

    /// Whether it changed anything.
    fn round(&mut self) -> Result<bool> {
        let before = self.reductions();
        self.prune_list("steps", self.best.scenario.steps().to_vec(), Candidate::with_steps)?;
        self.lower_numbers()?;
        // Of a project many files are idle from the start. A script's modules are all imported.
        if self.best.scenario.is_command() {
            self.prune_files()?;
        }
        let mut place = 0;
        while let Some(next) = self.best.places().get(place) {
            self.reduce_source(next)?;
            if place == 0 {
                self.prune_files()?;
            }
            place += 1;
        }
        self.prune_files()?;
        self.best.data_files().iter().try_for_each(|path| self.reduce_data(path))?;
        // Each import costs a search of its own, so only those that nothing else removes are opened.
        if self.reductions() == before {
            self.descend()?;
        }
        self.prune_settings()?;
        Ok(self.reductions() != before)
    }

    pub fn prune_list<T: Clone>(
        &mut self,
        what: &str,
        items: Vec<T>,
        with: impl Fn(&Candidate, &[T]) -> Candidate,
    ) -> Result<Vec<T>> {
        let base = self.best.clone();
        let how = format!("removed {what}");
        prune(items, |fewer| self.attempt(with(&base, fewer), &how))
    }

    fn prune_field<T: Clone>(&mut self, what: &str, field: fn(&mut Scenario) -> &mut Vec<T>) -> Result<()> {
        let items = field(&mut self.best.scenario).clone();
        let with = |base: &Candidate, fewer: &[T]| base.edited(|copy| *field(&mut copy.scenario) = fewer.to_vec());
        self.prune_list(what, items, with).map(drop)
    }

    fn prune_settings(&mut self) -> Result<()> {
        self.prune_list("environment variables", Vec::from_iter(self.best.scenario.env.clone()), |base, fewer| {
            base.edited(|copy| copy.scenario.env = BTreeMap::from_iter(fewer.to_vec()))
        })?;
        self.prune_field("packages", |scenario| &mut scenario.requires.packages)?;
        self.prune_list("the script's arguments", self.best.scenario.script_args().to_vec(), |base, fewer| {
            base.edited(|copy| {
                if let Program::Script(script) = &mut copy.scenario.program {
                    script.args = fewer.to_vec();
                }
            })
        })?;
        self.prune_field("the interpreter's arguments", |scenario| &mut scenario.python_args)
    }

    pub fn prune_files(&mut self) -> Result<()> {
        let files = self.best.project.files.keys().filter(|&path| Some(&**path) != self.best.script_name());
        let files: Vec<_> = files.cloned().collect();
        let with = |base: &Candidate, kept: &[_]| {
            base.without_files(files.iter().filter(|path| !kept.contains(*path)).cloned())
        };
        self.prune_list("files", files.clone(), with).map(drop)
    }

    pub fn lower_numbers(&mut self) -> Result<()> {
        for (index, mut step) in self.best.scenario.steps().to_vec().into_iter().enumerate() {
            let kind = step.kind().name;
            for (position, (name, size)) in step.sizes_mut().into_iter().enumerate() {
                let how = format!("lowered `{name}` of `{kind}`");
                lowest(1, *size, |number| {
                    let mut steps = self.best.scenario.steps().to_vec();
                    *steps[index].sizes_mut()[position].1 = number;
                    self.attempt(self.best.with_steps(&steps), &how)
                })?;
            }
        }
        Ok(())
    }
}

/// Looks for the lowest number that holds. The first two guesses settle "it does not matter" and "it is there already".
fn lowest(mut low: u64, mut high: u64, mut holds: impl FnMut(u64) -> Result<bool>) -> Result<()> {
    let mut first_guesses = [low, high.saturating_sub(1)].into_iter();
    while low < high {
        let guess = first_guesses.next().unwrap_or(low + (high - low) / 2);
        if holds(guess)? { high = guess } else { low = guess + 1 }
    }
    Ok(())
}
