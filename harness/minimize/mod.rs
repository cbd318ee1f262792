//! Reduces a bundle's failure to its cause, holding its signature fixed.

mod candidate;
mod imports;
mod lab;
mod order;
mod passes;
mod report;
mod search;
mod source;
mod statements;
mod store;
#[cfg(test)]
mod tests;

pub use report::{Ending, Report};

use crate::bundle::Bundle;
use crate::error::{Cause, Context, Error, NOT_INSTALLED, Result};
use crate::files::write_atomically;
use crate::interpreter::{Spec, Supplier};
use crate::os::Confinement;
use crate::stats::Rate;
use crate::text::count;
use crate::values::{Format, Period};
use candidate::Candidate;
use lab::{Lab, Mode, OUT_OF_TIME};
use report::{Descent, Measured};
use search::{Oracle, Search, Seen};
use std::path::Path;
use std::time::{Duration, Instant};
use store::Store;

/// A failure that shows in this many launches in a row is taken to be steady.
const STEADY: u64 = 10;
/// A flaky one is measured until it has shown this often, in at least this many launches.
const FLAKY: Rate = Rate { count: 8, of: 40 };
/// The launches in which the original must show, unless `replay` would give it more.
const PATIENCE: u64 = 100;
/// The share of the budget that each of the two measurements may use.
const MEASURING: f64 = 0.15;

pub struct Request<'a> {
    pub bundle: &'a Path,
    pub out: Option<&'a Path>,
    /// In place of the bundle's.
    pub python: Option<&'a Spec>,
    pub subject: Option<&'a str>,
    pub timeout: Option<Duration>,
    pub budget: Duration,
    pub jobs: usize,
    /// Whether the user lets reduced programs run without confinement.
    pub unconfined: bool,
    pub supplier: &'a Supplier,
    pub note: &'a dyn Fn(&str),
}

/// Neither Ctrl-C nor the end of the budget is an error once the failure has shown: the best so far is the result.
pub fn run(request: &Request) -> Result<Report> {
    let mut bundle = Bundle::open(request.bundle)?;
    bundle.scenario.description = format!("Minimized from {}.", bundle.scenario.name);
    if request.unconfined {
        (request.note)("warning: reduced programs run unconfined, and can change or delete any of your files");
    } else {
        let help = "`--unconfined` goes on all the same: use it only where no file matters, as in a container";
        Confinement::check_available().map_err(|error| error.help(help.to_owned()))?;
    }
    bundle.scenario.confined = !request.unconfined;
    bundle.index.timeout = request.timeout.map(Period).or(bundle.index.timeout);
    let plan = bundle.case(request.python, request.subject, request.supplier)?.prepare(request.supplier)?;
    let plan = plan.map_err(|lack| match lack.kind {
        NOT_INSTALLED if lack.help.is_some() => lack.help("add `--install`".to_owned()),
        _ => lack,
    })?;
    let (original, store) = (Candidate::read(&plan.case.scenario)?, Store::create(&bundle.folder, request.out)?);
    let folder = store.folder.clone();
    let report = reduce(request, &bundle, &original, Lab::new(request, &bundle, &original, plan, store));
    // Only if it is empty.
    let report = report.inspect_err(|_| _ = std::fs::remove_dir(&folder))?;
    write_atomically(&folder.join("minimize.json"), &serde_json::to_vec_pretty(&report).doing("write JSON")?)?;
    Ok(report)
}

fn reduce(request: &Request, bundle: &Bundle, original: &Candidate, mut lab: Lab) -> Result<Report> {
    let (start, allowance) = (Instant::now(), request.budget.mul_f64(MEASURING));
    lab.say(&format!("measuring {}", bundle.index.failure.signature));
    let (before, rate, holds_seed) = measure_original(bundle, original, allowance, &mut lab)?;
    lab.keep(original, rate, &format!("the original fails in {} of {}", before.count, count(before.of, "launch")))?;
    lab.say(&format!("the best so far is kept in {}", lab.store.bundle().display()));

    lab.begin(Mode::Searching { holds_seed }, start + request.budget - allowance);
    let (mut search, mut order) = (Search::new(&mut lab, original.clone(), rate), Vec::new());
    let mut ending = ending_of(search.reduce().and_then(|()| search.find_orders(&mut order)))?;
    let Search { best, descents, .. } = search;

    lab.begin(Mode::Measuring, Instant::now() + allowance);
    let mut after = Rate::default();
    let is_enough = |rate: Rate| is_steady(rate) || rate.of >= before.of.max(FLAKY.of);
    if ending_of(measure(&mut lab, &best, &mut after, is_enough))? == Ending::Interrupted {
        ending = Ending::Interrupted;
    }
    // The search took no native stacks, and a measurement does.
    if after.count > 0 && !holds_seed && ending != Ending::Interrupted {
        lab.keep(&best, after, &format!("the result fails in {} of {}", after.count, count(after.of, "launch")))?;
    }
    Ok(Report {
        version: Format,
        script: lab.store.script(&best),
        bundle: lab.store.bundle(),
        signature: bundle.index.failure.signature.clone(),
        ending,
        before: Measured { size: original.size(), failed: before },
        after: Measured { size: best.size(), failed: after },
        steps: best.scenario.steps().iter().map(ToString::to_string).collect(),
        needs: needs(&best),
        imports: descents.into_iter().map(|(module, replaced_by)| Descent { module, replaced_by }).collect(),
        order,
        held_seed: holds_seed.then_some(bundle.index.seed),
        others: lab.store.others,
        untried: lab.lacks.into_iter().collect(),
        launches: lab.launches,
        seconds: start.elapsed().as_secs_f64(),
        code: best.script(),
    })
}

/// Its rate with new seeds, its rate as the search will launch it, and whether that is with the bundle's seed.
fn measure_original(
    bundle: &Bundle,
    original: &Candidate,
    allowance: Duration,
    lab: &mut Lab,
) -> Result<(Rate, Rate, bool)> {
    let (start, most) = (Instant::now(), bundle.index.patience(&bundle.scenario).max(PATIENCE));
    let (mut fresh, mut seeded) = (Rate::default(), Rate::default());
    let is_late = |rate: Rate| rate.count > 0 && start.elapsed() > allowance;
    let mut measure_both = || {
        measure(lab, original, &mut fresh, |rate| rate.count < rate.of || is_steady(rate) || is_late(rate))?;
        if fresh.count < fresh.of {
            // The seed sets the order of hashing, which is a common cause of flakiness, and one that can be held still.
            lab.mode = Mode::Seeded;
            measure(lab, original, &mut seeded, |rate| rate.count < rate.of || is_steady(rate) || is_late(rate))?;
            lab.mode = Mode::Measuring;
            let is_known = |rate: Rate| rate.of >= FLAKY.of && (rate.count >= FLAKY.count || is_steady(seeded));
            measure(lab, original, &mut fresh, |rate| is_known(rate) || rate.of >= most || is_late(rate))?;
        }
        Ok(())
    };
    let ending = ending_of(measure_both())?;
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
            let message = format!("the failure did not come back in {}", count(lab.launches, "launch"));
            Err(Error { kind: "not-reproduced", ..Error::unable(message) }.help(help.to_owned()))
        }
    }
}

fn is_steady(rate: Rate) -> bool {
    rate.count == rate.of && rate.of >= STEADY
}

fn measure(lab: &mut Lab, candidate: &Candidate, rate: &mut Rate, is_enough: impl Fn(Rate) -> bool) -> Result<()> {
    while !is_enough(*rate) {
        let most = STEADY - rate.of % STEADY;
        lab.launch(candidate, most)?.iter().for_each(|&seen| rate.record(seen == Seen::Same));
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
    let modules = best.files.keys().filter(|&path| Some(&**path) != best.script_name());
    let mut needs: Vec<_> = modules.map(|path| format!("the module {}", path.display())).collect();
    needs.extend(scenario.env.iter().map(|(name, value)| format!("the variable {name}={value}")));
    needs.extend(scenario.requires.packages.iter().map(|package| format!("the package {package}")));
    needs.extend(scenario.python_args.iter().chain(scenario.script_args()).map(|word| format!("the argument {word}")));
    needs
}
