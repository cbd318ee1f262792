//! The command line.

mod doctor;
mod dump;
mod explain;
mod list;
mod output;
mod replay;
mod run;
mod sample;
mod selection;
mod source;

use crate::error::{Cause, Error, Result};
use crate::values;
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
    Run(run::Run),
    Stress(run::Stress),
    Replay(replay::Args),
    Dump(dump::Args),
    Sample(sample::Args),
    Explain(explain::Explain),
    Diff(explain::Diff),
    List(list::Args),
    Doctor(doctor::Args),
}

/// The exit status.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Exit {
    AsExpected = 0,
    Unexpected = 1,
    BadInput = 2,
    CouldNotRun = 3,
    Interrupted = 130,
}

impl Command {
    fn execute(self, output: Output) -> Result<Exit> {
        match self {
            Self::Run(args) => run::run(&args, output),
            Self::Stress(args) => run::stress(&args, output),
            Self::Replay(args) => replay::execute(&args, output),
            Self::Explain(args) => explain::explain(&args, output),
            Self::Diff(args) => explain::diff(&args, output),
            Self::List(args) => list::execute(&args, output),
            Self::Doctor(args) => doctor::execute(&args, output),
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
    let exit = cli.command.execute(output).unwrap_or_else(|error| {
        output.error(&error);
        match error.cause {
            Cause::Input => Exit::BadInput,
            Cause::Unable => Exit::CouldNotRun,
            Cause::Interrupted => Exit::Interrupted,
        }
    });
    ExitCode::from(exit as u8)
}
