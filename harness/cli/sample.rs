//! `latchrig sample`

use super::{Exit, Output, source, values};
use crate::error::{Error, Result};
use crate::files::PendingFile;
use crate::os::interrupt;
use crate::text::{count, one_line};
use latchrig_reader::Profile;
use latchrig_reader::target::Process;
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// How often `--subprocesses` looks for new processes.
const CENSUS_INTERVAL: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
#[command(after_help = "Example: latchrig sample 4121 --rate 1000 --duration 10s --output stacks.txt")]
pub struct Args {
    /// The process
    pid: u32,
    /// Samples a second
    #[arg(long, value_name = "HZ|max", default_value = "100", value_parser = interval)]
    rate: Duration,
    /// Stop after this long
    #[arg(long, value_name = "T", value_parser = values::duration)]
    duration: Option<Duration>,
    /// Hold the process still during each sample
    #[arg(long)]
    pause: bool,
    /// Write the collapsed stacks here, not to standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Wait this long for a process that is still starting
    #[arg(long, value_name = "T", value_parser = values::duration)]
    wait: Option<Duration>,
    /// Also sample every Python process that it starts; each stack then begins with `process PID`
    #[arg(long)]
    subprocesses: bool,
}

fn interval(rate: &str) -> std::result::Result<Duration, String> {
    match rate.parse::<f64>() {
        _ if rate == "max" => Ok(Duration::ZERO),
        Ok(hertz) if (0.001..=1e9).contains(&hertz) => Ok(Duration::from_secs_f64(1.0 / hertz)),
        _ => Err("give a number of samples a second, from 0.001 up, or `max`".into()),
    }
}

#[derive(Default, Serialize)]
struct Tally {
    samples: u64,
    dropped: u64,
    shortened: u64,
    seconds: f64,
    /// Left out when they went to a file.
    #[serde(skip_serializing_if = "Option::is_none")]
    stacks: Option<BTreeMap<String, u64>>,
}

struct Sampler<'a> {
    args: &'a Args,
    output: Output,
    profiles: Vec<(u32, Profile)>,
    /// Processes that refused us, each reported once, and whether that is for good.
    refused: HashMap<u32, bool>,
    tally: Tally,
}

pub fn execute(args: &Args, output: Output) -> Result<Exit> {
    let file = args.output.as_deref().map(PendingFile::create).transpose()?;
    interrupt::install();
    let mut sampler = Sampler { args, output, profiles: Vec::new(), refused: HashMap::new(), tally: Tally::default() };
    if args.subprocesses {
        Process::open(args.pid)?;
        sampler.take_census();
    } else {
        let reader = source::once_started(args.wait.unwrap_or_default(), || source::attach(args.pid, args.pause))?;
        sampler.profiles.push((args.pid, Profile::new(reader)));
    }
    output.note(&format!("sampling process {}; Ctrl-C ends it", args.pid));
    let ending = sampler.run();
    let mut tally = sampler.finish();
    if tally.samples == 0 {
        ending?;
        let message = format!("no sample of process {} could be taken; {} were dropped", args.pid, tally.dropped);
        return Err(Error::unable(message).help(format!("see what it holds with `latchrig explain {}`", args.pid)));
    }
    if let Some(file) = file {
        file.finish(collapsed(&tally.stacks.take()).as_bytes())?;
    }
    if let Err(error) = ending {
        output.note(&format!("warning: sampling ended early: {}", error.with_remedy()));
    }
    output.answer(&tally, || collapsed(&tally.stacks))?;
    output.note(&format!("{}, {} dropped, in {:.2} s", count(tally.samples, "sample"), tally.dropped, tally.seconds));
    if tally.shortened > 0 {
        let shortened = tally.shortened;
        output.note(&format!("{shortened} of them may lack inner calls too brief to confirm; --pause shows those too"));
    }
    Ok(Exit::AsExpected)
}

fn collapsed(stacks: &Option<BTreeMap<String, u64>>) -> String {
    stacks.iter().flatten().map(|(stack, count)| format!("{stack} {count}\n")).collect()
}

impl Sampler<'_> {
    fn run(&mut self) -> Result<()> {
        let start = Instant::now();
        let end = self.args.duration.map(|duration| start + duration);
        let (mut due, mut census) = (start, start);
        let ending = loop {
            if let Err(error) = self.sample_each() {
                break Err(error);
            }
            let now = Instant::now();
            if self.args.subprocesses && now - census > CENSUS_INTERVAL {
                self.take_census();
                census = Instant::now();
            }
            // Time lost to a slow sample is not made up in a burst, which would weigh that moment more.
            due = (due + self.args.rate).max(now);
            let wake = end.map_or(due, |end| due.min(end));
            let interrupted = if wake > now { interrupt::sleep_until(wake).is_err() } else { interrupt::requested() };
            if interrupted || end == Some(wake) || self.has_nothing_left() {
                break Ok(());
            }
        };
        self.tally.seconds = start.elapsed().as_secs_f64();
        ending
    }

    fn has_nothing_left(&self) -> bool {
        self.profiles.is_empty() && !(self.args.subprocesses && Process::open(self.args.pid).is_ok())
    }

    fn sample_each(&mut self) -> Result<()> {
        for index in (0..self.profiles.len()).rev() {
            let Err(error) = self.profiles[index].1.sample() else { continue };
            let (pid, profile) = self.profiles.remove(index);
            self.add(pid, &profile);
            if self.args.subprocesses {
                self.note_refusal(pid, &error);
            } else if !source::is_bystander(&error) {
                return Err(error.into());
            }
        }
        Ok(())
    }

    fn take_census(&mut self) {
        for pid in std::iter::once(self.args.pid).chain(Process::descendants(self.args.pid)) {
            if self.refused.get(&pid) != Some(&true) && self.profiles.iter().all(|(known, _)| *known != pid) {
                match source::attach(pid, self.args.pause).map(Profile::new) {
                    Ok(profile) => self.follow(pid, profile),
                    Err(error) => self.note_refusal(pid, &error),
                }
            }
        }
    }

    fn follow(&mut self, pid: u32, mut profile: Profile) {
        if self.refused.contains_key(&pid) {
            // Only a sample shows that it may be paused too.
            if let Err(error) = profile.sample() {
                return self.note_refusal(pid, &error);
            }
            self.refused.remove(&pid);
            self.output.note(&format!("sampling process {pid} after all"));
        }
        self.profiles.push((pid, profile));
    }

    fn note_refusal(&mut self, pid: u32, error: &latchrig_reader::Error) {
        // Under Yama a new worker admits nobody until it has named its tracer.
        let is_final = !matches!(error, latchrig_reader::Error::Permission { .. });
        if !source::is_bystander(error) && self.refused.insert(pid, is_final).is_none() {
            self.output.note(&format!("warning: not sampling process {pid}: {error}"));
        }
    }

    fn add(&mut self, pid: u32, profile: &Profile) {
        self.tally.samples += profile.samples();
        self.tally.dropped += profile.dropped();
        self.tally.shortened += profile.shortened();
        let stacks = self.tally.stacks.get_or_insert_default();
        for (frames, count) in profile.stacks() {
            let process = self.args.subprocesses.then(|| format!("process {pid}"));
            let frames = frames.iter().rev().map(|frame| one_line(&frame.to_string()).replace(';', "\\u{3b}"));
            *stacks.entry(process.into_iter().chain(frames).collect::<Vec<_>>().join(";")).or_default() += count;
        }
    }

    fn finish(mut self) -> Tally {
        for (pid, profile) in std::mem::take(&mut self.profiles) {
            self.add(pid, &profile);
        }
        self.tally
    }
}
