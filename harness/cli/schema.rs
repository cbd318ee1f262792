//! `latchrig schema`

use super::json_schema::Of;
use super::{Exit, Output};
use latchrig_base::error::Result;

#[derive(clap::Args)]
#[command(after_help = "Example: latchrig schema scenario > scenario.schema.json")]
pub struct Args {
    of: Of,
}

pub fn execute(args: &Args) -> Result<Exit> {
    // It is one JSON document as it is.
    Output { json: false }.answer(&(), || args.of.text()).map(|()| Exit::AsExpected)
}
