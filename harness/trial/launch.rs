//! One running target: its folder, its processes, and its line to each.

use super::channel::{Message, Order, Peer};
use super::{Flow, Plan, Settings};
use crate::embedded;
use crate::error::{Context, Result};
use crate::evidence::View;
use crate::outcome::{Failure, Outcome, Phase, generalize};
use crate::process::{Child, Finished, Launcher, first_readable, system};
use crate::scenario::program;
use crate::text::complaint;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use tempfile::TempDir;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// A socket's whole path must fit in about 100 bytes.
const MAX_TEMP_PATH: usize = 70;
/// All that a target gets of the user's environment. No bundle records them.
const INHERITED: [&str; 4] = ["PATH", "HOME", "JAVA_HOME", "LD_LIBRARY_PATH"];

/// The fields drop in this order: the processes end before their folder goes.
pub struct Launch {
    pub child: Child,
    /// The main process, then its workers.
    pub peers: Vec<Peer>,
    pub step: Option<usize>,
    pub phase: Phase,
    pub timeout: Duration,
    listener: UnixListener,
    folder: TempDir,
}

impl Plan {
    /// The variables that the target is started with, less those inherited and those that name the trial.
    pub fn environment(&self, seed: u64) -> BTreeMap<String, OsString> {
        let fixed = [
            ("LC_ALL", "C.UTF-8".into()),
            ("PYTHONNOUSERSITE", "1".into()),
            ("PYTHONHASHSEED", (seed as u32).to_string()),
        ];
        let libraries =
            [("LATCHRIG_LIBPYTHON", &self.python.libpython), ("LATCHRIG_OTHER_LIBPYTHON", &self.other_libpython)];
        let mut environment: BTreeMap<_, _> =
            fixed.into_iter().map(|(name, value)| (name.to_owned(), value.into())).collect();
        environment.extend(libraries.into_iter().filter_map(|(name, path)| Some((name.into(), path.clone()?.into()))));
        environment.extend(self.case.scenario.env.iter().map(|(name, value)| (name.clone(), value.into())));
        environment
    }

    fn command(&self, folder: &Path, seed: u64) -> Result<Command> {
        let scenario = &self.case.scenario;
        let mut command = Command::new(&self.python.path);
        command.env_clear().envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.env("TMPDIR", folder).envs(self.environment(seed)).args(&scenario.python_args);
        command.env("LATCHRIG_TRIAL", folder).env("LATCHRIG_CHANNEL", folder.join("channel"));
        command.env("LATCHRIG_HARNESS", std::process::id().to_string());

        let mut modules = vec![embedded::path("fixtures/target")?];
        if let Some(script) = &scenario.origin.script {
            modules.insert(0, embedded::path("fixtures/hook")?);
            command
                .arg(&script.path)
                .args(&scenario.args)
                .env("LATCHRIG_SCRIPT", &script.path)
                .current_dir(script.folder());
        } else {
            for (name, text) in program::files(scenario.steps()) {
                std::fs::write(folder.join(name), text).on("write in", folder)?;
            }
            command.arg(folder.join(program::FIRST_FILE)).current_dir(folder);
        }
        let own = |name| scenario.env.get(name).map(OsString::from);
        modules.extend(self.packages.folder.clone());
        command.env("PYTHONPATH", prepend(modules, own("PYTHONPATH"))?);
        let supplied = self.programs.iter().filter_map(|program| program.parent().map(PathBuf::from));
        command.env("PATH", prepend(supplied.collect(), own("PATH").or_else(|| std::env::var_os("PATH")))?);
        Ok(command)
    }
}

fn prepend(folders: Vec<PathBuf>, list: Option<OsString>) -> Result<OsString> {
    let rest: Vec<_> = list.iter().flat_map(std::env::split_paths).collect();
    std::env::join_paths(folders.into_iter().chain(rest)).doing("use a folder that has `:` in its name")
}

impl Launch {
    pub fn start(plan: &Plan, settings: Settings) -> Result<Self> {
        let scenario = &plan.case.scenario;
        // Without links, so that paths in the maps and in the truth agree.
        let parent =
            std::env::temp_dir().canonicalize().ok().filter(|parent| parent.as_os_str().len() <= MAX_TEMP_PATH);
        let parent = parent.unwrap_or_else(|| Path::new("/tmp").canonicalize().unwrap_or("/tmp".into()));
        let folder = tempfile::Builder::new().prefix("latchrig-").tempdir_in(&parent).on("write in", &parent)?;
        let listener = UnixListener::bind(folder.path().join("channel")).on("listen in", folder.path())?;
        let launcher =
            Launcher { folder: Some(folder.path()), unprivileged: scenario.unprivileged, ..Launcher::default() };
        let child = launcher.spawn(plan.command(folder.path(), settings.seed)?)?;
        let timeout = settings.timeout.or(scenario.timeout.map(|period| period.0)).unwrap_or(DEFAULT_TIMEOUT);
        Ok(Self { child, peers: Vec::new(), step: None, phase: Phase::Start, timeout, listener, folder })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn view(&self, index: usize, label: &str) -> Option<View> {
        View::of_process(self.peers.get(index)?.pid, label.into(), self.folder())
    }

    pub fn pids(&self) -> Vec<u32> {
        let threads =
            self.peers.iter().flat_map(|peer| &peer.truth.threads).flat_map(|thread| thread.tids.iter().copied());
        self.peers.iter().map(|peer| peer.pid).chain(threads).chain([self.child.pid()]).collect()
    }

    pub fn failure(&self, outcome: Outcome, message: &str) -> Failure {
        Failure::new(outcome, self.phase, generalize(message, &self.pids()))
    }

    /// Lets the target run until it is at a checkpoint, or has begun its script.
    pub fn next_event(&mut self) -> Flow<Message> {
        loop {
            if self.peers.is_empty() {
                self.accept()?;
            }
            let message = self.message(0)?;
            self.phase = Phase::Run;
            match message {
                Message::Step { number } => self.step = Some(number),
                Message::Relaunch => self.peers.clear(),
                Message::Workers { count } => {
                    for _ in 0..count {
                        self.accept()?;
                        self.await_report(self.peers.len() - 1)?;
                    }
                    self.peers[0].order(Order::Continue);
                }
                event => return Ok(event),
            }
        }
    }

    fn accept(&mut self) -> Flow<()> {
        let deadline = Instant::now() + self.timeout;
        match first_readable(&[self.listener.as_fd(), self.child.end_notice()], deadline)? {
            Some(0) => self.peers.push(Peer::new(self.listener.accept().doing("accept the target's call")?.0)?),
            Some(_) => return Err(self.death(0)?.into()),
            None => return Err(self.hang().into()),
        }
        Ok(())
    }

    fn message(&mut self, index: usize) -> Flow<Message> {
        let message = self.poll(index, Instant::now() + self.timeout)?;
        message.ok_or_else(|| self.hang().into())
    }

    /// The next message of one process, or `None` at the deadline. That it died or gave up ends the trial.
    pub fn poll(&mut self, index: usize, deadline: Instant) -> Flow<Option<Message>> {
        loop {
            match self.peers[index].take() {
                Ok(Some(Message::Unmet { reason })) => return Err(self.failure(Outcome::Unmet, &reason).into()),
                Ok(Some(Message::Skip { reason })) => return Err(self.failure(Outcome::Skip, &reason).into()),
                Ok(Some(message)) => return Ok(Some(message)),
                Ok(None) => {}
                Err(problem) => {
                    return Err(self
                        .failure(Outcome::TargetCrash, "the target sent a garbled message")
                        .detail(problem)
                        .into());
                }
            }
            let ready = first_readable(&[self.peers[index].source(), self.child.end_notice()], deadline)?;
            match ready {
                Some(0) if self.peers[index].receive() => {}
                Some(0) => return Err(self.death(index)?.into()),
                Some(_) => return Err(self.death(0)?.into()),
                None => return Ok(None),
            }
        }
    }

    pub fn await_report(&mut self, index: usize) -> Flow<()> {
        if self.poll_report(index, Instant::now() + self.timeout)? { Ok(()) } else { Err(self.hang().into()) }
    }

    /// Whether a process has reported its threads by the deadline.
    pub fn poll_report(&mut self, index: usize, deadline: Instant) -> Flow<bool> {
        while let Some(message) = self.poll(index, deadline)? {
            if let Message::Checkpoint { truth, .. } = message {
                self.peers[index].truth = truth;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Under Yama scope 1, only the process that we started has named us as its tracer so far.
    pub fn admit_subjects(&mut self, unprivileged: bool) -> Flow<()> {
        for index in 0..self.peers.len() {
            let peer = &mut self.peers[index];
            if !std::mem::replace(&mut peer.admitted, true)
                && peer.pid != self.child.pid()
                && system::yama_scope() == Some(1)
                && (unprivileged || !system::may_trace_anything())
            {
                peer.order(Order::Admit);
                self.await_report(index)?;
            }
        }
        Ok(())
    }

    pub fn hang(&self) -> Failure {
        let waited = humantime::format_duration(self.timeout);
        self.failure(Outcome::TargetHang, "the target stopped making progress")
            .detail(format!("it said nothing for {waited}"))
    }

    /// A process has closed its line, or the one that we started has ended.
    pub fn death(&mut self, index: usize) -> Result<Failure> {
        if index > 0 && !self.child.has_ended()? {
            let pid = self.peers[index].pid;
            return Ok(self.failure(Outcome::TargetCrash, "a worker died").detail(format!("it was process {pid}")));
        }
        let Some(ending) = self.child.wait(Instant::now() + self.timeout)? else { return Ok(self.hang()) };
        let Finished { stderr, .. } = self.child.end();
        let is_exception = stderr.contains("Traceback (most recent call last):") || stderr.contains("\nSyntaxError:");
        let cause = complaint(&stderr).filter(|_| is_exception).map(|line| format!(": {line}")).unwrap_or_default();
        let last_lines = Vec::from_iter(stderr.lines().rev().take(12)).into_iter().rev().collect::<Vec<_>>().join("\n");
        Ok(self.failure(Outcome::TargetCrash, &format!("the target {ending}{cause}")).detail(last_lines))
    }
}
