//! The course of a trial, from checkpoint to checkpoint.

use super::channel::{Message, Mode, Order};
use super::launch::Launch;
use super::sampler::Sampler;
use super::{Flow, Plan, Settings, Stop, Trial, blame};
use crate::dap;
use crate::error::Result;
use crate::evidence::{self, View};
use crate::os::interrupt;
use crate::outcome::{Failure, Outcome, Phase};
use crate::subject::Claim;
use std::time::{Duration, Instant};

const DEFAULT_ATTACHES: u32 = 3;

/// What a control needs to know in order to give the target the same time.
#[derive(Clone, Debug, Default)]
pub struct Course {
    /// How long the target was held at each checkpoint.
    pub dwells: Vec<Duration>,
    /// Whether the subject had been started by the time the trial ended.
    pub touched: bool,
}

/// The fields drop in this order: a tracer must go before its target can.
pub struct Session<'a> {
    pub sampler: Option<Sampler>,
    pub launch: Launch,
    pub plan: &'a Plan,
    pub settings: Settings,
    pub trial: Trial,
    pub course: Course,
    pub random: fastrand::Rng,
    /// One of the failures that a rate counts.
    pub example: Option<Failure>,
    /// In a control, the course to imitate with nothing attached.
    pub imitating: Option<&'a Course>,
}

impl<'a> Session<'a> {
    pub fn attached(plan: &'a Plan, settings: Settings) -> Result<(Trial, Course)> {
        Self::start(plan, settings, None)?.run()
    }

    pub fn control(plan: &'a Plan, settings: Settings, course: &'a Course) -> Result<Option<Failure>> {
        Ok(Self::start(plan, settings, Some(course))?.run()?.0.failure)
    }

    fn start(plan: &'a Plan, settings: Settings, imitating: Option<&'a Course>) -> Result<Self> {
        let (launch, random) = (Launch::start(plan, settings)?, fastrand::Rng::with_seed(settings.seed));
        Ok(Self {
            sampler: None,
            launch,
            plan,
            settings,
            trial: Trial::default(),
            course: Course::default(),
            random,
            example: None,
            imitating,
        })
    }

    fn run(mut self) -> Result<(Trial, Course)> {
        let verdict = self.drive().and_then(|()| self.judge_rates());
        self.trial.duration = self.launch.started.elapsed().unwrap_or_default();
        match verdict {
            Ok(()) => self.trial.evidence = Default::default(),
            Err(Stop::Error(error)) => return Err(error),
            Err(Stop::Failure(failure)) => {
                let detail = self.launch.secrets.hide(&failure.detail);
                let is_evident = failure.outcome().is_failure() && self.imitating.is_none();
                self.trial.failure = Some(Failure { step: self.launch.step, detail, ..failure });
                if is_evident {
                    self.gather_evidence();
                    self.trial.held = self.launch.into_held();
                }
            }
        }
        Ok((self.trial, self.course))
    }

    fn drive(&mut self) -> Flow<()> {
        if self.plan.case.scenario.is_command() {
            return self.follow_command();
        }
        let mut event = self.launch.next_event()?;
        let mut script_has_ended = false;
        loop {
            event = match event {
                Message::Checkpoint { mode, r#final, truth } => {
                    self.launch.peers[0].truth = truth;
                    self.timed(|session| session.checkpoint(mode, r#final))?;
                    if r#final {
                        return Ok(());
                    }
                    self.launch.phase = Phase::Run;
                    self.launch.peers[0].order(Order::Continue);
                    if script_has_ended {
                        return self.await_exit();
                    }
                    self.launch.next_event()?
                }
                Message::Running { functions } => match self.timed(|session| session.follow_script(&functions))? {
                    Some(event) => {
                        script_has_ended = true;
                        event
                    }
                    None => return Ok(()),
                },
                _ => self.launch.next_event()?,
            };
        }
    }

    fn timed<T>(&mut self, work: impl FnOnce(&mut Self) -> Flow<T>) -> Flow<T> {
        let start = Instant::now();
        let result = work(self);
        let waited_in_vain = matches!(&result, Err(Stop::Failure(failure)) if failure.outcome() == Outcome::TargetHang);
        let idle = if waited_in_vain { self.launch.timeout } else { Duration::ZERO };
        self.course.dwells.push(start.elapsed().saturating_sub(idle));
        result
    }

    /// In a control, how long to stay at this point. It errs on the long side, since a target may fail by a timer.
    pub fn imitated_dwell(&self) -> Option<Duration> {
        let dwell = self.imitating?.dwells.get(self.course.dwells.len()).copied().unwrap_or_default();
        Some(dwell + dwell / 2 + Duration::from_millis(50))
    }

    fn checkpoint(&mut self, mode: Mode, is_final: bool) -> Flow<()> {
        let scenario = &self.plan.case.scenario;
        self.launch.admit_subjects(scenario.unprivileged, scenario.checks.contains(&Claim::Subprocesses))?;
        if self.sampler.is_none() {
            self.launch.note_tracers();
        }
        if let Some(dwell) = self.imitated_dwell() {
            interrupt::sleep_until(Instant::now() + dwell)?;
            return (0..self.launch.peers.len()).try_for_each(|index| self.launch.check_health(index));
        }
        let wanted = self.settings.attaches.or(scenario.attaches.map(u32::from)).unwrap_or(DEFAULT_ATTACHES);
        let rounds = if is_final { wanted } else { 1 };
        if mode == Mode::KeepAttached || self.sampler.is_some() {
            self.sample_here(mode, wanted, is_final)?;
        } else {
            self.launch.phase = Phase::Attach;
            let processes = self.launch.peers.len();
            for index in (0..rounds).flat_map(|_| 0..processes) {
                match mode {
                    Mode::AttachAndKill => self.attach_and_kill(index)?,
                    _ => self.attach_and_judge(index, mode == Mode::AttachStopped)?,
                }
            }
        }
        if !is_final && self.example.is_none() {
            self.trial.evidence.last_good = self.launch.view(0, &format!("the last good attach{}", self.whereabouts()));
        }
        Ok(())
    }

    fn whereabouts(&self) -> String {
        let steps = self.plan.case.scenario.steps();
        let step = self.launch.step.and_then(|number| Some((number, steps.get(number.checked_sub(1)?)?)));
        match step {
            Some((number, step)) => {
                format!(", {} step {number} ({step})", if step.is_checkpoint() { "at" } else { "after" })
            }
            None if self.course.dwells.is_empty() && self.plan.case.scenario.is_script() => {
                ", as the script starts".into()
            }
            None => String::new(),
        }
    }

    fn judge_rates(&mut self) -> Flow<()> {
        let (ceilings, rates) = (self.plan.case.scenario.racy.unwrap_or_default(), self.trial.rates);
        let (outcome, message, rate, ceiling) = if rates.wrong.exceeds(ceilings.wrong.0) {
            (Outcome::Wrong, "too many stacks are false", rates.wrong, ceilings.wrong)
        } else if rates.error.exceeds(ceilings.error.0) {
            (Outcome::Error, "too many reads fail", rates.error, ceilings.error)
        } else {
            return Ok(());
        };
        let example =
            self.example.take().map(|first| format!("\nfor example, {}\n{}", first.signature.message, first.detail));
        let detail = format!("{rate}, where {ceiling} is allowed{}", example.unwrap_or_default().trim_end());
        Err(self.launch.failure(outcome, message).detail(detail).into())
    }

    fn gather_evidence(&mut self) {
        let label = format!("the failure{}", self.whereabouts());
        let evidence = &mut self.trial.evidence;
        let blamed = evidence.exchange.as_ref().map(|exchange| exchange.pid);
        let index = self.launch.peers.iter().position(|peer| Some(peer.pid) == blamed).unwrap_or(0);
        // Once a process has gone, its id may be a stranger's.
        if !self.launch.child.has_ended().unwrap_or(true) {
            let pid = self.launch.peers.get(index).map(|peer| peer.pid).or(blamed);
            evidence.failing = pid.and_then(|pid| View::of_process(pid, label, self.launch.folder()));
            // A command's memory holds the user's environment.
            evidence.snapshot = pid.filter(|_| !self.plan.case.scenario.is_command()).and_then(evidence::snapshot);
        }
        if let Some(sampler) = self.sampler.take() {
            evidence.exchange.get_or_insert(sampler.abandon());
        }
        if let Some(exchange) = &mut evidence.exchange {
            exchange.finished = self.launch.without_secrets(std::mem::take(&mut exchange.finished));
        }
        // The stacks of a parked target say nothing about a subject's false answer, and the truth is kept anyway.
        let is_the_subject_s = |failure: &Failure| !blame::is_target_s_trouble(failure);
        if self.launch.settings.hold || !self.trial.failure.as_ref().is_some_and(is_the_subject_s) {
            evidence.scene = self.launch.take_scene();
        }
        let transcript = Some(dap::transcript(self.launch.folder())).filter(|text| !text.is_empty());
        evidence.scene.files.extend(transcript.map(|text| (dap::TRANSCRIPT.into(), self.launch.secrets.hide(&text))));
        (evidence.target, evidence.handlers) = (self.launch.settle_output(), self.launch.handlers.clone());
    }
}
