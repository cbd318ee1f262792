//! Following a program that has a channel to us: one made of steps, or a user's script.
//!
//! A script has a checkpoint as it starts and another as it exits. In between, the subject attaches in passing.

use super::Plan;
use super::channel::{Message, Order};
use super::flow::{Flow, Stop};
use super::follower::{Follower, Opportunity};
use super::target::Launch;
use crate::trial::model::{Phase, Possible};
use crate::trial::recording::TruthSource;
use latchrig_inspect::os::Ending;
use std::time::{Duration, Instant};

const DEFAULT_SCRIPT_TIME: Duration = Duration::from_secs(3);

pub struct RiggedFollower {
    attaches_in_passing: bool,
    /// How long a script that does not end is followed.
    script_time: Duration,
    stage: Stage,
}

enum Stage {
    /// It will send a message next.
    Running,
    AtCheckpoint(AfterCheckpoint),
    InScript {
        functions: Vec<Possible>,
        until: Instant,
    },
    /// The script has ended, and sent this.
    ScriptEnded(Message),
    Over,
}

#[derive(Clone, Copy)]
enum AfterCheckpoint {
    Continue,
    /// It is the checkpoint at which a script exits.
    Exit,
}

impl RiggedFollower {
    /// `longest` is how long a control lets a script run, in place of the scenario's `duration`.
    pub fn new(plan: &Plan, attaches_in_passing: bool, longest: Option<Duration>) -> Self {
        let given = plan.case.scenario.duration().map_or(DEFAULT_SCRIPT_TIME, |period| period.0);
        let script_time = longest.map_or(given, |longest| longest.min(given + given / 2));
        Self { attaches_in_passing, script_time, stage: Stage::Running }
    }

    /// The stage that a message leads to, and the opportunity that it gives.
    fn take_in(&mut self, launch: &mut Launch, message: Message, after: AfterCheckpoint) -> Option<Opportunity> {
        match message {
            Message::Checkpoint { mode, r#final, truth } => {
                launch.peers[0].truth = *truth;
                self.stage = if r#final { Stage::Over } else { Stage::AtCheckpoint(after) };
                return Some(Opportunity::Checkpoint { mode, is_final: r#final });
            }
            Message::Running { functions } => {
                self.stage = Stage::InScript { functions, until: Instant::now() + self.script_time };
            }
            _ => self.stage = Stage::Running,
        }
        None
    }

    /// Waits for the script to end. Returns whether it did by the deadline.
    fn await_script(&mut self, launch: &mut Launch, deadline: Instant) -> Flow<bool> {
        launch.phase = Phase::Run;
        self.stage = match launch.poll(0, deadline) {
            Ok(None) => return Ok(false),
            Ok(Some(message)) => Stage::ScriptEnded(message),
            // It left by `os._exit` or `exec`, without running its exit handlers.
            Err(Stop::Target(_)) if launch.tree.child.wait(Instant::now())? == Some(Ending::Status(0)) => Stage::Over,
            Err(stop) => return Err(stop),
        };
        Ok(true)
    }
}

impl Follower for RiggedFollower {
    fn next(&mut self, launch: &mut Launch) -> Flow<Option<Opportunity>> {
        loop {
            let stage = std::mem::replace(&mut self.stage, Stage::Over);
            let opportunity = match stage {
                Stage::Over => return Ok(None),
                Stage::Running => {
                    let message = launch.next_message()?;
                    self.take_in(launch, message, AfterCheckpoint::Continue)
                }
                Stage::ScriptEnded(message) => self.take_in(launch, message, AfterCheckpoint::Exit),
                Stage::AtCheckpoint(after) => {
                    launch.phase = Phase::Run;
                    launch.peers[0].order(Order::Continue);
                    match after {
                        AfterCheckpoint::Continue => self.stage = Stage::Running,
                        AfterCheckpoint::Exit => launch.await_exit()?,
                    }
                    None
                }
                Stage::InScript { functions, until } => {
                    let deadline = if self.attaches_in_passing { Instant::now() } else { until };
                    if self.await_script(launch, deadline)? || Instant::now() >= until {
                        continue;
                    }
                    let truth_source = TruthSource::Script { functions: functions.clone() };
                    self.stage = Stage::InScript { functions, until };
                    Some(Opportunity::InPassing { pid: launch.peers[0].pid, truth_source })
                }
            };
            if opportunity.is_some() {
                return Ok(opportunity);
            }
        }
    }

    fn is_ending(&mut self, launch: &mut Launch, patience: Duration) -> Flow<bool> {
        if !matches!(self.stage, Stage::InScript { .. }) {
            return Ok(true);
        }
        self.await_script(launch, Instant::now() + patience)
    }
}
