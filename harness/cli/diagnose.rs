//! `latchrig diagnose`

use super::{Exit, Output, values};
use crate::bundle;
use crate::diagnosis::{Document, FailureSnapshot, HangDetector, Verdict};
use crate::error::Result;
use crate::os::{self, interrupt};
use crate::redaction::Secrets;
use crate::text::one_line;
use latchrig_reader::target::Process;
use latchrig_reader::{Error as ReadError, Reader};
use serde::Serialize;
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
#[command(after_help = "It exits with 1 if the process is stuck.\n\nExample: latchrig diagnose 4121 --out evidence")]
pub struct Args {
    /// The process. Its descendants are examined with it
    pid: u32,
    /// How long to watch it
    #[arg(long, value_name = "T", value_parser = values::duration, default_value = "1s")]
    window: Duration,
    /// Also write a bundle with all stacks, in a new folder under this one
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

#[derive(Serialize)]
struct Answer<'a> {
    #[serde(flatten)]
    document: &'a Document,
    #[serde(skip_serializing_if = "Option::is_none")]
    bundle: Option<PathBuf>,
}

pub fn execute(args: &Args, output: Output) -> Result<Exit> {
    interrupt::install();
    // Without the right to read it, any process would only seem to wait.
    if let Err(error @ (ReadError::NoSuchProcess { .. } | ReadError::Permission { .. })) = Reader::attach(args.pid) {
        return Err(error.into());
    }
    let mut diagnosis = HangDetector::examine_process(args.pid, args.window);
    interrupt::check()?;
    if diagnosis.verdict == Verdict::Unknown {
        return Err(ReadError::Exited { pid: args.pid }.into());
    }
    let exit = if diagnosis.verdict.is_stuck() { Exit::Unexpected } else { Exit::AsExpected };
    // A healthy process is not paused.
    let document = diagnosis.document(diagnosis.verdict.is_stuck());
    let write_bundle = |out: &PathBuf| {
        let pids = std::iter::once(args.pid).chain(Process::descendants(args.pid));
        let secrets = Secrets::of(&Vec::from_iter(pids.flat_map(os::command_of)));
        bundle::write_diagnosis(
            out,
            args.pid,
            &secrets.hide(&findings(&document)),
            &FailureSnapshot::of_hang(diagnosis, true, &secrets),
        )
    };
    // A folder that cannot be written must not cost the user the diagnosis.
    let written = args.out.as_ref().map(write_bundle).transpose();
    let answer = Answer { document: &document, bundle: written.as_ref().ok().cloned().flatten() };
    if written.is_ok() || !output.json {
        output.answer(&answer, || render(&answer))?;
    }
    written.map(|_| exit)
}

/// The state, the summary and each note, a line each.
fn findings(document: &Document) -> String {
    let state = format!("state: {}", values::word(&document.state));
    [&state, &document.summary].into_iter().chain(&document.notes).map(|line| one_line(line) + "\n").collect()
}

fn render(answer: &Answer) -> String {
    let bundle = answer.bundle.as_ref().map(|folder| format!("bundle: {}\n", folder.display()));
    let parts = [findings(answer.document), answer.document.innermost_calls(), bundle.unwrap_or_default()];
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n")
}
