//! The command line.

mod dump;
mod output;
mod sample;
mod source;
mod values;

use crate::error::{Cause, Error, Result};
use clap::{Parser, Subcommand};
use output::Output;
use std::process::ExitCode;

/// Finds out whether a tool can attach to a Python process, tells the truth about it, and leaves it unharmed.
#[derive(Parser)]
#[command(name = "latchrig", version, max_term_width = 110)]
struct Cli {
    /// Print one JSON document on standard output; progress goes to standard error
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Dump(dump::Args),
    Sample(sample::Args),
}

/// How a command that did its work ends.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Exit {
    AsExpected = 0,
}

impl Command {
    fn execute(self, output: Output) -> Result<Exit> {
        match self {
            Self::Dump(args) => dump::execute(&args, output),
            Self::Sample(args) => sample::execute(&args, output),
        }
    }
}

/// The whole program.
pub fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| {
        if error.use_stderr() && std::env::args_os().take_while(|arg| arg != "--").any(|arg| arg == "--json") {
            Output { json: true }.error_document(&Error::input(error.to_string().trim_start_matches("error: ").trim()));
        }
        error.exit()
    });
    let output = Output { json: cli.json };
    ExitCode::from(match cli.command.execute(output) {
        Ok(exit) => exit as u8,
        Err(error) => {
            output.error(&error);
            match error.cause {
                Cause::Input => 2,
                Cause::Unable => 3,
                Cause::Interrupted => 130,
            }
        }
    })
}
