//! The policy for flaky failures: how answers add up, and when there are enough of them. It is pure.
//!
//! An unknown is never taken for a no. It uses up a launch, and a series that gets nothing better ends as unknown.

use crate::search::question::Answer;
use latchrig_base::error::Result;
use latchrig_base::stats::Rate;
use std::fmt;

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub yes: u64,
    pub no: u64,
    pub unknown: u64,
    /// The unknowns that the untouched program would not have given.
    unusual: u64,
}

impl Tally {
    pub const fn new(yes: u64, no: u64) -> Self {
        Self { yes, no, unknown: 0, unusual: 0 }
    }

    pub fn add(&mut self, other: Self) {
        self.yes += other.yes;
        self.no += other.no;
        self.unknown += other.unknown;
    }

    /// Calls `launch` until the goal is met. It is given the most launches that are wanted, and makes at least one.
    pub fn pursue(&mut self, goal: Goal, mut launch: impl FnMut(u64) -> Result<Vec<Answer>>) -> Result<()> {
        while let wanted @ 1.. = goal.launches_wanted(*self) {
            for answer in launch(wanted)? {
                match answer {
                    Answer::Yes => self.yes += 1,
                    Answer::No => self.no += 1,
                    Answer::Unknown { is_usual } => {
                        self.unknown += 1;
                        self.unusual += u64::from(!is_usual);
                    }
                }
            }
        }
        Ok(())
    }

    pub fn launches(self) -> u64 {
        self.yes + self.no + self.unknown
    }

    /// How often the fault shows, of the launches that gave an answer.
    pub fn rate(self) -> Rate {
        Rate { count: self.yes, of: self.yes + self.no }
    }

    /// How often it shows, of all launches. This says how long the user must try.
    pub fn rate_of_launches(self) -> Rate {
        Rate { count: self.yes, of: self.launches() }
    }

    /// The same on the low side, as if two more launches had passed, which errs towards more launches.
    pub fn cautious_rate(self) -> f64 {
        /// Ten failures in ten give 10/12 = 0.83. From 0.92, two passes would refute with care what now takes three.
        const MAX_RATE: f64 = 0.85;
        (self.yes.max(1) as f64 / (self.launches() + 2) as f64).min(MAX_RATE)
    }

    /// Whether it showed in every launch, of which there were at least so many.
    pub fn is_steady(self, launches: u64) -> bool {
        self.yes == self.launches() && self.yes >= launches
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} and {} unknown", self.rate(), self.unknown)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Goal {
    /// One yes or no, unless this many unknowns come first.
    Answer {
        max_unknowns: u64,
    },
    /// This many yeses in a row. Any other answer ends it.
    Streak(u64),
    /// `least` launches with `sightings` yeses among them, unless the first `steady` are all yeses. At most `most`.
    Rate {
        steady: u64,
        least: u64,
        sightings: u64,
        most: u64,
    },
    Comparison(Comparison),
}

impl Goal {
    pub fn launches(count: u64) -> Self {
        Self::Rate { steady: count, least: count, sightings: 0, most: count }
    }

    pub fn sightings(sightings: u64, most: u64) -> Self {
        Self::Rate { steady: sightings, least: 0, sightings, most }
    }

    /// How many launches can be made at once with little waste. None, once the goal is met.
    fn launches_wanted(self, tally: Tally) -> u64 {
        let done = tally.launches();
        // Where the next launch may settle it, batches double.
        let doubled = done.max(1);
        match self {
            Self::Answer { max_unknowns } if tally.rate().of == 0 => max_unknowns.saturating_sub(done).min(doubled),
            Self::Streak(length) if tally.is_steady(0) => length.saturating_sub(done).min(doubled),
            Self::Answer { .. } | Self::Streak(_) => 0,
            Self::Rate { steady, most, .. } if tally.is_steady(0) => steady.min(most).saturating_sub(done),
            Self::Rate { sightings, most, .. } if tally.yes < sightings => most.saturating_sub(done).min(doubled),
            Self::Rate { least, most, .. } => least.min(most).saturating_sub(done),
            Self::Comparison(comparison) if comparison.verdict(tally).is_some() => 0,
            Self::Comparison(comparison) => comparison.misses_to_refuse(tally).ceil() as u64,
        }
    }
}

/// Wald's sequential test between "fails as often as the reference" and "fails [`Self::RARER`] times less often". So a
/// steady failure costs a launch or two, and a flaky one is not traded for one that is much rarer.
#[derive(Clone, Copy, Debug)]
pub struct Comparison {
    pub reference: Tally,
    /// The odds on "as often" at which the answer is yes, and those at which it is no.
    pub odds_to_accept: f64,
    pub odds_to_refuse: f64,
    /// After this many unusual unknowns the answer is unknown: the program is broken.
    pub max_unusual: u64,
}

impl Comparison {
    /// Each failure multiplies the odds by this.
    pub const RARER: f64 = 8.0;

    /// `None` while it is open.
    pub fn verdict(self, tally: Tally) -> Option<Answer> {
        let is_too_rare = self.misses_to_refuse(tally) <= 0.0;
        if tally.unusual >= self.max_unusual || (is_too_rare && tally.no == 0) {
            Some(Answer::Unknown { is_usual: tally.unusual == 0 })
        } else if self.log_odds(tally) >= self.odds_to_accept.ln() {
            Some(Answer::Yes)
        } else {
            is_too_rare.then_some(Answer::No)
        }
    }

    /// The reference's rate is of all launches, so its usual faults weigh as its passes do.
    fn log_odds(self, tally: Tally) -> f64 {
        let misses = tally.no + tally.unknown - tally.unusual;
        tally.yes as f64 * Self::RARER.ln() - misses as f64 * self.weight_of_a_miss()
    }

    fn misses_to_refuse(self, tally: Tally) -> f64 {
        (self.log_odds(tally) - self.odds_to_refuse.ln()) / self.weight_of_a_miss()
    }

    fn weight_of_a_miss(self) -> f64 {
        let rate = self.reference.cautious_rate();
        ((1.0 - rate / Self::RARER) / (1.0 - rate)).ln()
    }
}

/// The launches that miss a failure of this rate only with the chance `doubt`: 59, for 5% and 5%.
pub fn launches_to_see(rate: f64, doubt: f64) -> u64 {
    ((doubt.ln() / (1.0 - rate).ln()).ceil() as u64).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    fn like(yes: u64, unknown: u64) -> Goal {
        let reference = Tally { yes, unknown, ..Tally::default() };
        Goal::Comparison(Comparison { reference, odds_to_accept: 50.0, odds_to_refuse: 0.01, max_unusual: 2 })
    }

    #[rstest]
    #[case(Goal::Answer { max_unknowns: 3 }, "??n")]
    #[case(Goal::Answer { max_unknowns: 2 }, "??")]
    #[case(Goal::Streak(4), "yy?")]
    #[case(Goal::sightings(2, 9), "n?yny")]
    #[case(Goal::Rate { steady: 2, least: 4, sightings: 0, most: 9 }, "yy")]
    #[case(like(10, 0), "nnn")]
    #[case(like(10, 0), "??")]
    #[case(like(10, 10), "uuyuuyy")]
    fn a_goal_takes_these_answers_and_no_more(#[case] goal: Goal, #[case] answers: &str) {
        let mut left = answers.chars().map(|mark| match mark {
            'y' => Answer::Yes,
            'n' => Answer::No,
            _ => Answer::Unknown { is_usual: mark == 'u' },
        });
        Tally::default().pursue(goal, |_| Ok(vec![left.next().unwrap()])).unwrap();
        assert_eq!(left.next(), None);
    }
}
