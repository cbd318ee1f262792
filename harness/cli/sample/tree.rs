//! `--subprocesses`: finds the Python processes of a tree, and samples each on a thread of its own.

use super::args::Args;
use super::process::{self, Recorded};
use crate::cli::{Output, source};
use latchrig_inspect::os::interrupt;
use latchrig_reader::target::Process;
use latchrig_reader::{Error, Profile};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use std::collections::{BTreeMap, HashMap};
use std::thread::{Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

/// How often it looks for new processes.
const CENSUS_INTERVAL: Duration = Duration::from_millis(50);

struct Tree<'scope> {
    args: &'scope Args,
    output: Output,
    end: Option<Instant>,
    /// The signal mask that this thread had.
    signal_mask: Option<SigSet>,
    running: BTreeMap<u32, ScopedJoinHandle<'scope, (Recorded, latchrig_reader::Result<()>)>>,
    finished: Vec<Recorded>,
    /// Processes that refused us, each reported once, and whether that is for good.
    refused: HashMap<u32, bool>,
}

/// Samples until the duration is over, Ctrl-C, or the end of the whole tree. Calls `announce` once it has begun.
pub(super) fn record(args: &Args, output: Output, announce: impl FnOnce()) -> Vec<Recorded> {
    // Ctrl-Z must not stop us while a target is paused. The sampling threads let it in when none is.
    let stops = if args.pause { Signal::SIGTSTP | Signal::SIGTTIN | Signal::SIGTTOU } else { SigSet::empty() };
    let signal_mask = stops.thread_swap_mask(SigmaskHow::SIG_BLOCK).ok();
    let recorded = std::thread::scope(|scope| {
        let mut tree = Tree {
            args,
            output,
            end: args.duration.map(|duration| Instant::now() + duration),
            signal_mask,
            running: BTreeMap::new(),
            finished: Vec::new(),
            refused: HashMap::new(),
        };
        tree.take_census(scope);
        announce();
        while tree.await_next_census() {
            tree.take_census(scope);
        }
        tree.collect(|_| true);
        tree.finished
    });
    _ = signal_mask.map(|mask| mask.thread_set_mask());
    recorded
}

impl<'scope> Tree<'scope> {
    /// Returns false if sampling is over.
    fn await_next_census(&mut self) -> bool {
        let next = Instant::now() + CENSUS_INTERVAL;
        let wake = self.end.map_or(next, |end| end.min(next));
        if interrupt::sleep_until(wake).is_err() || self.end.is_some_and(|end| Instant::now() >= end) {
            return false;
        }
        self.collect(ScopedJoinHandle::is_finished);
        !self.running.is_empty() || Process::open(self.args.pid).is_ok()
    }

    /// Waits for the chosen threads, and keeps their profiles.
    fn collect(
        &mut self,
        is_chosen: impl Fn(&ScopedJoinHandle<'scope, (Recorded, latchrig_reader::Result<()>)>) -> bool,
    ) {
        let chosen: Vec<_> = self.running.extract_if(.., |_, thread| is_chosen(thread)).collect();
        for (pid, thread) in chosen {
            let (recorded, ending) = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            self.finished.push(recorded);
            if let Err(error) = ending {
                self.note_refusal(pid, &error);
            }
        }
    }

    fn take_census(&mut self, scope: &'scope Scope<'scope, '_>) {
        for pid in std::iter::once(self.args.pid).chain(Process::descendants(self.args.pid)) {
            if self.refused.get(&pid) == Some(&true) || self.running.contains_key(&pid) {
                continue;
            }
            match process::attach(self.args, pid, self.output) {
                Ok(profile) => self.follow(scope, pid, profile),
                Err(error) => self.note_refusal(pid, &error),
            }
        }
    }

    fn follow(&mut self, scope: &'scope Scope<'scope, '_>, pid: u32, mut profile: Profile) {
        if self.refused.contains_key(&pid) {
            // Only a sample shows that it may be paused too.
            if let Err(error) = profile.sample() {
                return self.note_refusal(pid, &error);
            }
            self.refused.remove(&pid);
            self.output.note(&format!("sampling process {pid} after all"));
        }
        let args = self.args;
        let end = self.end;
        let signal_mask = self.signal_mask;
        let sample = move || {
            _ = signal_mask.map(|mask| mask.thread_set_mask());
            process::record(args, pid, profile, end)
        };
        match std::thread::Builder::new().spawn_scoped(scope, sample) {
            Ok(thread) => _ = self.running.insert(pid, thread),
            Err(source) => self.note_refusal(pid, &Error::Os { action: "start a thread".into(), source }),
        }
    }

    fn note_refusal(&mut self, pid: u32, error: &Error) {
        // Under Yama a new worker admits nobody until it has named its tracer.
        let is_final = !matches!(error, Error::Permission { .. });
        if !source::is_bystander(error) && self.refused.insert(pid, is_final).is_none() {
            self.output.note(&format!("warning: not sampling process {pid}: {error}"));
        }
    }
}
