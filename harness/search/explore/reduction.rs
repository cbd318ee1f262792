//! Reduces a failure to its simplest conditions, so that one cause comes out the same however it was first met.

use super::compose::{self, Judging};
use super::journal::Suspect;
use super::knowledge::Knowledge;
use super::vocabulary::Id;
use crate::search::minimize::{Candidate, Care, Oracle, Reducer, prune};
use crate::search::repeat::Tally;
use crate::trial::scenario::Scenario;
use latchrig_base::error::Result;

pub struct Reduction<'a> {
    knowledge: Knowledge<'a>,
    judging: Judging,
    pub reducer: Reducer<'a>,
    /// The fewest and simplest conditions so far that show the failure.
    pub ids: Vec<Id>,
    /// The conditions as they were before any was exchanged for a simpler one.
    pub pruned: Vec<Id>,
    /// Each list that was launched, with its scenario.
    pub tried: Vec<(Vec<Id>, Scenario)>,
}

impl<'a> Reduction<'a> {
    /// `tally` is how often the suspect fails.
    pub fn new(knowledge: Knowledge<'a>, oracle: &'a mut dyn Oracle, suspect: &Suspect, tally: Tally) -> Self {
        let Suspect { ids, judging, .. } = suspect.clone();
        let original = Candidate::of_scenario(compose::scenario(knowledge.vocabulary, &ids, judging));
        let reducer = Reducer::new(oracle, original, tally);
        Self { knowledge, judging, reducer, pruned: ids.clone(), ids, tried: Vec::new() }
    }

    /// A pass says little of a flaky failure, so what is left of one is then tried with more care.
    pub fn run(&mut self, is_flaky: bool) -> Result<()> {
        self.prune()?;
        if is_flaky {
            self.reducer.care = Care::Thorough;
            self.prune()?;
        }
        self.pruned = self.ids.clone();
        let mut exchanged = Vec::new();
        while let Some(&id) = self.ids.iter().find(|id| !exchanged.contains(*id)) {
            exchanged.push(id);
            self.exchange(id)?;
        }
        self.merge_quantities()?;
        self.reducer.lower_numbers()
    }

    /// Takes these conditions if they still fail.
    fn attempt(&mut self, ids: &[Id]) -> Result<bool> {
        let vocabulary = self.knowledge.vocabulary;
        if !vocabulary.is_valid(ids) {
            return Ok(false);
        }
        let scenario = compose::scenario(vocabulary, ids, self.judging);
        self.tried.push((ids.to_vec(), scenario.clone()));
        let how = vocabulary.listed(ids);
        let is_taken =
            scenario == self.reducer.best.scenario || self.reducer.attempt(Candidate::of_scenario(scenario), &how)?;
        if is_taken {
            self.ids = ids.to_vec();
        }
        Ok(is_taken)
    }

    /// A condition can go only once those that need it have gone, so this goes round until nothing does.
    fn prune(&mut self) -> Result<()> {
        loop {
            let before = self.ids.len();
            prune(self.ids.clone(), |fewer| self.attempt(fewer))?;
            if self.ids.len() == before {
                return Ok(());
            }
        }
    }

    /// Tries the simpler conditions that `id` includes in its place.
    fn exchange(&mut self, id: Id) -> Result<()> {
        let vocabulary = self.knowledge.vocabulary;
        let Some(position) = self.ids.iter().position(|&own| own == id) else { return Ok(()) };
        let before = &self.ids[..position];
        let after = &self.ids[position + 1..];
        let mut simpler: Vec<Id> = Vec::new();
        for part in self.knowledge.included_in(id) {
            if before.iter().chain(after).chain(&simpler).all(|&other| vocabulary.are_compatible(part, other)) {
                simpler.push(part);
            }
        }
        if !simpler.is_empty() && self.attempt(&[before, &simpler, after].concat())? {
            self.prune()?;
        }
        Ok(())
    }

    /// Where several conditions add up to a number of threads, say, tries one basic condition that has as many.
    fn merge_quantities(&mut self) -> Result<()> {
        let knowledge = self.knowledge;
        for (index, (_, total)) in knowledge.predict(&self.ids).quantities().into_iter().enumerate() {
            let amount = |id: Id| knowledge.state_of(id).map_or(0, |state| state.quantities()[index].1);
            if total == 0 || self.ids.iter().any(|&id| amount(id) >= total) {
                continue;
            }
            let enough =
                knowledge.vocabulary.ids().find(|&id| knowledge.basic_state(id).is_some() && amount(id) >= total);
            if let Some(id) = enough
                && self.attempt(&[&[id], &self.ids[..]].concat())?
            {
                self.prune()?;
            }
        }
        Ok(())
    }
}
