//! Finds the choices of chaos that a failure needs, and keeps a race from being reduced to a plain bug.

use super::candidate::Candidate;
use super::reducer::{Reducer, prune};
use crate::search::repeat::{Goal, Tally};
use latchrig_base::error::Result;

/// A candidate that fails this many times in a row without chaos no longer depends on it. A race that shows in
/// one launch of 4 by itself does that once in 256 times.
const LAUNCHES_WITHOUT_CHAOS: u64 = 4;

impl Reducer<'_> {
    pub fn prune_chaos(&mut self) -> Result<()> {
        let Some(choices) = self.best.chaos else { return Ok(()) };
        let base = self.best.clone();
        let keeping = |kinds: &[_]| base.edited(|copy| copy.chaos = Some(choices.only(kinds)));
        prune(choices.kinds(), |fewer| self.attempt(keeping(fewer), "removed choices of chaos")).map(drop)
    }

    /// Whether a smaller program fails all the time without the chaos that the best one needs. Removing a `join` or the
    /// start of a thread does that: the same assertion fails, but not by the race.
    pub fn fails_without_chaos(&mut self, candidate: &Candidate) -> Result<bool> {
        let needs_chaos = candidate.chaos.is_some_and(|choices| !choices.kinds().is_empty());
        if !needs_chaos || candidate.chaos != self.best.chaos {
            return Ok(false);
        }
        let calm = candidate.edited(|copy| copy.chaos = None);
        let mut tally = Tally::default();
        tally.pursue(Goal::Streak(LAUNCHES_WITHOUT_CHAOS), |most| self.oracle.launch(&calm, most))?;
        Ok(tally.is_steady(LAUNCHES_WITHOUT_CHAOS))
    }
}
