//! `latchrig run`

use super::campaign::{Common, Finished, Request, unless_unwritten};
use super::{Exit, Output};
use crate::output::report::shards::{Shard, Stored};
use crate::output::report::terminal;
use latchrig_base::error::Result;

#[derive(clap::Args)]
#[command(after_help = "Example: latchrig run --tag duplicate --python conda:3.14.3 --subject cpython")]
pub struct Args {
    /// Try only the Kth of N parts of the cases; `latchrig report` puts the parts together
    #[arg(long, value_name = "K/N", conflicts_with = "update_expectations")]
    shard: Option<Shard>,
    #[command(flatten)]
    common: Common,
}

pub fn execute(Args { common, shard }: &Args, output: Output) -> Result<Exit> {
    let mut shard = shard.clone();
    let request = Request { shard: shard.as_mut(), launches: Some(common.launches.unwrap_or(1)), ..Request::default() };
    let Finished { results, mut unwritten } =
        common.campaign(request, |supplier| common.selection.cases(supplier), output)?;
    unwritten.extend(common.files.write(&results, shard.as_ref(), Default::default(), output));
    // A shard may well have nothing to try. Whether the whole run had is for `report` to say.
    let is_idle_shard =
        shard.is_some() && !results.interrupted && results.is_as_expected() && results.tried().next().is_none();
    let stored = Stored { results, shard };
    output.answer(&stored, || terminal::render(&stored.results))?;
    let exit = || if is_idle_shard { Exit::AsExpected } else { common.exit(&stored.results, output) };
    Ok(unless_unwritten(&unwritten, exit, output))
}
