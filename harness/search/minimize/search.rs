//! The state of a reduction, and how it decides whether a candidate still fails.
//!
//! The decision is a sequential test between "fails as often as the best so far" and "fails far less often". So a
//! steady failure costs a launch or two a candidate, and a flaky one is not traded for one that is much rarer.

use super::candidate::Candidate;
use super::source::Statement;
use super::test_runner::Collected;
use crate::error::Result;
use crate::search::question::Answer;
use crate::stats::Rate;
use std::collections::HashMap;
use std::rc::Rc;

/// How many times rarer "far less often" is.
const RARER: f64 = 8.0;
/// The odds at which a candidate is taken. They call for two failures at least.
const ODDS_TO_TAKE: f64 = 50.0;
/// A result that fails this many times less often than the original is given up.
const TOLERATED_FALL: f64 = 4.0;
const FAILURES_TO_MEASURE: u64 = 5;
const LAUNCHES_TO_MEASURE: u64 = 8;

/// The world, as a reduction sees it. An error ends the reduction, with the best so far as its result.
pub trait Oracle {
    /// At least one launch, and at most `most`. An unknown is a candidate that did not run properly.
    fn launch(&mut self, candidate: &Candidate, most: u64) -> Result<Vec<Answer>>;
    /// Python source, as the target's interpreter reads it.
    fn parse(&mut self, code: &[u8]) -> Result<Rc<Vec<Statement>>>;
    /// The tests that a pytest command selects. `first` is the index of pytest's first argument.
    fn collect(&mut self, candidate: &Candidate, first: usize) -> Result<Collected>;
    /// The modules that an import statement loads, each after those that it needs.
    fn loaded_by(&mut self, candidate: &Candidate, statement: &str) -> Result<Vec<String>>;
    /// There is a new best, which has failed since the last such call.
    fn keep(&mut self, best: &Candidate, rate: Rate, how: &str) -> Result<()>;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Care {
    /// While there is much to remove, missing a good candidate costs little.
    Quick,
    Thorough,
}

/// The launches of one candidate.
#[derive(Clone, Copy, Default)]
struct Evidence {
    failed: Rate,
    broken: u64,
}

pub struct Search<'a> {
    pub oracle: &'a mut dyn Oracle,
    pub best: Candidate,
    pub care: Care,
    /// Each module that was replaced, with those that took its place.
    pub descents: Vec<(String, Vec<String>)>,
    /// How often `best` is thought to fail.
    rate: Rate,
    original_rate: Rate,
    /// Each earlier best, with how many descents had been made by then.
    earlier: Vec<(Candidate, usize)>,
    odds_to_take: f64,
    refused: HashMap<String, Evidence>,
}

/// On the low side, which errs towards more launches.
fn share(rate: Rate) -> f64 {
    (rate.count.max(1) as f64 / (rate.of + 2) as f64).min(0.85)
}

impl<'a> Search<'a> {
    pub fn new(oracle: &'a mut dyn Oracle, original: Candidate, rate: Rate) -> Self {
        Self {
            oracle,
            best: original,
            care: Care::Quick,
            descents: Vec::new(),
            rate,
            original_rate: rate,
            earlier: Vec::new(),
            odds_to_take: ODDS_TO_TAKE,
            refused: HashMap::new(),
        }
    }

    /// How many reductions stand.
    pub fn progress(&self) -> usize {
        self.earlier.len()
    }

    /// Whether a candidate still fails.
    pub fn holds(&mut self, candidate: &Candidate) -> Result<bool> {
        Ok(self.verdict(candidate)? == Answer::Yes)
    }

    pub fn verdict(&mut self, candidate: &Candidate) -> Result<Answer> {
        if candidate.scenario.check().is_err() {
            return Ok(Answer::Unknown);
        }
        let (odds_to_refuse, breaks_allowed): (f64, _) = if self.care == Care::Quick { (0.28, 0) } else { (0.01, 1) };
        let (identity, share) = (candidate.identity(), share(self.rate));
        let (for_it, against_it) = (RARER.ln(), ((1.0 - share / RARER) / (1.0 - share)).ln());
        let mut evidence = self.refused.remove(&identity).unwrap_or_default();
        let failures_before = evidence.failed.count;
        let verdict = loop {
            let Rate { count, of } = evidence.failed;
            let weight = count as f64 * for_it - (of - count) as f64 * against_it;
            let margin = weight - odds_to_refuse.ln();
            if evidence.broken > breaks_allowed {
                break Answer::Unknown;
            } else if weight >= self.odds_to_take.ln() && count > failures_before {
                if !self.has_lost_the_race(candidate)? {
                    return Ok(Answer::Yes);
                }
                evidence.broken = u64::MAX;
                continue;
            } else if margin <= 0.0 {
                break Answer::No;
            }
            for answer in self.oracle.launch(candidate, (margin / against_it).ceil() as u64)? {
                match answer {
                    Answer::Unknown => evidence.broken += 1,
                    answer => evidence.failed.record(answer == Answer::Yes),
                }
            }
        };
        self.refused.insert(identity, evidence);
        Ok(verdict)
    }

    /// Takes a candidate if it still fails.
    pub fn attempt(&mut self, candidate: Candidate, how: &str) -> Result<bool> {
        let holds = candidate != self.best && self.holds(&candidate)?;
        if holds { self.take(candidate, how).map(|()| true) } else { Ok(false) }
    }

    /// For a candidate that has just been found to hold.
    pub fn take(&mut self, candidate: Candidate, how: &str) -> Result<()> {
        self.oracle.keep(&candidate, self.rate, how)?;
        self.earlier.push((std::mem::replace(&mut self.best, candidate), self.descents.len()));
        Ok(())
    }

    /// Measures the best anew, and goes back past any reduction that luck let through.
    pub fn take_stock(&mut self) -> Result<()> {
        let most = (FAILURES_TO_MEASURE as f64 * TOLERATED_FALL / share(self.original_rate)) as u64;
        let mut went_back = false;
        loop {
            let mut rate = Rate::default();
            while rate.of < LAUNCHES_TO_MEASURE || (rate.count < FAILURES_TO_MEASURE && rate.of < most) {
                self.oracle.launch(&self.best, most)?.iter().for_each(|&answer| rate.record(answer == Answer::Yes));
            }
            if rate.count < FAILURES_TO_MEASURE
                && let Some((earlier, descents)) = self.earlier.pop()
            {
                let given_up = std::mem::replace(&mut self.best, earlier);
                self.refused.insert(given_up.identity(), Evidence { broken: u64::MAX, failed: rate });
                self.descents.truncate(descents);
                went_back = true;
                continue;
            }
            let (old, new) = (self.rate.interval(), rate.interval());
            if old.0 <= new.1 && new.0 <= old.1 {
                self.rate.add(rate)
            } else {
                self.rate = rate
            }
            if went_back {
                self.odds_to_take *= RARER;
                self.oracle.keep(&self.best, self.rate, "went back, since the failure had become rare")?;
            }
            return Ok(());
        }
    }
}

/// Removes what it can from a list, in ever shorter runs. `holds` is asked about each shorter list.
///
/// It works from the end, so that a use goes before the definition that it needs, and the first of two causes stays.
pub fn prune<T: Clone>(mut items: Vec<T>, mut holds: impl FnMut(&[T]) -> Result<bool>) -> Result<Vec<T>> {
    let mut run = items.len();
    while run > 0 {
        let mut end = items.len();
        while end > 0 {
            let start = end.saturating_sub(run);
            let shorter = [&items[..start], &items[end..]].concat();
            if holds(&shorter)? {
                items = shorter;
            }
            end = start;
        }
        run = if run == 1 { 0 } else { run.min(items.len()).div_ceil(2) };
    }
    Ok(items)
}
