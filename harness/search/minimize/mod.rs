//! Reduces a bundle's failure to its cause, holding its signature fixed.

mod candidate;
mod chaos;
mod data;
mod exceptions;
mod imports;
mod order;
mod passes;
mod probes;
mod report;
mod search;
mod source;
mod statements;
mod store;
mod suite;
mod test_runner;
#[cfg(test)]
mod tests;
mod trials;

pub use report::{Ending, Report};
// `explore` reduces the failures that it finds with the same search.
pub(super) use search::{Care, Oracle, Search, prune};
pub(super) use {candidate::Candidate, source::Statement, test_runner::Collected, trials::OUT_OF_TIME};

use crate::bundle::Bundle;
use crate::error::{Cause, Context, Error, NOT_INSTALLED, Result};
use crate::files::write_atomically;
use crate::interpreter::{Spec, Supplier};
use crate::os::Confinement;
use crate::redaction::Secrets;
use crate::scratch::Scratch;
use crate::search::question::Answer;
use crate::stats::Rate;
use crate::text::{count, shell_line};
use crate::trial::Case;
use crate::values::{Format, Period};
use report::{Descent, Measured};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use store::Store;
use trials::{CandidateTrials, Mode};

const NOT_REPRODUCED: &str = "not-reproduced";
const FAILS_DIFFERENTLY: &str = "fails-differently";
const NEEDS_NETWORK: &str = "needs-network";
const ALLOW_NETWORK: &str =
    "point it at one that nothing depends on, and add `--allow-network`: it will get requests with parts missing";
/// A failure that shows in this many launches in a row is taken to be steady.
const STEADY: u64 = 10;
/// A flaky one is measured until it has shown this often, in at least this many launches.
const FLAKY: Rate = Rate { count: 8, of: 40 };
/// The launches in which the original must show, unless `replay` would give it more.
const PATIENCE: u64 = 100;
/// An original that fails in other ways alone is given up after this many launches, or after this long.
const OTHER_FAILURES: (u64, Duration) = (30, Duration::from_secs(3));
/// The share of the budget that each of the two measurements may use.
const MEASURING: f64 = 0.15;

pub struct Request<'a> {
    pub bundle: &'a Path,
    pub out: Option<&'a Path>,
    /// In place of the bundle's.
    pub python: Option<&'a Spec>,
    pub subject: Option<&'a str>,
    pub timeout: Option<Duration>,
    /// The command with its secrets, which the bundle has redacted.
    pub command: Option<&'a [String]>,
    pub budget: Duration,
    pub jobs: usize,
    /// Whether the user lets reduced programs reach servers outside their launch.
    pub allow_network: bool,
    /// Whether the user lets reduced programs run without confinement.
    pub unconfined: bool,
    pub supplier: &'a Supplier,
    pub note: &'a dyn Fn(&str),
}

impl Request<'_> {
    /// Whether its launches reach no server but their own.
    fn is_offline(&self) -> bool {
        !self.allow_network && !self.unconfined
    }
}

/// Neither Ctrl-C nor the end of the budget is an error once the failure has shown: the best so far is the result.
pub fn run(request: &Request) -> Result<Report> {
    let mut bundle = Bundle::open(request.bundle)?;
    bundle.scenario.description = format!("Minimized from {}.", bundle.scenario.name);
    if request.unconfined {
        (request.note)(
            "warning: reduced programs run unconfined, and can reach any of your files, servers and processes",
        );
    } else {
        let help = "`--unconfined` goes on all the same: use it only where nothing can be harmed, as in a container without a network";
        Confinement::check_available().map_err(|error| error.help(help.to_owned()))?;
    }
    bundle.scenario.confined = !request.unconfined;
    bundle.scenario.allow_network = request.allow_network;
    bundle.index.timeout = request.timeout.map(Period).or(bundle.index.timeout);
    if let (Some(words), Some(command)) = (request.command, bundle.scenario.command_mut()) {
        command.words = words.to_vec();
    }
    let case = bundle.unstaged_case(request.python, request.subject, request.supplier)?;
    let original =
        Candidate { scenario: (*case.scenario).clone(), project: bundle.project.clone(), chaos: bundle.index.chaos };
    if !original.is_reducible() {
        let message = "there is nothing to reduce: the bundle has no steps, no Python code and no files";
        let help = "to reduce files of a command, catch it again in their folder, or name them with `--include`";
        let help = original.scenario.is_command().then(|| help.to_owned());
        return Err(Error { kind: "nothing-to-reduce", ..Error::unable(message) }.help(help));
    }

    let scratch = Scratch::new()?;
    let copy = scratch.subfolder()?;
    let case = Case { scenario: Arc::new(trials::stage(&original, request, copy.path())?), ..case };
    let lacks = bundle.differences(&case)?.lacks;
    let plan = case.prepare(request.supplier)?.map_err(|lack| match lack.kind {
        NOT_INSTALLED if lack.help.is_some() => lack.help("add `--install`".to_owned()),
        _ => lack,
    })?;
    let store = Store::create(&bundle.folder, request.out)?;
    let summary = store.folder.join("minimize.json");
    let trials = CandidateTrials::new(request, &bundle, &original, plan, store, &scratch);
    let report = reduce(request, &bundle, &original, trials).map_err(|error| match error.kind {
        NOT_REPRODUCED | FAILS_DIFFERENTLY if !lacks.is_empty() => error.help(format!("it lacks {}", lacks.join("; "))),
        NOT_REPRODUCED | FAILS_DIFFERENTLY if request.is_offline() => {
            let other = error.help.clone().unwrap_or_default();
            error.help(format!("if the program needs a server outside its launch, {ALLOW_NETWORK}. Otherwise, {other}"))
        }
        _ => error,
    })?;
    write_atomically(&summary, &serde_json::to_vec_pretty(&report).doing("write JSON")?)?;
    Ok(report)
}

fn reduce(request: &Request, bundle: &Bundle, original: &Candidate, mut trials: CandidateTrials) -> Result<Report> {
    let (start, allowance) = (Instant::now(), request.budget.mul_f64(MEASURING));
    trials.runner.say(&format!("measuring {}", bundle.index.failure.signature));
    let (before, rate, holds_seed) = measure_original(bundle, original, allowance, &mut trials)?;
    trials.keep(
        original,
        rate,
        &format!("the original fails in {} of {}", before.count, count(before.of, "launch")),
    )?;
    trials.runner.say(&format!("the best so far is kept in {}", trials.store.bundle().display()));

    trials.begin(Mode::Searching { holds_seed }, start + request.budget - allowance);
    let (mut search, mut order) = (Search::new(&mut trials, original.clone(), rate), Vec::new());
    let mut ending = ending_of(search.reduce().and_then(|()| search.find_orders(&mut order)))?;
    let tests = if ending == Ending::Interrupted { Vec::new() } else { search.tests()? };
    let Search { best, descents, .. } = search;

    trials.begin(Mode::Measuring, Instant::now() + allowance);
    let mut after = Rate::default();
    let is_enough = |rate: Rate| is_steady(rate) || rate.of >= before.of.max(FLAKY.of);
    if ending_of(measure(&mut trials, &best, &mut after, is_enough))? == Ending::Interrupted {
        ending = Ending::Interrupted;
    }
    // The search took no native stacks, and a measurement does.
    if after.count > 0 && !holds_seed && ending != Ending::Interrupted {
        trials.keep(&best, after, &format!("the result fails in {} of {}", after.count, count(after.of, "launch")))?;
    }
    Ok(Report {
        version: Format,
        script: trials.store.script(&best),
        bundle: trials.store.bundle(),
        signature: bundle.index.failure.signature.clone(),
        ending,
        reduced: best != *original,
        command: Secrets::of(best.scenario.command_words()).hide_in_command(best.scenario.command_words()),
        tests,
        before: Measured { size: original.size(), failed: before },
        after: Measured { size: best.size(), failed: after },
        steps: best.scenario.steps().iter().map(ToString::to_string).collect(),
        needs: needs(&best),
        chaos: best.chaos,
        imports: descents.into_iter().map(|(module, replaced_by)| Descent { module, replaced_by }).collect(),
        order,
        held_seed: holds_seed.then_some(bundle.index.seed),
        others: trials.store.others.clone(),
        untried: trials.lacks.into_iter().collect(),
        launches: trials.runner.launches(),
        seconds: start.elapsed().as_secs_f64(),
        allow_network: request.allow_network,
        code: best.script(),
    })
}

/// Its rate with new seeds, its rate as the search will launch it, and whether that is with the bundle's seed.
fn measure_original(
    bundle: &Bundle,
    original: &Candidate,
    allowance: Duration,
    trials: &mut CandidateTrials,
) -> Result<(Rate, Rate, bool)> {
    let (start, most) = (Instant::now(), bundle.index.patience(&bundle.scenario).max(PATIENCE));
    let (mut fresh, mut seeded) = (Rate::default(), Rate::default());
    let is_late = |rate: Rate| rate.count > 0 && start.elapsed() > allowance;
    let mut measure_both = || {
        measure(trials, original, &mut fresh, |rate| rate.count < rate.of || is_steady(rate) || is_late(rate))?;
        check_fails_alike(bundle, original, &mut fresh, trials)?;
        if fresh.count < fresh.of {
            // The seed sets the order of hashing, which is a common cause of flakiness, and one that can be held still.
            trials.mode = Mode::Seeded;
            measure(trials, original, &mut seeded, |rate| rate.count < rate.of || is_steady(rate) || is_late(rate))?;
            trials.mode = Mode::Measuring;
            let is_known = |rate: Rate| rate.of >= FLAKY.of && (rate.count >= FLAKY.count || is_steady(seeded));
            measure(trials, original, &mut fresh, |rate| is_known(rate) || rate.of >= most || is_late(rate))?;
        }
        Ok(())
    };
    let ending = ending_of(measure_both());
    if let Some(refusal) = trials.refused_connection.filter(|_| fresh.count + seeded.count == 0) {
        let message = format!("the program needs a server outside its launch: confined, it got `{refusal}`");
        return Err(Error { kind: NEEDS_NETWORK, ..Error::unable(message) }.help(ALLOW_NETWORK.to_owned()));
    }
    let ending = ending?;
    // A failure that shows nearly always would pass for one that depends on the seed.
    let holds_seed = is_steady(seeded) && fresh.interval().1 < 0.6;
    match ending {
        _ if holds_seed => Ok((fresh, seeded, true)),
        _ if fresh.count > 0 => Ok((fresh, fresh, false)),
        Ending::Interrupted => Err(Error::interrupted()),
        _ => {
            let help = if ending == Ending::OutOfTime {
                "raise `--budget`"
            } else {
                "`latchrig replay` shows what it does now"
            };
            let message = format!("the failure did not come back in {}", count(trials.runner.launches(), "launch"));
            Err(Error { kind: NOT_REPRODUCED, ..Error::unable(message) }.help(help.to_owned()))
        }
    }
}

/// Refuses an original that fails in every launch, and never with the bundle's signature.
fn check_fails_alike(
    bundle: &Bundle,
    original: &Candidate,
    rate: &mut Rate,
    trials: &mut CandidateTrials,
) -> Result<()> {
    let (start, least) = (Instant::now(), bundle.index.launches.saturating_mul(5));
    let mut seeded = Rate::default();
    while trials.failed_otherwise == trials.runner.launches() {
        let is_enough = rate.of >= least && (rate.of >= OTHER_FAILURES.0 || start.elapsed() > OTHER_FAILURES.1);
        if !is_enough {
            trials.launch(original, least)?.iter().for_each(|&answer| rate.record(answer == Answer::Yes));
        } else if seeded.of == 0 {
            trials.mode = Mode::Seeded;
            measure(trials, original, &mut seeded, |rate| rate.of > 0)?;
            trials.mode = Mode::Measuring;
        } else {
            let now = trials.background.iter().min().map(ToString::to_string).unwrap_or_default();
            let was = &bundle.index.failure.signature;
            let message = format!("the untouched program fails differently: it was `{was}`, and is now `{now}`");
            let replay = format!("latchrig replay {}", shell_line([&bundle.folder]));
            let help = format!("if `{replay}` brings the failure back, confinement is the cause: see `--unconfined`");
            return Err(Error { kind: FAILS_DIFFERENTLY, ..Error::unable(message) }.help(help));
        }
    }
    Ok(())
}

fn is_steady(rate: Rate) -> bool {
    rate.count == rate.of && rate.of >= STEADY
}

fn measure(
    trials: &mut CandidateTrials,
    candidate: &Candidate,
    rate: &mut Rate,
    is_enough: impl Fn(Rate) -> bool,
) -> Result<()> {
    while !is_enough(*rate) {
        let most = STEADY - rate.of % STEADY;
        trials.launch(candidate, most)?.iter().for_each(|&answer| rate.record(answer == Answer::Yes));
    }
    Ok(())
}

fn ending_of(result: Result<()>) -> Result<Ending> {
    match result {
        Ok(()) => Ok(Ending::Minimal),
        Err(error) if error.cause == Cause::Interrupted => Ok(Ending::Interrupted),
        Err(error) if error.kind == OUT_OF_TIME => Ok(Ending::OutOfTime),
        Err(error) => Err(error),
    }
}

fn needs(best: &Candidate) -> Vec<String> {
    let scenario = &best.scenario;
    let files = best.project.files.keys().filter(|&path| Some(&**path) != best.script_name());
    let kind = |path| if best.is_source(path) { "module" } else { "file" };
    let mut needs: Vec<_> = files.map(|path| format!("the {} {}", kind(path), path.display())).collect();
    needs.extend(scenario.env.iter().map(|(name, value)| format!("the variable {name}={value}")));
    needs.extend(scenario.requires.packages.iter().map(|package| format!("the package {package}")));
    needs.extend(scenario.python_args.iter().chain(scenario.script_args()).map(|word| format!("the argument {word}")));
    needs
}
