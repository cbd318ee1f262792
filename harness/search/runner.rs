//! Running a search's trials, and telling the user how it goes.

use super::question::{Answer, Sought};
use crate::campaign::in_parallel;
use crate::error::Result;
use crate::os::interrupt;
use crate::text::one_line;
use crate::trial::{Plan, Settings, Trial};
use std::time::{Duration, Instant};

/// After this long without a word, a search should say that it is still going.
const LOG_INTERVAL: Duration = Duration::from_secs(10);

pub struct TrialRunner<'a> {
    sought: Sought<'a>,
    launches: u64,
    note: &'a dyn Fn(&str),
    last_note: Instant,
}

pub struct Answered {
    pub trial: Trial,
    pub answer: Answer,
    /// With its controls.
    pub took: Duration,
}

impl<'a> TrialRunner<'a> {
    pub fn new(sought: Sought<'a>, note: &'a dyn Fn(&str)) -> Self {
        Self { sought, launches: 0, note, last_note: Instant::now() }
    }

    /// How many trials it has run, whatever their answers.
    pub fn launches(&self) -> u64 {
        self.launches
    }

    pub fn run(&mut self, plan: &Plan, settings: Settings) -> Result<Answered> {
        self.launches += 1;
        ask(self.sought, plan, settings)
    }

    /// Runs them all at the same time.
    pub fn run_together(&mut self, trials: &[(Plan, Settings)]) -> Result<Vec<Answered>> {
        self.launches += trials.len() as u64;
        let sought = self.sought;
        in_parallel(trials, trials.len(), |(plan, settings)| ask(sought, plan, *settings)).into_iter().collect()
    }

    pub fn say(&mut self, line: &str) {
        self.last_note = Instant::now();
        (self.note)(&one_line(line));
    }

    pub fn has_been_silent(&self) -> bool {
        self.last_note.elapsed() > LOG_INTERVAL
    }
}

fn ask(sought: Sought, plan: &Plan, settings: Settings) -> Result<Answered> {
    interrupt::check()?;
    let start = Instant::now();
    let trial = plan.trial(settings)?;
    Ok(Answered { answer: sought.shows_in(&trial), trial, took: start.elapsed() })
}
