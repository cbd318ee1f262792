//! Whether a Python program's own code looks at how its workers end.
//!
//! The names come from the code that is running and from the user's functions that it can call, so another test in the
//! same file does not count. Source text then weeds out names that are not used in that way.

use crate::os::command_of;
use latchrig_reader::strands::{Request, Strand};
use latchrig_reader::{Provenance, Reader};
use regex::Regex;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Code has no other use for these.
const STATUS_NAMES: [&str; 10] = [
    "waitstatus_to_exitcode",
    "WIFEXITED",
    "WIFSIGNALED",
    "WEXITSTATUS",
    "WTERMSIG",
    "SIGABRT",
    "SIGSEGV",
    "BrokenProcessPool",
    "BrokenExecutor",
    "TerminatedWorkerError",
];
/// These count only as attributes, and the calls only if their result is kept.
const STATUS_ATTRIBUTES: [&str; 2] = ["exitcode", "returncode"];
const WAITING_CALLS: [&str; 4] = ["waitpid", "waitid", "wait3", "wait4"];
/// The largest module of the standard library is a fifth of this.
const MAX_SOURCE_BYTES: u64 = 4 << 20;

/// `None` if it is not Python.
pub fn reads_exit_status(pid: u32) -> Option<bool> {
    let request = Request { with_reach: true, own_code_only: true, ..Request::default() };
    let strands = Reader::attach(pid).and_then(|mut reader| reader.strands(&request)).ok()?;
    let reaches: Vec<_> = strands.iter().filter_map(|strand| strand.reach.as_ref()).collect();
    let is_named = |name: &str| reaches.iter().any(|reach| reach.names.contains(name));
    let source = running_source(pid, &strands);
    let shows = |pattern: &str| Regex::new(pattern).expect("the names are fixed").is_match(&source);
    // A name that this text lacks is in a module that is not running now.
    let is_used = |name: &str, usage: String| is_named(name) && (!source.contains(name) || shows(&usage));
    let kept = r"(?:[=(\[,]|\b(?:assert|if|return|while))[ \t]*";
    let reads = STATUS_NAMES.into_iter().any(is_named)
        || STATUS_ATTRIBUTES.iter().any(|name| is_used(name, format!(r"\.{name}\b")))
        || WAITING_CALLS.iter().any(|name| is_used(name, format!(r"{kept}(?:\w+\.)?{name}\(")))
        || (is_named("wait") && shows(&format!(r"{kept}os\.wait\(")));
    log::debug!("process {pid}, whose worker crashed, has code that reads an exit status: {reads}");
    (!reaches.is_empty()).then_some(reads)
}

/// The files of the frames that were searched, and the command line, which holds the code after `-c`.
fn running_source(pid: u32, strands: &[Strand]) -> String {
    let frames = strands.iter().flat_map(|strand| {
        let frames = strand.program_frames.iter().map(|&index| &strand.frames[index]).enumerate();
        frames.filter(|(depth, frame)| *depth == 0 || Provenance::of(&frame.file) == Provenance::Own)
    });
    let files: BTreeSet<_> =
        frames.map(|(_, frame)| Path::new(&format!("/proc/{pid}/cwd")).join(&frame.file)).collect();
    let is_small =
        |file: &&PathBuf| file.metadata().is_ok_and(|found| found.is_file() && found.len() <= MAX_SOURCE_BYTES);
    let texts = files.iter().filter(is_small).filter_map(|file| std::fs::read_to_string(file).ok());
    Vec::from_iter(texts.chain(command_of(pid))).join("\n")
}
