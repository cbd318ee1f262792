//! One running target: its folder, its processes, and its channel to each.

use super::channel::{Message, Order, Peer};
use super::printed::Printed;
use super::{Flow, Plan, Remark, Settings};
use crate::chaos::ActiveChaos;
use crate::diagnosis::{Examination, FailureSnapshot, Handlers, MAX_TIMEOUTS, ObservedCrash};
use crate::error::{Context, Result};
use crate::evidence::View;
use crate::model::{Frame, Phase};
use crate::os::{self, Child, Death, Hold, Launcher, OnTerminated, first_readable};
use crate::project::{Environment, Watch};
use crate::recording::{Motion, TargetEvent};
use crate::redaction::Secrets;
use crate::scratch::{PREFIX, Scratch};
use crate::tmpdir;
use std::collections::BTreeSet;
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant, SystemTime};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// A launch that takes this many times as long as any that passed will not pass.
const MAX_SLOWDOWN: u32 = 10;

/// The fields drop in this order: the processes end before their folder goes.
pub struct Launch {
    pub child: Child,
    /// The main process, then its workers.
    pub peers: Vec<Peer>,
    pub step: Option<usize>,
    pub phase: Phase,
    pub timeout: Duration,
    /// From its start: the user's, or one that launches which passed have given.
    pub deadline: Option<Duration>,
    /// Whether its code is the user's, and whole. Any other is given no more than [`MAX_TIMEOUTS`].
    pub is_users_own: bool,
    pub settings: Settings,
    pub started: SystemTime,
    pub working_folder: PathBuf,
    pub secrets: Secrets,
    pub printed: Printed,
    pub handlers: Handlers,
    /// The processes of a command that a signal killed.
    pub deaths: Vec<Death>,
    pub is_command: bool,
    /// Whether the watch for crashes has made way for the subject, or for the checks of an attach.
    pub is_attached_to: bool,
    /// The crash that explains its failure.
    pub crash: Option<Arc<ObservedCrash>>,
    /// Of a hang.
    pub examination: Option<Arc<Examination>>,
    pub failure_snapshot: Option<FailureSnapshot>,
    pub chaos: Option<ActiveChaos>,
    /// Notes which files it uses, if it may become a bundle.
    pub file_watch: Option<Watch>,
    listener: UnixListener,
    folder: Scratch,
}

impl Launch {
    pub fn start(plan: &Plan, settings: Settings) -> Result<Self> {
        let scenario = &plan.case.scenario;
        let folder = Scratch::inside(&tmpdir::choose(plan.scratch.as_deref()), PREFIX)?;
        let listener = UnixListener::bind(folder.path().join("channel")).on("listen in", folder.path())?;
        let choices = settings.chaos.choices(settings.seed, scenario);
        let hook = choices.map_or(Ok(None), |choices| choices.hook_folder())?;
        let mut command = plan.command(folder.path(), settings.seed, hook)?;
        let chaos = choices.map(|choices| ActiveChaos::start(choices, settings.seed, &mut command, folder.path()));
        let chaos = chaos.transpose()?;
        let printed = Printed::default();
        let environment = Environment { scenario, python: plan.python.plain() };
        let file_watch = settings.thorough.then(|| Watch::begin(environment)).flatten();
        let tap = printed.tap(scenario.command().and_then(|command| command.fail_on.clone()));
        let (unprivileged, tap) = (scenario.unprivileged, Some(&tap));
        let confinement = plan.confinement.as_deref();
        // A worker's crash is a failure only of a command. Any other program may expect it, and wait for it.
        let crash_watch = Some(match (settings.hold, scenario.is_command()) {
            (false, _) => Hold::Nothing,
            (true, false) => Hold::Root,
            (true, true) => Hold::Any,
        });
        let learned = plan.learned.clone();
        // A script that is still running at the end of its `duration` is meant to be.
        let is_command = scenario.is_command();
        let on_terminated: OnTerminated = Arc::new(move |process| {
            if is_command {
                learned.lock().unwrap_or_else(PoisonError::into_inner).remark(Remark::Terminated(process));
            }
        });
        // What a confined program would clean up is discarded anyway.
        let may_clean_up = (is_command || scenario.is_script()) && confinement.is_none();
        let timeout = settings.timeout.or(scenario.timeout.map(|period| period.0)).unwrap_or(DEFAULT_TIMEOUT);
        let longest_pass = plan.learned().longest_pass.filter(|_| !scenario.confined);
        let learned_deadline = longest_pass.map(|time| (time * MAX_SLOWDOWN).max(timeout * MAX_TIMEOUTS));
        let launcher = Launcher {
            folder: Some(folder.path()),
            unprivileged,
            tap,
            confinement,
            crash_watch: crash_watch.filter(|_| !settings.unwatched),
            passes_input: is_command && settings.passes_input,
            on_terminated: may_clean_up.then_some(&on_terminated),
            ..Launcher::default()
        };
        let started = SystemTime::now();
        let working_folder = command.get_current_dir().unwrap_or(folder.path()).into();
        let secrets = plan.case.secrets();
        let child = launcher.spawn(command)?;
        if let Some(watch) = &file_watch {
            watch.follow(child.keeper());
        }
        Ok(Self {
            started,
            working_folder,
            secrets,
            child,
            peers: Vec::new(),
            step: None,
            phase: Phase::Start,
            timeout,
            deadline: settings.deadline.or(learned_deadline),
            is_users_own: !scenario.confined && (is_command || scenario.origin.file.is_some()),
            settings,
            printed,
            handlers: Handlers::default(),
            deaths: Vec::new(),
            is_command,
            is_attached_to: false,
            crash: None,
            examination: None,
            failure_snapshot: None,
            chaos,
            file_watch,
            listener,
            folder,
        })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn view(&self, index: usize, label: &str) -> Option<View> {
        View::of_process(self.peers.get(index)?.pid, label.into(), self.folder())
    }

    /// The ids of its processes and threads.
    pub fn ids(&self) -> Vec<u32> {
        let threads =
            self.peers.iter().flat_map(|peer| &peer.truth.threads).flat_map(|thread| thread.tids.iter().copied());
        self.peers.iter().map(|peer| peer.pid).chain(threads).chain([self.child.pid()]).collect()
    }

    /// Forgets what was seen at the last checkpoint. While a sampler is attached, a tracer may be the subject.
    pub fn begin_checkpoint(&mut self, is_nothing_attached: bool) {
        for peer in &mut self.peers {
            peer.motion = Motion::default();
            if is_nothing_attached {
                peer.own_tracer = os::thread(peer.pid, peer.pid).and_then(|thread| thread.tracer);
            }
        }
    }

    /// Asks the main process which of these frames name no function of its code.
    pub fn find_nonexistent<'f>(&mut self, frames: impl Iterator<Item = &'f Frame>) -> Flow<Option<Vec<Frame>>> {
        let functions: BTreeSet<_> = frames.filter_map(|frame| Some((&frame.function, frame.file.as_ref()?))).collect();
        let question = self.folder().join("functions.json");
        std::fs::write(&question, serde_json::json!(functions).to_string()).on("write", &question)?;
        self.peers[0].order(Order::FindFunctions);
        let answer = self.message(0)?;
        let Message::Nonexistent { frames } = answer else { return Ok(None) };
        self.await_report(0)?;
        Ok(Some(frames))
    }

    /// Lets the target run until it is at a checkpoint, or has begun its script.
    pub fn next_message(&mut self) -> Flow<Message> {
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
        let ready = self.patiently(|launch, deadline| {
            Ok(first_readable(&[launch.listener.as_fd(), launch.child.end_notice()], deadline)?)
        })?;
        if ready != 0 {
            return Err(self.death(0));
        }
        let (stream, _) = self.listener.accept().doing("accept the target's call")?;
        match Peer::new(stream, self.timeout)? {
            Some(peer) => self.peers.push(peer),
            None => return Err(self.death(0)),
        }
        Ok(())
    }

    fn message(&mut self, index: usize) -> Flow<Message> {
        self.patiently(|launch, deadline| launch.poll(index, deadline))
    }

    /// The next message of one process, or `None` at the deadline. That it died or gave up ends the trial.
    pub fn poll(&mut self, index: usize, deadline: Instant) -> Flow<Option<Message>> {
        loop {
            match self.peers[index].take() {
                Ok(Some(Message::Unmet { reason })) => {
                    return Err(self.stop_for(TargetEvent::Unmet { reason }));
                }
                Ok(Some(Message::Skip { reason })) => {
                    return Err(self.stop_for(TargetEvent::Skipped { reason }));
                }
                Ok(Some(Message::Handlers { owners })) => {
                    let when = self.step.map_or("at a checkpoint".into(), |step| format!("after step {step}"));
                    if index == 0 {
                        self.handlers.note(owners, if self.phase == Phase::Start { "at the start" } else { &when });
                    }
                    continue;
                }
                Ok(Some(Message::Hello { .. })) => continue,
                Ok(Some(message)) => return Ok(Some(message)),
                Ok(None) => {}
                Err(problem) => return Err(self.stop_for(TargetEvent::Garbled { problem })),
            }
            let ready = first_readable(&[self.peers[index].source(), self.child.end_notice()], deadline)?;
            match ready {
                Some(0) if self.peers[index].receive() => {}
                Some(0) => return Err(self.death(index)),
                Some(_) => return Err(self.death(0)),
                None => return Ok(None),
            }
        }
    }

    pub fn await_report(&mut self, index: usize) -> Flow<()> {
        self.patiently(|launch, deadline| Ok(launch.poll_report(index, deadline)?.then_some(())))
    }

    /// Whether a process has reported its threads by the deadline.
    pub fn poll_report(&mut self, index: usize, deadline: Instant) -> Flow<bool> {
        while let Some(message) = self.poll(index, deadline)? {
            if let Message::Checkpoint { truth, .. } = message {
                self.peers[index].truth = *truth;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Under Yama scope 1, only the process that we started has named us as its tracer so far. If a subject
    /// `follows_children`, even that one is asked, so that its forks admit the subject from their start.
    pub fn admit_subjects(&mut self, unprivileged: bool, follows_children: bool) -> Flow<()> {
        for index in 0..self.peers.len() {
            let peer = &mut self.peers[index];
            let is_new = !peer.admitted;
            peer.admitted = true;
            if is_new
                && (follows_children || peer.pid != self.child.pid())
                && os::yama_scope() == Some(1)
                && (unprivileged || !os::may_trace_anything())
            {
                peer.order(Order::Admit);
                self.await_report(index)?;
            }
        }
        Ok(())
    }
}
