//! `latchrig dump`

use super::source::{self, Source};
use super::{Exit, Output, values};
use crate::error::{Error, Result};
use crate::files::PendingFile;
use crate::text::one_line;
use latchrig_reader::target::{Process, Recorder, Target};
use latchrig_reader::{Dump, Reader, Thread};
use serde::Serialize;
use std::ffi::OsString;
use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

#[derive(clap::Args, Debug, PartialEq)]
#[command(after_help = "Example: latchrig dump 4121 --subprocesses")]
pub struct Args {
    /// A process id, a core file or a snapshot
    #[arg(value_name = "PID|FILE")]
    source: Source,
    /// Hold the process still while it is read, so that all stacks are of one instant
    #[arg(long)]
    pause: bool,
    /// Wait this long for a process that is still starting
    #[arg(long, value_name = "T", value_parser = values::duration)]
    wait: Option<Duration>,
    /// Also read every Python process that it started
    #[arg(long)]
    subprocesses: bool,
    /// Save the bytes that were read, for `dump`, `explain` and `diff` to read later
    #[arg(long, value_name = "FILE", conflicts_with = "subprocesses")]
    snapshot: Option<PathBuf>,
}

impl Args {
    /// `dump PID [--pause] [--json]`, and whether that asks for JSON. Merely to load the general parser's code would add
    /// a tenth to its time, and a `stress` run pays that at every attach.
    pub fn of_plain_command(mut words: impl Iterator<Item = OsString>) -> Option<(Self, bool)> {
        words.next().filter(|word| word == "dump")?;
        let (mut pid, mut pause, mut json) = (None, false, false);
        for word in words {
            match word.to_str()? {
                "--pause" if !pause => pause = true,
                "--json" if !json => json = true,
                number if pid.is_none() => pid = Some(number.parse().ok()?),
                _ => return None,
            }
        }
        Some((Self { source: Source::Process(pid?), pause, wait: None, subprocesses: false, snapshot: None }, json))
    }
}

#[derive(Serialize)]
struct Answer {
    #[serde(flatten)]
    first: Dump,
    #[serde(skip_serializing_if = "Option::is_none")]
    subprocesses: Option<Vec<Dump>>,
}

pub fn execute(args: &Args, output: Output) -> Result<Exit> {
    let answer = match (&args.source, &args.snapshot) {
        (Source::File(path), _) if args.subprocesses => {
            return Err(Error::input(format!("--subprocesses needs a process, and {} is not a pid", path.display())));
        }
        (Source::Process(pid), _) if args.subprocesses => once_started(args, || read_tree(*pid, args.pause))?,
        (source, None) => once_started(args, || read(source.open()?, args.pause))?,
        (source, Some(path)) => {
            let (file, mut recorder) = (PendingFile::create(path)?, None);
            let answer = once_started(args, || {
                let recorder = recorder.insert(Arc::new(Recorder::new(source.open()?)));
                latchrig_reader::survey(&**recorder)?;
                read(recorder.clone(), args.pause)
            });
            // The snapshot of a read that failed is the one most worth having.
            recorder.map(|recorder| file.finish(&recorder.snapshot().to_bytes())).transpose()?;
            answer?
        }
    };
    let dumps = || std::iter::once(&answer.first).chain(answer.subprocesses.iter().flatten());
    output.answer(&answer, || dumps().map(render).collect::<Vec<_>>().join("\n"))?;
    dumps().flat_map(|dump| &dump.warnings).for_each(|warning| output.note(&format!("warning: {}", one_line(warning))));
    Ok(Exit::AsExpected)
}

fn once_started(args: &Args, mut attempt: impl FnMut() -> latchrig_reader::Result<Answer>) -> Result<Answer> {
    let wait = args.wait.filter(|_| matches!(args.source, Source::Process(_))).unwrap_or_default();
    let deadline = Instant::now() + wait;
    // A runtime is live before it has begun the program. That is an answer only once the wait is over.
    source::once_started(wait, || match attempt()? {
        early if Instant::now() < deadline && !has_begun(&early.first) => {
            Err(latchrig_reader::Error::NotInitialized { pid: early.first.pid, candidates: String::new() })
        }
        answer => Ok(answer),
    })
}

fn has_begun(dump: &Dump) -> bool {
    let is_start_up = |file: &str| file.starts_with("<frozen ") && file != "<frozen runpy>";
    dump.threads.iter().filter_map(|thread| thread.frames.last()).any(|root| !is_start_up(&root.file))
}

fn read(target: Arc<dyn Target>, pause: bool) -> latchrig_reader::Result<Answer> {
    Ok(Answer { first: Reader::new(target)?.pausing(pause).dump()?, subprocesses: None })
}

/// The first Python process of the tree stands in for a root that is only a launcher.
fn read_tree(root: u32, pause: bool) -> latchrig_reader::Result<Answer> {
    let (mut dumps, mut warnings, mut refusal) = (Vec::new(), Vec::new(), None);
    for pid in std::iter::once(root).chain(Process::descendants(root)) {
        match source::attach(pid, pause).and_then(|mut reader| reader.dump()) {
            Ok(dump) => dumps.push(dump),
            Err(error) if source::is_bystander(&error) => {
                if matches!(error, latchrig_reader::Error::NotInitialized { .. }) {
                    warnings.push(format!("not read: process {pid} has no running Python yet"));
                }
                refusal = refusal.or(Some(error));
            }
            Err(error) => {
                warnings.push(format!("not read: process {pid}: {error}"));
                refusal = Some(error);
            }
        }
    }
    if dumps.is_empty() {
        return Err(refusal.unwrap_or(latchrig_reader::Error::NotPython { pid: root }));
    }
    let mut first = dumps.remove(0);
    first.warnings.extend(warnings);
    Ok(Answer { first, subprocesses: Some(dumps) })
}

fn render(dump: &Dump) -> String {
    let mut text = String::new();
    for (index, runtime) in dump.runtimes.iter().enumerate() {
        let threading = if runtime.free_threaded { ", free-threaded" } else { "" };
        let state = if runtime.finalizing { ", finalizing" } else { "" };
        let path = one_line(&runtime.path);
        let _ = writeln!(text, "Process {}: Python {}{threading}{state} ({path})", dump.pid, runtime.python);
        for thread in dump.threads.iter().filter(|thread| thread.runtime == index) {
            let _ = writeln!(text, "\n{}", heading(thread));
            for frame in &thread.frames {
                let _ = writeln!(text, "    {}", one_line(&frame.to_string()));
            }
            if thread.frames.is_empty() {
                text += "    (no Python frame)\n";
            }
        }
    }
    text
}

fn heading(thread: &Thread) -> String {
    let mut heading = thread.tid.map_or("Thread (ended)".into(), |tid| format!("Thread {tid}"));
    if let Some(name) = &thread.name {
        let _ = write!(heading, " \"{}\"", one_line(name));
    }
    if thread.interpreter != 0 {
        let _ = write!(heading, " in interpreter {}", thread.interpreter);
    }
    heading + if thread.gil { ", holding the GIL" } else { "" }
}

#[cfg(test)]
mod tests {
    use super::super::{Cli, Command};
    use super::*;
    use clap::Parser;
    use rstest::rstest;

    #[rstest]
    #[case("dump 41", true)]
    #[case("dump --json 41 --pause", true)]
    #[case("dump 41 --json --json", false)]
    #[case("dump 41 42", false)]
    #[case("dump 41 --subprocesses", false)]
    #[case("dump core.41", false)]
    #[case("dump --pause", false)]
    #[case("sample 41", false)]
    fn a_plain_command_means_what_it_means_to_the_parser(#[case] line: &str, #[case] is_plain: bool) {
        let parsed =
            Cli::try_parse_from(["latchrig"].into_iter().chain(line.split(' '))).ok().and_then(|cli| {
                match cli.command {
                    Command::Dump(args) if is_plain => Some((args, cli.json)),
                    _ => None,
                }
            });
        assert_eq!(parsed.is_some(), is_plain);
        assert_eq!(Args::of_plain_command(line.split(' ').map(Into::into)), parsed);
    }
}
