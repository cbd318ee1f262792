//! What `run` and `stress` share: their options, and the way from those to results.

use super::report::Files;
use super::selection::{Selection, supplier};
use super::{Exit, Output};
use crate::campaign::Campaign;
use crate::error::{Context, Error, Result};
use crate::expectations::Expectations;
use crate::files::PendingFile;
use crate::interpreter::Supplier;
use crate::os::interrupt;
use crate::outcome::{Outcome, Phase};
use crate::report::Progress;
use crate::results::{CaseResult, Results};
use crate::trial::{Case, Settings};
use crate::values;
use clap::value_parser;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(clap::Args)]
pub struct Common {
    #[command(flatten)]
    pub selection: Selection,
    /// Where bundles go
    #[arg(long, value_name = "DIR", default_value = "latchrig-out")]
    pub out: PathBuf,
    /// Launches of each case [default: 1 for `run`; for `stress` 100, or no limit with --until-fail or --duration]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub launches: Option<u64>,
    /// Attaches at the last checkpoint of each launch [default: the scenario's, or 3]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub attaches: Option<u32>,
    /// How long the target may stay silent, and a subject whose manifest sets no timeout may take
    #[arg(long, value_name = "T", value_parser = values::duration)]
    pub timeout: Option<Duration>,
    /// Seeds the first launch; each later one takes the next number [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Launches at a time [default: the number of processors]
    #[arg(long, short, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    pub jobs: Option<u16>,
    /// A file of known failures; any departure from it fails the run
    #[arg(long, value_name = "FILE")]
    expectations: Option<PathBuf>,
    /// Make that file agree with this run
    #[arg(long, requires = "expectations")]
    update_expectations: bool,
    /// Exit as `git bisect run` expects: 0 good, 1 bad, 125 this build cannot be tested, 128 or more to abort
    #[arg(long)]
    git_bisect: bool,
    #[command(flatten)]
    pub files: Files,
}

/// What is one command's own.
#[derive(Default)]
pub struct Request {
    pub launches: Option<u64>,
    pub duration: Option<Duration>,
    pub until_fail: bool,
    /// Unless `--jobs` is given. `None` is the number of processors.
    pub jobs: Option<usize>,
    /// The common options fill in the rest.
    pub settings: Settings,
}

pub fn default_jobs() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

pub fn exit(results: &Results, output: Output) -> Exit {
    if !results.is_as_expected() {
        Exit::Unexpected
    } else if results.interrupted {
        Exit::Interrupted
    } else if results.tried().next().is_none() {
        output.note("error: every case was skipped, so nothing was tested");
        Exit::CouldNotRun
    } else {
        Exit::AsExpected
    }
}

impl Common {
    pub fn campaign(
        &self,
        request: Request,
        cases: impl FnOnce(&Supplier) -> Result<Vec<Case>>,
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
        self.files.check()?;
        let supplier = supplier(self.selection.install, output);
        if self.git_bisect {
            // A commit that builds no working interpreter is one to skip, and no mistake of the user's.
            self.selection.pythons(&supplier).map_err(Error::into_unable)?;
        }
        let (cases, progress) = (cases(&supplier)?, Progress::new(request.launches));
        let mut settings = request.settings;
        settings.seed = self.seed.unwrap_or_else(|| fastrand::u32(..).into());
        (settings.timeout, settings.attaches) = (self.timeout, self.attaches);
        let campaign = Campaign {
            cases: &cases,
            supplier: &supplier,
            expectations: &expectations,
            out: Some(&self.out),
            launches: request.launches,
            duration: request.duration,
            until_fail: request.until_fail,
            jobs: self.jobs.map(usize::from).or(request.jobs).unwrap_or_else(default_jobs),
            settings,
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

    pub fn exit(&self, results: &Results, output: Output) -> Exit {
        let never_got_going = |case: &CaseResult| {
            let mut signatures = case.failures.iter().map(|finding| &finding.failure.signature);
            !case.failures.is_empty()
                && signatures.all(|one| one.outcome == Outcome::Unmet || one.phase == Phase::Start)
        };
        match exit(results, output) {
            Exit::Unexpected
                if self.git_bisect && results.cases.iter().filter(|case| !case.expected).all(never_got_going) =>
            {
                Exit::CouldNotRun
            }
            exit => exit,
        }
    }
}

/// For after the answer has been given: a file that cannot be written does not cost the results.
pub fn unless_unwritten(written: Result<()>, exit: impl FnOnce() -> Exit, output: Output) -> Exit {
    written.inspect_err(|error| output.note(&format!("error: {error}"))).map_or(Exit::CouldNotRun, |()| exit())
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
