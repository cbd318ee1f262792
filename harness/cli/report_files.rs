//! The options for report files, which `run`, `stress` and `report` share.

use super::Output;
use crate::error::{Context as _, Error, Result};
use crate::files::{PendingFile, write_atomically};
use crate::report::causes::Labels;
use crate::report::comparison::Comparison;
use crate::report::shards::{Shard, Stored};
use crate::report::{github, html, junit, markdown};
use crate::results::Results;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Files {
    /// Write the results as JSON, for `latchrig report`
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    results: Option<PathBuf>,
    /// Write JUnit XML
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    junit: Option<PathBuf>,
    /// Write a summary in Markdown, with the scoreboard
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    markdown: Option<PathBuf>,
    /// Write one page of HTML that needs no network
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    html: Option<PathBuf>,
}

/// What only `report` knows of a run, besides its results.
#[derive(Clone, Copy, Default)]
pub struct Context<'a> {
    pub comparison: Option<&'a Comparison>,
    pub labels: Option<&'a Labels>,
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

    /// Tries every file, so that one failure does not cost the others. Returns an error for each that is not written.
    pub fn write(&self, results: &Results, shard: Option<&Shard>, context: Context, output: Output) -> Vec<Error> {
        if github::is_running_there() {
            github::annotations(results).iter().for_each(|line| output.instruct_runner(line));
        }
        let stored =
            || serde_json::to_string(&Stored { results: results.clone(), shard: shard.cloned() }).doing("write JSON");
        let summary = || match context.labels {
            Some(labels) => markdown::render_causes(results, labels),
            None => markdown::render(results, context.comparison),
        };
        let forms: [(_, &dyn Fn() -> Result<String>); 4] = [
            (&self.results, &stored),
            (&self.junit, &|| junit::render(results)),
            (&self.markdown, &summary),
            (&self.html, &|| html::render(results, context.labels.unwrap_or(&Labels::default()))),
        ];
        let mut unwritten = Vec::new();
        for (path, render) in forms {
            let Some(path) = path else { continue };
            let written = render().and_then(|text| write_atomically(path, text.as_bytes()));
            unwritten.extend(written.err());
        }
        unwritten
    }
}
