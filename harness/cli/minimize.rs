//! `latchrig minimize`

use super::campaign::{Common, default_jobs};
use super::crash_watch::CrashWatch;
use super::selection::supplier;
use super::{Exit, Output};
use crate::search::minimize::{self, Ending, Report, Request};
use crate::trial::interpreter::Spec;
use latchrig_base::error::{Context, Result};
use latchrig_base::values;
use latchrig_inspect::os::interrupt;
use std::path::{Path, PathBuf};
use std::time::Duration;

const DEFAULT_BUDGET: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
#[command(after_help = "Example: latchrig minimize latchrig-out/polars-libffi_* --budget 3m")]
pub struct Args {
    /// The bundle's folder; it is never changed
    bundle: PathBuf,
    /// Stop after this long, with the best result so far [default: 10m]
    #[arg(long, value_name = "T", value_parser = values::duration)]
    budget: Option<Duration>,
    /// In place of the bundle's timeout; a hang costs this much each time that it shows
    #[arg(long, value_name = "T", value_parser = values::duration)]
    timeout: Option<Duration>,
    /// Where the result's folder goes [default: beside the bundle]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Use this interpreter, not the bundle's
    #[arg(long, value_name = "SPEC")]
    python: Option<Spec>,
    /// Use this subject, not the bundle's
    #[arg(long, value_name = "S")]
    subject: Option<String>,
    /// Launches at a time [default: the number of processors]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,
    /// Download the packages and tools that the case lacks, and smaller sets of its packages to try
    #[arg(long)]
    install: bool,
    /// Let reduced programs reach servers outside their launch, which then get requests with parts missing
    #[arg(long)]
    allow_network: bool,
    /// Run reduced programs in a copy of their folder; they can then reach any of your files, servers and processes
    #[arg(long)]
    unconfined: bool,
    #[command(flatten)]
    crash_watch: CrashWatch,
}

impl Args {
    fn run(&self, command: Option<&[String]>, output: Output) -> Result<Report> {
        interrupt::install();
        self.crash_watch.apply();
        minimize::run(&Request {
            bundle: &self.bundle,
            out: self.out.as_deref(),
            python: self.python.as_ref(),
            subject: self.subject.as_deref(),
            timeout: self.timeout,
            command,
            budget: self.budget.unwrap_or(DEFAULT_BUDGET),
            jobs: self.jobs.map_or_else(default_jobs, usize::from),
            allow_network: self.allow_network,
            unconfined: self.unconfined,
            supplier: &supplier(self.install, output),
            note: &|line| output.note(line),
        })
    }
}

pub fn execute(args: &Args, output: Output) -> Result<Exit> {
    let report = args.run(None, output)?;
    output.answer(&report, || report.render())?;
    Ok(if report.ending == Ending::Interrupted { Exit::Interrupted } else { Exit::AsExpected })
}

/// The JSON and the text of the result. `command` is the user's own, if they gave one.
pub fn after_stress(
    bundle: &Path,
    command: &[String],
    allow_network: bool,
    common: &Common,
    output: Output,
) -> Result<(serde_json::Value, String)> {
    let jobs = common.jobs;
    let install = common.selection.install;
    let args = Args {
        bundle: bundle.into(),
        budget: None,
        timeout: None,
        out: None,
        python: None,
        subject: None,
        jobs,
        install,
        allow_network,
        unconfined: false,
        crash_watch: CrashWatch::default(),
    };
    let report = args.run(Some(command).filter(|words| !words.is_empty()), output)?;
    Ok((serde_json::to_value(&report).doing("write JSON")?, report.render()))
}
