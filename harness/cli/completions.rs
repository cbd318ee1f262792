//! `latchrig completions`

use super::{Exit, Output};
use latchrig_base::error::Result;

#[derive(clap::Args)]
#[command(after_help = "Example: source <(latchrig completions bash)")]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn execute(args: &Args, mut command: clap::Command, output: Output) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "latchrig", &mut script);
    let script = String::from_utf8_lossy(&script).into_owned();
    output.answer(&serde_json::json!({"script": script}), || script.clone()).map(|()| Exit::AsExpected)
}
