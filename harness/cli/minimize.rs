//! `latchrig minimize`

use super::{Exit, Output};
use crate::error::{Error, Result};

#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {}

pub fn execute(_: &Args, _: Output) -> Result<Exit> {
    Err(Error::unable("`minimize` is not built yet"))
}

/// The JSON and the text of the result.
pub fn after_stress(
    _bundle: &std::path::Path,
    _: &super::campaign::Common,
    _: Output,
) -> Result<(serde_json::Value, String)> {
    Err(Error::unable("`minimize` is not built yet"))
}
