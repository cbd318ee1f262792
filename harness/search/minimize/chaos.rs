//! Finds the choices of chaos that a failure needs, and keeps a race from being reduced to a plain bug.

use super::candidate::Candidate;
use super::search::{Search, prune};
use crate::error::Result;
use crate::search::question::Answer;

/// A candidate that fails this many times in a row without chaos no longer depends on it.
const LAUNCHES_WITHOUT_CHAOS: usize = 4;

impl Search<'_> {
    pub fn prune_chaos(&mut self) -> Result<()> {
        let Some(choices) = self.best.chaos else { return Ok(()) };
        let base = self.best.clone();
        let keeping = |kinds: &[_]| base.edited(|copy| copy.chaos = Some(choices.only(kinds)));
        prune(choices.kinds(), |fewer| self.attempt(keeping(fewer), "removed choices of chaos")).map(drop)
    }

    /// Whether a smaller program fails all the time without the chaos that the best one needs. Removing a `join` or the
    /// start of a thread does that: the same assertion fails, but not by the race.
    pub fn has_lost_the_race(&mut self, candidate: &Candidate) -> Result<bool> {
        let needs_chaos = candidate.chaos.is_some_and(|choices| !choices.kinds().is_empty());
        if !needs_chaos || candidate.chaos != self.best.chaos {
            return Ok(false);
        }
        let calm = candidate.edited(|copy| copy.chaos = None);
        for _ in 0..LAUNCHES_WITHOUT_CHAOS {
            if self.oracle.launch(&calm, 1)? != [Answer::Yes] {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
