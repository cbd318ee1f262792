//! `latchrig run` and `latchrig stress`

use super::selection::{Selection, supplier};
use super::{Exit, Output};
use crate::campaign::Campaign;
use crate::error::{Context, Error, Result};
use crate::expectations::Expectations;
use crate::files::PendingFile;
use crate::outcome::Outcome;
use crate::process::interrupt;
use crate::report::{Progress, terminal};
use crate::results::Results;
use crate::trial::{Case, Settings};
use crate::values;
use clap::value_parser;
use std::path::{Path, PathBuf};
use std::time::Duration;

const DEFAULT_STRESS_LAUNCHES: u64 = 100;

#[derive(clap::Args)]
pub struct Common {
    #[command(flatten)]
    selection: Selection,
    /// Where bundles go
    #[arg(long, value_name = "DIR", default_value = "latchrig-out")]
    out: PathBuf,
    /// Launches of each case [default: 1 for `run`; for `stress` 100, or no limit with --until-fail or --duration]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    launches: Option<u64>,
    /// Attaches at the last checkpoint of each launch [default: the scenario's, or 3]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    attaches: Option<u32>,
    /// How long the target may stay silent, and a subject whose manifest sets no timeout may take
    #[arg(long, value_name = "T", value_parser = values::duration)]
    timeout: Option<Duration>,
    /// Seeds the first launch; each later one takes the next number [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Launches at a time [default: the number of processors]
    #[arg(long, short, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,
    /// A file of known failures; any departure from it fails the run
    #[arg(long, value_name = "FILE")]
    expectations: Option<PathBuf>,
    /// Make that file agree with this run
    #[arg(long, requires = "expectations")]
    update_expectations: bool,
}

/// Try each scenario once, on each interpreter, with each subject
#[derive(clap::Args)]
#[command(after_help = "Example: latchrig run --tag duplicate --python conda:3.14.3 --subject cpython")]
pub struct Run {
    #[command(flatten)]
    common: Common,
}

/// Launch cases again and again, and report how often they fail
#[derive(clap::Args)]
#[command(
    after_help = "Example: latchrig stress stray-page-below --until-fail --subject cpython --python conda:3.14.3"
)]
pub struct Stress {
    #[command(flatten)]
    common: Common,
    /// Stop at the first unexpected outcome
    #[arg(long)]
    until_fail: bool,
    /// Start no launch after this long
    #[arg(long, value_name = "T", value_parser = values::duration)]
    duration: Option<Duration>,
}

pub fn run(args: &Run, output: Output) -> Result<Exit> {
    let results = args.common.campaign(Some(args.common.launches.unwrap_or(1)), None, false, output)?;
    output.answer(&results, || terminal::render(&results))?;
    Ok(if results.interrupted { Exit::Interrupted } else { exit(&results, output) })
}

pub fn stress(args: &Stress, output: Output) -> Result<Exit> {
    let is_bounded = args.until_fail || args.duration.is_some();
    let launches = args.common.launches.or((!is_bounded).then_some(DEFAULT_STRESS_LAUNCHES));
    let results = args.common.campaign(launches, args.duration, args.until_fail, output)?;
    let stopped_at_failure = args.until_fail && !results.is_as_expected();
    output.answer(&results, || terminal::render(&results) + &terminal::launch_summary(&results, stopped_at_failure))?;
    Ok(if results.interrupted && results.is_as_expected() { Exit::Interrupted } else { exit(&results, output) })
}

pub fn exit(results: &Results, output: Output) -> Exit {
    if !results.is_as_expected() {
        Exit::Unexpected
    } else if results.tried().next().is_none() {
        output.note("error: every case was skipped, so nothing was tested");
        Exit::CouldNotRun
    } else {
        Exit::AsExpected
    }
}

pub fn default_jobs() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

impl Common {
    fn campaign(
        &self,
        launches: Option<u64>,
        duration: Option<Duration>,
        until_fail: bool,
        output: Output,
    ) -> Result<Results> {
        interrupt::install();
        let expectations = match &self.expectations {
            Some(path) if path.exists() || !self.update_expectations => Expectations::read(path)?,
            _ => Expectations::default(),
        };
        let to_update = self.expectations.as_deref().filter(|_| self.update_expectations);
        to_update.map(PendingFile::create).transpose()?;
        check_writable(&self.out)?;
        let supplier = supplier(self.selection.install, output);
        let (cases, progress) = (self.selection.cases(&supplier)?, Progress::new(launches));
        let campaign = Campaign {
            cases: &cases,
            supplier: &supplier,
            expectations: &expectations,
            out: Some(&self.out),
            launches,
            duration,
            until_fail,
            jobs: self.jobs.map_or_else(default_jobs, usize::from),
            settings: Settings {
                seed: self.seed.unwrap_or_else(|| fastrand::u32(..).into()),
                timeout: self.timeout,
                attaches: self.attaches,
            },
            observer: &|event| progress.observe(event),
        };
        let mut results = campaign.run()?;
        drop(progress);
        if let Some(path) = to_update.filter(|_| !results.interrupted) {
            update(path, &expectations, &cases, &mut results)?;
            output.note(&format!("updated {}", path.display()));
        }
        Ok(results)
    }
}

/// A failure that took an hour to catch must not be lost to a mistyped `--out`. The folder is made only when needed.
fn check_writable(out: &Path) -> Result<()> {
    let existing = out.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("."));
    let probe = tempfile::tempfile_in(existing).map_err(|error| error.kind()).on("write bundles in", out);
    probe.map(drop).map_err(|error| Error::input(error.message).help("choose another folder with `--out`".to_owned()))
}

fn update(path: &Path, old: &Expectations, cases: &[Case], results: &mut Results) -> Result<()> {
    let own = || cases.iter().map(|case| case.scenario.expect.as_ref());
    let tried: Vec<_> = results.cases.iter().zip(own()).filter(|(result, _)| result.outcome != Outcome::Skip).collect();
    let (new, text) = old.updated(&tried)?;
    crate::files::write_atomically(path, text.as_bytes())?;
    results.cases.iter_mut().zip(own()).for_each(|(result, own)| new.judge(result, own));
    Ok(())
}
