//! Samples one process.

use super::args::Args;
use crate::cli::Output;
use latchrig_inspect::os::interrupt;
use latchrig_reader::{Profile, Reader};
use std::time::{Duration, Instant};

/// The profile of one process, and for how long it was sampled.
pub struct Recorded {
    pub pid: u32,
    pub profile: Profile,
    pub duration: Duration,
}

pub fn attach(args: &Args, pid: u32, output: Output) -> latchrig_reader::Result<Profile> {
    let reader = Reader::attach(pid)?.pausing(args.pause);
    reader.warnings().iter().for_each(|warning| output.note(&format!("warning: {warning}")));
    Ok(Profile::new(reader).by_thread(args.threads))
}

/// Samples one process until `end`, Ctrl-C or an error.
pub fn record(
    args: &Args,
    pid: u32,
    mut profile: Profile,
    end: Option<Instant>,
) -> (Recorded, latchrig_reader::Result<()>) {
    let start = Instant::now();
    let ending = profile.record(args.rate, end, || !interrupt::requested());
    (Recorded { pid, profile, duration: start.elapsed() }, ending)
}
