//! Looks for faults that no written scenario shows, by combining conditions into scenarios of its own.
//!
//! `vocabulary` has the conditions, `generator` chooses some, and `compose` makes a scenario of them. `explorer`
//! launches those in rounds. `triage` confirms and reduces a failure, and `grouping` decides whether it is a new one.

mod compose;
mod condition;
mod coverage;
mod explorer;
mod generator;
mod grouping;
mod journal;
mod knowledge;
mod known;
mod launcher;
mod property;
mod publish;
mod reduction;
mod repeats;
mod report;
mod resume;
mod state;
#[cfg(test)]
mod tests;
mod triage;
mod vocabulary;

pub use known::Explanations;
pub use report::{Report, list};
pub use vocabulary::Filter;

use crate::error::{Cause, Error, Result};
use crate::interpreter::Supplier;
use crate::os::interrupt;
use crate::report::shards::Shard;
use crate::trial::Case;
use explorer::Explorer;
use launcher::Launcher;
use std::path::Path;
use std::time::{Duration, Instant};

/// How often progress is shown, and the journals are saved even if nothing was found.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);
/// A failure that is seen just before the end gets a quarter of the budget on top to be reduced in, and at most this.
const GRACE: Duration = Duration::from_secs(15);

pub struct Request<'a> {
    /// One for each subject and interpreter to explore. Their scenarios have no steps.
    pub cases: &'a [Case],
    /// The catalog is also where conditions come from.
    pub explanations: Explanations<'a>,
    pub filter: &'a Filter,
    pub duration: Option<Duration>,
    /// For each subject and interpreter.
    pub launches: Option<u64>,
    pub seed: Option<u64>,
    pub shard: Option<&'a Shard>,
    /// Whether to ignore the journals of earlier runs.
    pub is_fresh: bool,
    /// Whether the first new finding ends the run.
    pub until_new: bool,
    pub out: &'a Path,
    pub timeout: Option<Duration>,
    pub jobs: usize,
    pub supplier: &'a Supplier,
    pub note: &'a (dyn Fn(&str) + Sync),
}

#[derive(Clone, Copy)]
struct Limits {
    /// No new scenario is launched after this.
    deadline: Option<Instant>,
    /// Nothing is.
    last_moment: Option<Instant>,
}

impl Limits {
    fn is_time_up(self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    fn is_grace_over(self) -> bool {
        self.last_moment.is_some_and(|moment| Instant::now() >= moment)
    }
}

/// An explorer, with what it has used of this run's budget.
struct Turn<'a> {
    explorer: Explorer<'a>,
    launches: u64,
    time: Duration,
    has_new_finding: bool,
}

/// Ctrl-C is no error once the search has begun: what was found by then is the result.
pub fn run(request: &Request) -> Result<Report> {
    let (explorers, skipped) = open(request)?;
    let start = Instant::now();
    let limits = Limits {
        deadline: request.duration.map(|duration| start + duration),
        last_moment: request.duration.map(|duration| start + duration + GRACE.min(duration / 4)),
    };
    let turn = |explorer| Turn { explorer, launches: 0, time: Duration::ZERO, has_new_finding: false };
    let mut turns: Vec<_> = explorers.into_iter().map(turn).collect();
    let searched = search(request, &mut turns, limits);
    let saved = turns.iter().try_for_each(Turn::save);
    match searched {
        Err(error) if error.cause != Cause::Interrupted => return Err(error),
        _ => {}
    }
    if let Err(error) = saved {
        (request.note)(&format!("warning: the search cannot be resumed: {error}"));
    }
    let explorers: Vec<_> = turns.iter().map(|turn| &turn.explorer).collect();
    Ok(Report::new(&explorers, skipped, start.elapsed()))
}

/// An explorer for each case that can run, and a line on each of the others.
fn open<'a>(request: &'a Request) -> Result<(Vec<Explorer<'a>>, Vec<String>)> {
    let conditions = vocabulary::conditions(request.explanations.catalog, request.filter)?;
    let seed = request.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let (mut explorers, mut lacks) = (Vec::new(), Vec::new());
    for case in request.cases {
        let launcher = Launcher::new(case, request.supplier, request.timeout);
        match launcher.prepare((*case.scenario).clone())? {
            Ok(plan) => explorers.push(Explorer::open(request, launcher, &plan, &conditions, seed)?),
            Err(lack) => {
                let message = format!("{} on {}: {}", case.subject.label, case.python.label, lack.message);
                lacks.push(Error { message, ..lack });
            }
        }
    }
    match lacks.first() {
        Some(lack) if explorers.is_empty() => Err(lack.clone()),
        _ => Ok((explorers, lacks.iter().map(Error::with_remedy).collect())),
    }
}

/// Gives the next turn to the explorer that has had the least time.
fn search(request: &Request, turns: &mut [Turn], limits: Limits) -> Result<()> {
    for turn in turns.iter_mut() {
        turn.take(Explorer::resume)?;
    }
    let mut last_progress = Instant::now();
    while !(request.until_new && turns.iter().any(|turn| turn.has_new_finding)) {
        interrupt::check()?;
        let ready = turns.iter_mut().filter(|turn| turn.has_suspects(limits) || turn.launches_left(limits) > 0);
        let Some(turn) = ready.min_by_key(|turn| turn.time) else { break };
        if turn.has_suspects(limits) {
            // A kill during a long reduction must not lose the failure.
            turn.save()?;
            let findings_before = turn.explorer.journal.findings.len();
            turn.take(|explorer| explorer.sort_suspects(limits))?;
            turn.has_new_finding |= turn.explorer.journal.findings[findings_before..].iter().any(report::is_new);
            turn.save()?;
        } else {
            let most = turn.launches_left(limits);
            turn.take(|explorer| explorer.launch_round(most, limits))?;
        }
        if last_progress.elapsed() >= PROGRESS_INTERVAL {
            last_progress = Instant::now();
            for turn in turns.iter() {
                turn.save()?;
                turn.explorer.say(&report::progress(&turn.explorer));
            }
        }
    }
    Ok(())
}

impl<'a> Turn<'a> {
    fn has_suspects(&self, limits: Limits) -> bool {
        !self.explorer.journal.suspects.is_empty() && !limits.is_grace_over()
    }

    /// How many new scenarios it may still launch.
    fn launches_left(&self, limits: Limits) -> usize {
        match self.explorer.request.launches {
            _ if limits.is_time_up() || self.explorer.is_exhausted => 0,
            Some(most) => most.saturating_sub(self.launches) as usize,
            None => usize::MAX,
        }
    }

    /// Does some work, and counts its launches and its time even if it ends in an error.
    fn take(&mut self, work: impl FnOnce(&mut Explorer<'a>) -> Result<()>) -> Result<()> {
        let start = Instant::now();
        let result = work(&mut self.explorer);
        let (launches, not_judged) = self.explorer.launcher.take_counts();
        self.launches += launches;
        self.time += start.elapsed();
        let journal = &mut self.explorer.journal;
        journal.launches += launches;
        journal.launches_not_judged += not_judged;
        journal.seconds += start.elapsed().as_secs_f64();
        result
    }

    fn save(&self) -> Result<()> {
        self.explorer.file.write(&self.explorer.journal)
    }
}
