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
mod property;
mod publish;
mod reduction;
mod repeats;
mod report;
mod request;
mod resume;
mod state;
#[cfg(test)]
mod tests;
mod triage;
mod vocabulary;

pub use report::{Report, list};
pub use request::Request;
pub use vocabulary::Filter;

use crate::search::progress::PROGRESS_INTERVAL;
use crate::search::repeat::unless_cut_short;
use explorer::{Explorer, case_with};
use latchrig_base::error::{Error, Result};
use latchrig_inspect::os::interrupt;
use std::time::Instant;

/// Ctrl-C is no error once the search has begun: what was found by then is the result.
pub fn run(request: &Request) -> Result<Report> {
    let (mut explorers, skipped) = open(request)?;
    let start = Instant::now();
    explorers.iter_mut().for_each(|explorer| explorer.deadline = request.duration.map(|duration| start + duration));
    let searched = search(request, &mut explorers);
    if let Err(error) = explorers.iter().try_for_each(Explorer::save) {
        (request.note)(&format!("warning: the search cannot be resumed: {error}"));
    }
    unless_cut_short(searched)?;
    Ok(Report::new(&explorers, &skipped, start.elapsed()))
}

/// An explorer for each case that can run, and a line on each of the others.
fn open<'a>(request: &'a Request) -> Result<(Vec<Explorer<'a>>, Vec<String>)> {
    let conditions = vocabulary::conditions(request.catalog, request.filter)?;
    let seed = request.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let mut explorers = Vec::new();
    let mut lacks = Vec::new();
    for case in request.cases {
        match case_with(case, &case.scenario).prepare(request.supplier)? {
            Ok(plan) => explorers.push(Explorer::open(request, case, &plan, &conditions, seed)?),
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
fn search(request: &Request, explorers: &mut [Explorer]) -> Result<()> {
    explorers.iter_mut().try_for_each(|explorer| explorer.take_turn(Explorer::resume))?;
    let mut last_progress = Instant::now();
    while !(request.until_new && explorers.iter().any(|explorer| explorer.has_new_finding)) {
        interrupt::check()?;
        let ready = explorers.iter_mut().filter(|explorer| explorer.has_suspects() || explorer.launches_left() > 0);
        let Some(explorer) = ready.min_by_key(|explorer| explorer.time) else { break };
        if explorer.has_suspects() {
            // A kill during a long reduction must not lose the failure.
            explorer.save()?;
            explorer.take_turn(Explorer::sort_suspects)?;
            explorer.save()?;
        } else {
            explorer.take_turn(Explorer::launch_round)?;
        }
        if last_progress.elapsed() >= PROGRESS_INTERVAL {
            last_progress = Instant::now();
            for explorer in explorers.iter() {
                explorer.save()?;
                explorer.say(&report::progress(explorer));
            }
        }
    }
    Ok(())
}
