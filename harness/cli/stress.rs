//! `latchrig stress`

use super::campaign::{Common, Request};
use super::{Exit, Output, minimize};
use crate::error::Result;
use crate::report::terminal;
use crate::results::Results;
use crate::values;
use serde::Serialize;
use std::time::Duration;

const DEFAULT_LAUNCHES: u64 = 100;

/// Launch cases again and again, and report how often they fail
#[derive(clap::Args)]
#[command(
    after_help = "Example: latchrig stress stray-page-below --until-fail --subject cpython --python conda:3.14.3"
)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    /// Stop at the first unexpected outcome
    #[arg(long)]
    until_fail: bool,
    /// Start no launch after this long
    #[arg(long, value_name = "T", value_parser = values::duration)]
    duration: Option<Duration>,
    /// Minimize the first unexpected failure
    #[arg(long)]
    minimize: bool,
}

#[derive(Serialize)]
struct Answer<'a> {
    #[serde(flatten)]
    results: &'a Results,
    #[serde(skip_serializing_if = "Option::is_none")]
    minimized: Option<serde_json::Value>,
}

pub fn execute(args: &Args, output: Output) -> Result<Exit> {
    let Args { common, until_fail, duration, .. } = args;
    let launches = common.launches.or((!until_fail && duration.is_none()).then_some(DEFAULT_LAUNCHES));
    let request = Request { launches, duration: *duration, until_fail: *until_fail, ..Request::default() };
    let results = common.campaign(request, |supplier| common.selection.cases(supplier), output)?;
    let mut text =
        terminal::render(&results) + &terminal::launch_summary(&results, *until_fail && !results.is_as_expected());
    let bundle = results.cases.iter().filter(|case| !case.expected).find_map(|case| case.bundle.as_deref());
    let mut minimized = None;
    // What was caught is reported even if minimizing it goes wrong.
    match bundle
        .filter(|_| args.minimize && !results.interrupted)
        .map(|bundle| minimize::after_stress(bundle, common, output))
    {
        Some(Ok((document, report))) => (minimized, text) = (Some(document), format!("{text}\n{report}")),
        Some(Err(error)) => output.note(&format!("warning: not minimized: {}", error.with_remedy())),
        None => {}
    }
    output.answer(&Answer { results: &results, minimized }, || text)?;
    Ok(common.exit(&results, output))
}
