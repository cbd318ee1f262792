//! Which build to try next, and what to conclude. Both follow from the counts alone, so a search resumes anywhere.

use super::belief::{Belief, chance_of_luck};
use crate::search::repeat::launches_to_see;
use latchrig_base::stats::Rate;
use serde::Serialize;

/// Before a pass counts for much, the rate must be known a little. After 3 failures in 3, one pass has a chance of 22%.
const FAILURES_TO_SEE: u64 = 3;
/// How much doubt about the passing end may be left when the search moves inward. It returns there if need be.
const DOUBT_AT_THE_END: f64 = 0.1;
/// A new build takes an install, so one that is at hand is preferred if it tells this much of what the best would.
/// With these three, the simulation in `tests.rs` installs 8 or 9 of 64 builds, where plain bisection needs 8.
const NEARLY_AS_TELLING: f64 = 0.7;
/// The chance with which a failure of the rate `rarest` may be missed, when none has been seen at all.
const DOUBT_OF_NO_FAILURE: f64 = 0.05;

#[derive(Clone, Copy, Debug, Default)]
pub struct BuildCounts {
    pub failed: Rate,
    /// It cannot be tried, or not any more.
    pub stepped_over: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Strategy {
    pub scan: bool,
    pub confidence: f64,
    /// The lowest failure rate to look for, while no failure has been seen.
    pub rarest: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    Fixed,
    Broke,
}

/// The change lies after `before`, and no later than `after`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Boundary {
    pub before: usize,
    pub after: usize,
    pub change: Change,
    pub confidence: f64,
}

impl Boundary {
    /// The failing build, then the passing one.
    pub fn sides(&self) -> (usize, usize) {
        if self.change == Change::Fixed { (self.before, self.after) } else { (self.after, self.before) }
    }
}

impl BuildCounts {
    fn fails(&self) -> bool {
        self.failed.count > 0
    }
}

/// All the trials of the builds that were seen to fail.
pub fn pooled(builds: &[BuildCounts]) -> Rate {
    let mut sum = Rate::default();
    builds.iter().filter(|build| build.fails()).for_each(|build| sum.add(build.failed));
    sum
}

/// The builds in the order that puts the failing end first.
struct Oriented {
    builds: Vec<BuildCounts>,
    reversed: bool,
    belief: Belief,
}

impl Oriented {
    /// `None` unless exactly one end has failed.
    fn new(builds: &[BuildCounts]) -> Option<Self> {
        let reversed = builds.last()?.fails();
        if builds[0].fails() == reversed {
            return None;
        }
        let builds: Vec<_> = if reversed { builds.iter().rev().copied().collect() } else { builds.to_vec() };
        let belief = Belief::new(&builds.iter().map(|build| build.failed).collect::<Vec<_>>());
        Some(Self { builds, reversed, belief })
    }

    fn original(&self, index: usize) -> usize {
        if self.reversed { self.builds.len() - 1 - index } else { index }
    }

    /// The builds that can be tried and may be the first that never fails.
    fn open(&self) -> impl Iterator<Item = usize> {
        (self.belief.last_failing + 1..self.builds.len()).filter(|&index| !self.builds[index].stepped_over)
    }

    fn unchecked_end(&self) -> Option<usize> {
        let last = self.builds.len() - 1;
        let failing = self.builds[0].failed;
        let passes = self.builds[last].failed.of;
        let has_moved_inward = self.builds[1..last].iter().any(|build| build.failed.of > 0 || build.stepped_over);
        match () {
            () if passes == 0 => Some(last),
            () if has_moved_inward => None,
            () if failing.count < FAILURES_TO_SEE && failing.of <= passes => Some(0),
            () => (chance_of_luck(failing, passes) > DOUBT_AT_THE_END).then_some(last),
        }
    }

    fn most_telling(&self) -> Option<usize> {
        let mut gains = self.belief.gains();
        gains.retain(|&(index, _)| !self.builds[index].stepped_over);
        let worth = |&(index, gain): &(usize, f64)| {
            if self.builds[index].failed.of > 0 { gain } else { gain * NEARLY_AS_TELLING }
        };
        gains.iter().max_by(|one, other| worth(one).total_cmp(&worth(other))).map(|&(index, _)| index)
    }
}

impl Strategy {
    /// The build to try, or `None` once the answer is sure enough.
    pub fn next(&self, builds: &[BuildCounts]) -> Option<usize> {
        if self.scan {
            return self.next_of_all(builds);
        }
        let Some(row) = Oriented::new(builds) else {
            let end = [0, builds.len() - 1].into_iter().min_by_key(|&end| builds[end].failed.of)?;
            return (!builds[end].fails() && builds[end].failed.of < launches_to_see(self.rarest, DOUBT_OF_NO_FAILURE))
                .then_some(end);
        };
        let is_sure = || row.open().next().is_none_or(|first| row.belief.is_clean(first) >= self.confidence);
        let next = row.unchecked_end().or_else(|| if is_sure() { None } else { row.most_telling() });
        next.map(|index| row.original(index))
    }

    /// Before the search is over, a boundary is as wide as the confidence demands.
    pub fn boundaries(&self, builds: &[BuildCounts]) -> Vec<Boundary> {
        if self.scan {
            return changes(builds);
        }
        let boundary = |row: Oriented| {
            let clean =
                row.open().find(|&index| row.belief.is_clean(index) >= self.confidence).or(row.open().last())?;
            let one = row.original(row.belief.last_failing);
            let other = row.original(clean);
            let change = if row.reversed { Change::Broke } else { Change::Fixed };
            let confidence = row.belief.is_clean(clean);
            Some(Boundary { before: one.min(other), after: one.max(other), change, confidence })
        };
        Oriented::new(builds).and_then(boundary).into_iter().collect()
    }

    /// The passes in a row that clear one build, when its like fail as in `seen`.
    pub fn passes_to_clear(&self, seen: Rate, doubt: f64) -> u64 {
        let most = launches_to_see(self.rarest, doubt);
        (1..most).find(|&passes| chance_of_luck(seen, passes) <= doubt).unwrap_or(most)
    }

    fn next_of_all(&self, builds: &[BuildCounts]) -> Option<usize> {
        let passing = builds.iter().filter(|build| !build.stepped_over && !build.fails()).count();
        let doubt = (1.0 - self.confidence) / passing.max(1) as f64;
        let to_clear = rarest_stretch(builds)
            .map_or(launches_to_see(self.rarest, DOUBT_OF_NO_FAILURE), |seen| self.passes_to_clear(seen, doubt));
        let wanted = |build: &BuildCounts| match build.fails() {
            true => passing > 0 && build.failed.count < FAILURES_TO_SEE && build.failed.of < to_clear,
            false => build.failed.of < to_clear,
        };
        let last = builds.len() - 1;
        let ends_first = [0, last].into_iter().chain(1..last);
        let open = ends_first.filter(|&index| !builds[index].stepped_over && wanted(&builds[index]));
        open.min_by_key(|&index| builds[index].failed.of)
    }
}

/// Of the runs of failing builds, the one that fails least often. Each may be another bug, with its own rate.
fn rarest_stretch(builds: &[BuildCounts]) -> Option<Rate> {
    let stretches = builds.split(|build| !build.fails() && !build.stepped_over).map(pooled);
    let luck = |seen: &Rate| chance_of_luck(*seen, 1);
    stretches.filter(|seen| seen.count > 0).max_by(|one, other| luck(one).total_cmp(&luck(other)))
}

/// Every change between two builds that were tried. Their confidence is that no passing build at all was lucky.
fn changes(builds: &[BuildCounts]) -> Vec<Boundary> {
    let Some(seen) = rarest_stretch(builds) else { return Vec::new() };
    let is_known = |build: &BuildCounts| build.fails() || (build.failed.of > 0 && !build.stepped_over);
    let tried: Vec<_> = builds.iter().enumerate().filter(|(_, build)| is_known(build)).collect();
    let passing = tried.iter().filter(|(_, build)| !build.fails());
    let confidence = passing.map(|(_, build)| 1.0 / (1.0 + chance_of_luck(seen, build.failed.of))).product();
    let pairs = tried.iter().zip(tried.iter().skip(1)).filter(|(one, other)| one.1.fails() != other.1.fails());
    let change = |earlier: &BuildCounts| if earlier.fails() { Change::Fixed } else { Change::Broke };
    pairs
        .map(|(&(before, earlier), &(after, _))| Boundary { before, after, change: change(earlier), confidence })
        .collect()
}

/// Whose change it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Side {
    Subject,
    Target,
    Package,
    /// It passes only when subject and target are both of the passing build.
    Both,
    /// It fails only when both are of the failing build.
    Either,
}

impl Side {
    /// From whether it fails with only the subject taken from the failing build, and with only the target.
    pub fn deciding(follows_subject: bool, follows_target: bool) -> Self {
        match (follows_subject, follows_target) {
            (true, false) => Self::Subject,
            (false, true) => Self::Target,
            (true, true) => Self::Both,
            (false, false) => Self::Either,
        }
    }
}
