//! `latchrig run`

use super::campaign::{Common, Request};
use super::{Exit, Output};
use crate::error::Result;
use crate::report::terminal;

/// Try each scenario once, on each interpreter, with each subject
#[derive(clap::Args)]
#[command(after_help = "Example: latchrig run --tag duplicate --python conda:3.14.3 --subject cpython")]
pub struct Args {
    #[command(flatten)]
    common: Common,
}

pub fn execute(Args { common }: &Args, output: Output) -> Result<Exit> {
    let request = Request { launches: Some(common.launches.unwrap_or(1)), ..Request::default() };
    let results = common.campaign(request, |supplier| common.selection.cases(supplier), output)?;
    output.answer(&results, || terminal::render(&results))?;
    Ok(common.exit(&results, output))
}
