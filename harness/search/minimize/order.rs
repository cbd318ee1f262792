//! Where order matters in what is left.

use super::candidate::Candidate;
use super::reducer::Reducer;
use super::source::Statement;
use super::statements::replaced;
use crate::search::question::Answer;
use crate::trial::model::Step;
use latchrig_base::error::Result;
use serde::Serialize;

/// The pairs grow with the square, and a longer list is no explanation anyway.
const MAX_ITEMS: usize = 12;

/// With `first` moved to just after `then`, the program still runs, and the failure is gone.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Order {
    pub first: String,
    pub then: String,
}

impl Reducer<'_> {
    pub fn find_orders(&mut self, found: &mut Vec<Order>) -> Result<()> {
        let steps = self.best.scenario.steps().to_vec();
        self.orders_in(&steps, Step::to_string, Candidate::with_steps, found)?;
        for place in self.best.places() {
            let block = self.block(&place, &[])?;
            self.orders_in(&block.statements, Statement::first_line, |base, moved| block.write(base, moved), found)?;
        }
        Ok(())
    }

    fn orders_in<T: Clone>(
        &mut self,
        items: &[T],
        name: impl Fn(&T) -> String,
        with: impl Fn(&Candidate, &[T]) -> Candidate,
        found: &mut Vec<Order>,
    ) -> Result<()> {
        for first in (0..items.len()).filter(|_| items.len() <= MAX_ITEMS) {
            for then in first + 1..items.len() {
                let mut moved = replaced(items, first, &[]);
                moved.insert(then, items[first].clone());
                match self.verdict(&with(&self.best, &moved))? {
                    Answer::Yes => continue,
                    Answer::No => found.push(Order { first: name(&items[first]), then: name(&items[then]) }),
                    Answer::Unknown { .. } => {}
                }
                break;
            }
        }
        Ok(())
    }
}
