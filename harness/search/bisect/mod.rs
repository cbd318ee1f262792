//! Finds the build at which a failure begins or ends, and whose change that was.

mod belief;
mod history;
mod inputs;
mod journal;
mod program;
mod report;
mod request;
mod strategy;
#[cfg(test)]
mod tests;
mod trials;

pub use history::{Span, Vary};
pub use report::Report;
pub use request::Request;
pub use strategy::Strategy;

use crate::search::repeat::unless_cut_short;
use crate::trial::Settings;
use crate::trial::evidence::offsets_diff;
use history::{Build, History};
use journal::Journal;
use latchrig_base::error::{Context, Error, Result};
use latchrig_base::files::write_atomically;
use latchrig_base::text::count;
use latchrig_base::values::Format;
use latchrig_inspect::os::interrupt;
use report::{Conclusion, ReportedBoundary, Row};
use strategy::{Boundary, Side};
use trials::BuildTrials;

/// Ctrl-C is no error once trials have begun: what is known by then is the result.
pub fn run(request: &Request) -> Result<Report> {
    let history = request.span.history(&request.scenario, request.supplier)?;
    let scenario = program::on_chosen_interpreter(&request.scenario, &history, request.span.python.is_some())?;
    let Settings { timeout, attaches, chaos, .. } = request.settings;
    let options = format!("{:?}", (request.matching, timeout, attaches, chaos));
    let mut journal = Journal::open(request.out, &scenario, &history, &options)?;
    journal.drop_if_stale(|_| true).inspect(|note| (request.note)(note));
    let builds = &history.builds;
    let resumed = journal.launches();
    let first = &builds[0].name;
    let last = &builds[builds.len() - 1].name;
    (request.note)(&format!("{} from {first} to {last}", count(builds.len() as u64, "build")));
    if resumed > 0 {
        (request.note)(&format!("resuming after {}", count(resumed, "launch")));
    }
    let mut trials = BuildTrials::new(request, scenario, &history, journal);
    let is_settled = unless_cut_short(search(request, builds, &mut trials))?.unwrap_or(false);
    let mut boundaries = Vec::new();
    for boundary in request.strategy.boundaries(&trials.counts()) {
        let mut finding = ReportedBoundary::new(boundary, builds, &trials);
        if is_settled {
            unless_cut_short(explain(request, &history, boundary, &mut trials, &mut finding))?;
        }
        boundaries.push(finding);
    }
    let rows: Vec<_> = builds.iter().map(|build| Row::new(build, &trials)).collect();
    let report = Report {
        version: Format,
        scenario: request.scenario.name.to_string(),
        subject: history.subject.label.clone(),
        vary: history.vary,
        scan: request.strategy.scan,
        verdict: Conclusion::of(is_settled, request.strategy.scan, &boundaries, &rows),
        boundaries,
        builds: rows,
        launches: trials.journal.launches(),
        resumed,
        seed: request.settings.seed,
        interrupted: interrupt::requested(),
        folder: trials.journal.folder.clone(),
    };
    write_atomically(&report.folder.join("bisect.json"), &serde_json::to_vec_pretty(&report).doing("write JSON")?)?;
    if is_settled && !report.interrupted {
        trials.journal.close()?;
    }
    Ok(report)
}

/// Whether it came to an end within its launches.
fn search(request: &Request, builds: &[Build], trials: &mut BuildTrials) -> Result<bool> {
    while let Some(index) = request.strategy.next(&trials.counts()) {
        if trials.runner.launches() >= request.launches {
            return Ok(false);
        }
        if let Err(lack) = trials.try_once(&builds[index])?
            && (index == 0 || index + 1 == builds.len())
        {
            let message = format!("the end {} cannot be tried: {lack}", builds[index].name);
            return Err(Error { message, ..lack });
        }
    }
    Ok(true)
}

/// Says which side decides at a boundary, and how the two targets differ.
fn explain(
    request: &Request,
    history: &History,
    boundary: Boundary,
    trials: &mut BuildTrials,
    finding: &mut ReportedBoundary,
) -> Result<()> {
    let (builds, (failing, passing)) = (&history.builds, boundary.sides());
    finding.decided_by = match history.vary {
        Vary::Python => Some(Side::Target),
        Vary::Subject => Some(Side::Subject),
        Vary::Package => Some(Side::Package),
        Vary::Both => {
            let seen = trials.record(&builds[failing]).failed;
            let to_clear = request.strategy.passes_to_clear(seen, 1.0 - request.strategy.confidence);
            let mut cross = |subject: usize, target: usize| -> Result<Option<bool>> {
                let name = format!("subject {} on target {}", builds[subject].name, builds[target].name);
                let pair = Build { name, subject: builds[subject].subject.clone(), ..builds[target].clone() };
                let is_open = |record: journal::Record| record.failed.count == 0 && record.failed.of < to_clear;
                while is_open(trials.record(&pair)) && trials.try_once(&pair)?.is_ok() {}
                let record = trials.record(&pair);
                finding.crossings.push(Row::new(&pair, trials));
                Ok(record.stepped_over.is_none().then_some(record.failed.count > 0))
            };
            let follows_subject = cross(failing, passing)?;
            let follows_target = cross(passing, failing)?;
            follows_subject.zip(follows_target).map(|(subject, target)| Side::deciding(subject, target))
        }
    };
    if matches!(history.vary, Vary::Python | Vary::Both) {
        let views = trials.view(&builds[boundary.before])?.zip(trials.view(&builds[boundary.after])?);
        finding.offsets_diff = views.map(|(before, after)| offsets_diff(&before, &after));
    }
    Ok(())
}
