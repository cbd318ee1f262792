//! `latchrig bisect`

use super::{Exit, Output};
use crate::error::{Error, Result};

#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {}

pub fn execute(_: &Args, _: Output) -> Result<Exit> {
    Err(Error::unable("`bisect` is not built yet"))
}
