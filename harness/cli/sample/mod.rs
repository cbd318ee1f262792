//! `latchrig sample`

mod args;
mod flame_graph;
mod pprof;
mod process;
mod speedscope;
mod stacks;
mod tree;

pub use args::Args;

use super::{Exit, Output, source};
use args::Format;
use latchrig_base::error::{Context, Error, Result};
use latchrig_base::files::PendingFile;
use latchrig_base::files::outputs::{self, Kind, OutputFile};
use latchrig_base::text::count;
use latchrig_inspect::os::interrupt;
use latchrig_reader::Profile;
use latchrig_reader::target::Process;
use process::{Recorded, attach, record};
use serde::Serialize;
use stacks::{Filter, Stacks};
use std::collections::BTreeMap;
use std::io::{ErrorKind, IsTerminal, Write};
use std::path::Path;
use std::time::{Duration, Instant};

/// Late and remote samples are mentioned from this share up. Fewer cannot move a profile by much.
const NOTABLE_SHARE: f64 = 0.03;

#[derive(Default, Serialize)]
struct Summary {
    samples: u64,
    dropped: u64,
    shortened: u64,
    remote: u64,
    late: u64,
    seconds: f64,
    /// Left out when they went to a file.
    #[serde(skip_serializing_if = "Option::is_none")]
    stacks: Option<BTreeMap<String, u64>>,
}

pub fn execute(args: &Args, output: Output) -> Result<Exit> {
    let format = checked_format(args, output)?;
    let profile = args.output.as_deref().map(|path| OutputFile { option: "--output", path, kind: Kind::Profile });
    outputs::check(profile.as_slice(), &[])?;
    let file = args.output.as_deref().map(PendingFile::create).transpose()?;
    interrupt::install();
    let announce = || output.note(&format!("sampling process {}; Ctrl-C ends it", args.pid));
    let start;
    let (recorded, ending) = if args.subprocesses {
        Process::open(args.pid)?;
        start = Instant::now();
        (tree::record(args, output, announce), Ok(()))
    } else {
        let profile = source::once_started(args.wait.unwrap_or_default(), || attach(args, args.pid, output))?;
        announce();
        start = Instant::now();
        let (recorded, ending) = record(args, args.pid, profile, args.duration.map(|duration| start + duration));
        (vec![recorded], ending.or_else(|error| if source::is_bystander(&error) { Ok(()) } else { Err(error) }))
    };
    let mut summary = Summary::of(&recorded, start.elapsed());
    if summary.samples == 0 {
        ending?;
        let message = format!("no sample of process {} could be taken; {} were dropped", args.pid, summary.dropped);
        return Err(Error::unable(message).help(format!("see what it holds with `latchrig explain {}`", args.pid)));
    }
    if let Err(error) = ending {
        output.note(&format!("warning: sampling ended early: {}", Error::from(error).with_remedy()));
    }

    let mut stacks = Stacks::default();
    let filter = Filter { gil: args.gil, active: args.active };
    for Recorded { pid, profile, duration } in &recorded {
        stacks.add(args.subprocesses.then_some(*pid), profile, *duration, filter);
    }
    let title = format!("process {}", args.pid);
    let encode = || encode(format, &stacks, &title, Duration::from_secs_f64(summary.seconds));
    if let Some(file) = file {
        file.finish(&encode()?)?;
        output.answer(&summary, String::new)?;
    } else if format == Format::Collapsed {
        summary.stacks = Some(stacks.collapsed());
        output.answer(&summary, || stacks.collapsed_text())?;
    } else {
        write_to_stdout(&encode()?)?;
    }
    summary.notes(args).iter().for_each(|note| output.note(note));
    if stacks.is_empty() && (args.gil || args.active) {
        output.note("no thread passed the filter in any sample; without --gil and --active, waiting threads count too");
    }
    Ok(Exit::AsExpected)
}

/// Refuses before any sampling what could not be written afterwards.
fn checked_format(args: &Args, output: Output) -> Result<Format> {
    match (args.format, &args.output) {
        (None, Some(path)) => {
            if let Some(format) = format_suggested_by(path) {
                output.note(&format!("hint: {} will hold collapsed stacks; add `--format {format}`", path.display()));
            }
        }
        (Some(format), None) if format != Format::Collapsed && output.json => {
            let error = Error::input("--json and this --format would both write to standard output");
            return Err(error.help("add `--output FILE`".to_owned()));
        }
        (Some(Format::Pprof), None) if std::io::stdout().is_terminal() => {
            let error = Error::input("a pprof profile is binary, and standard output is a terminal");
            return Err(error.help("add `--output profile.pb.gz`".to_owned()));
        }
        _ => {}
    }
    Ok(args.format.unwrap_or(Format::Collapsed))
}

fn format_suggested_by(path: &Path) -> Option<&'static str> {
    match path.extension()?.to_ascii_lowercase().to_str()? {
        "svg" | "html" => Some("flamegraph"),
        "json" | "speedscope" => Some("speedscope"),
        "pprof" | "pb" | "gz" => Some("pprof"),
        _ => None,
    }
}

fn encode(format: Format, stacks: &Stacks, title: &str, duration: Duration) -> Result<Vec<u8>> {
    match format {
        Format::Collapsed => Ok(stacks.collapsed_text().into_bytes()),
        Format::Flamegraph => Ok(flame_graph::render(stacks, title).into_bytes()),
        Format::Speedscope => speedscope::encode(stacks, title).doing("write the speedscope profile"),
        Format::Pprof => pprof::encode(stacks, duration).doing("compress the pprof profile"),
    }
}

/// A closed pipe is no error: its reader has seen enough.
fn write_to_stdout(bytes: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.doing("write to standard output"),
    }
}

impl Summary {
    fn of(recorded: &[Recorded], duration: Duration) -> Self {
        let total = |count: fn(&Profile) -> u64| recorded.iter().map(|one| count(&one.profile)).sum();
        Self {
            samples: total(Profile::samples),
            dropped: total(Profile::dropped),
            shortened: total(Profile::shortened),
            remote: total(Profile::remote),
            late: total(Profile::late),
            seconds: duration.as_secs_f64(),
            stacks: None,
        }
    }

    /// The count of samples, and whatever makes the profile less than true.
    fn notes(&self, args: &Args) -> Vec<String> {
        let share = |part: u64| part as f64 / self.samples as f64;
        let percent = |part: u64| format!("{:.1}%", 100.0 * share(part));
        let mut notes =
            vec![format!("{}, {} dropped, in {:.2} s", count(self.samples, "sample"), self.dropped, self.seconds)];
        if self.shortened > 0 {
            let number = self.shortened;
            let percent = percent(self.shortened);
            notes.push(format!(
                "{number} of them ({percent}) have a stack that lacks its inner calls and ends in <cut>"
            ));
        }
        if share(self.remote) >= NOTABLE_SHARE {
            let effect = if args.pause {
                "It was stopped from another core, so system calls get too large a share"
            } else {
                "It was read as it ran, so brief calls are cut; --pause gives whole stacks"
            };
            notes.push(format!(
                "warning: in {} of the samples a thread could not be interrupted on its own core, as on macOS, behind a \
                 cpuset, or for a real-time thread. {effect}",
                percent(self.remote)
            ));
        }
        if share(self.late) >= NOTABLE_SHARE {
            notes.push(format!(
                "warning: {} of the samples came more than 1 ms late, so waiting may get too large a share. On a busy \
                 machine, or before Linux 6.12, run as root or with CAP_SYS_NICE",
                percent(self.late)
            ));
        }
        notes
    }
}
