//! `latchrig report`, and the options for report files that `run` and `stress` share with it.

use super::{Exit, Output, campaign};
use crate::error::{Context, Error, Result};
use crate::files::{PendingFile, write_atomically};
use crate::report::comparison::Comparison;
use crate::report::shards::{self, Shard, Stored};
use crate::report::{github, html, junit, markdown, terminal};
use crate::results::Results;
use serde::Serialize;
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(next_help_heading = "Reports")]
pub struct Files {
    /// Write the results as JSON, for `latchrig report`
    #[arg(long, value_name = "FILE")]
    results: Option<PathBuf>,
    /// Write JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write a summary in Markdown, with the scoreboard
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Write one page of HTML that needs no network
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Files {
    /// Finds a bad path before the work, not after it.
    pub fn check(&self) -> Result<()> {
        for path in [&self.results, &self.junit, &self.markdown, &self.html].into_iter().flatten() {
            let _ = path.parent().map(std::fs::create_dir_all);
            // To open a pipe and close it would tell its reader that we are done.
            if path.is_dir() || path.is_file() || !path.exists() {
                PendingFile::create(path).map_err(|error| Error::input(error.message))?;
            }
        }
        Ok(())
    }

    /// Each file is tried, so that one full disk does not cost the others.
    pub fn write(
        &self,
        results: &Results,
        shard: Option<&Shard>,
        comparison: Option<&Comparison>,
        output: Output,
    ) -> Result<()> {
        if github::is_running_there() {
            github::annotations(results).iter().for_each(|line| output.instruct_runner(line));
        }
        let stored =
            || serde_json::to_string(&Stored { results: results.clone(), shard: shard.cloned() }).doing("write JSON");
        let summary = || markdown::render(results) + &comparison.map(Comparison::markdown).unwrap_or_default();
        let forms: [(_, &dyn Fn() -> Result<String>); 4] = [
            (&self.results, &stored),
            (&self.junit, &|| Ok(junit::render(results))),
            (&self.markdown, &|| Ok(summary())),
            (&self.html, &|| Ok(html::render(results))),
        ];
        let written = forms
            .map(|(path, render)| path.as_ref().map_or(Ok(()), |path| write_atomically(path, render()?.as_bytes())));
        written.into_iter().collect()
    }
}

#[derive(clap::Args)]
#[command(after_help = "Example: latchrig report shard-*.json --baseline main.json --html report.html")]
pub struct Args {
    /// What `run --results` or `run --json` wrote
    #[arg(value_name = "RESULTS", required = true)]
    parts: Vec<PathBuf>,
    /// The results of an earlier run; then only a regression since that run exits 1. Repeat it for shards
    #[arg(long, value_name = "FILE")]
    baseline: Vec<PathBuf>,
    #[command(flatten)]
    files: Files,
}

#[derive(Serialize)]
struct Answer<'a> {
    #[serde(flatten)]
    results: &'a Results,
    #[serde(skip_serializing_if = "Option::is_none")]
    comparison: Option<&'a Comparison>,
}

pub fn execute(args: &Args, output: Output) -> Result<Exit> {
    let results = shards::merge(&args.parts)?;
    let baseline = (!args.baseline.is_empty()).then(|| shards::merge(&args.baseline)).transpose()?;
    let comparison = baseline.map(|baseline| Comparison::of(&baseline, &results));
    let comparison = comparison.as_ref();
    args.files.check()?;
    args.files.write(&results, None, comparison, output)?;
    output.answer(&Answer { results: &results, comparison }, || {
        comparison.map_or_else(|| terminal::render(&results), Comparison::text)
    })?;
    Ok(match comparison.map(Comparison::has_regression) {
        Some(true) => Exit::Unexpected,
        _ if results.interrupted => {
            output.note("error: the run was interrupted, so its results are not whole");
            Exit::CouldNotRun
        }
        Some(false) if results.tried().next().is_some() => Exit::AsExpected,
        _ => campaign::exit(&results, output),
    })
}
