//! Attaching to a user's own program while it runs.
//!
//! The truth is exact at the checkpoints as it starts and as it exits. In between, an answer need only be plausible.

use super::channel::Message;
use super::judge::{self, Mismatch};
use super::session::Session;
use super::truth::Possible;
use super::{Exchange, Flow, Stop};
use crate::os::Ending;
use crate::outcome::{Failure, Outcome, Phase};
use crate::subject::{Frame, Shape, Stack};
use std::time::{Duration, Instant};

const DEFAULT_DURATION: Duration = Duration::from_secs(3);
/// How long a script that is ending may take to say so, before a failed attach is held against the subject.
const FAREWELL: Duration = Duration::from_millis(250);
/// For a stack that is not the script's, since the script's own exit handlers look like that.
const LONG_FAREWELL: Duration = Duration::from_secs(5);
const UNROOTED: &str = "no stack starts in the script";

/// What the script is doing, as far as its line to us shows.
enum News {
    Running,
    Said(Message),
    Ended,
}

impl Session<'_> {
    /// Returns the checkpoint at which the script exits, or `None` if the trial is over without one.
    pub fn follow_script(&mut self, functions: &[Possible]) -> Flow<Option<Message>> {
        let duration = self.plan.case.scenario.duration().map_or(DEFAULT_DURATION, |period| period.0);
        let end = Instant::now() + self.imitated_dwell().unwrap_or(duration);
        // An injected script runs at a time of the target's choosing, so only a checkpoint can tell whether it did.
        let attaches = self.imitating.is_none() && self.plan.tool.manifest().output.shape() == Shape::Stacks;
        while Instant::now() < end {
            let verdict = if attaches { self.attach_in_passing(functions)? } else { None };
            let patience = match (attaches, &verdict) {
                (false, _) => end,
                (true, Some((_, failure))) if failure.signature.message == UNROOTED => Instant::now() + LONG_FAREWELL,
                (true, Some(_)) => Instant::now() + FAREWELL,
                (true, None) => Instant::now(),
            };
            match self.news(patience)? {
                News::Said(message) => return Ok(Some(message)),
                News::Ended => return Ok(None),
                News::Running => {
                    self.launch.phase = Phase::Attach;
                    self.count(verdict)?;
                }
            }
        }
        Ok(None)
    }

    fn news(&mut self, deadline: Instant) -> Flow<News> {
        self.launch.phase = Phase::Run;
        match self.launch.poll(0, deadline) {
            Ok(message) => Ok(message.map_or(News::Running, News::Said)),
            // It left by `os._exit` or `exec`, without the usual farewell.
            Err(Stop::Failure(_)) if self.launch.child.wait(Instant::now())? == Some(Ending::Status(0)) => {
                Ok(News::Ended)
            }
            Err(stop) => Err(stop),
        }
    }

    pub fn await_exit(&mut self) -> Flow<()> {
        match self.launch.patiently(|launch, deadline| Ok(launch.child.wait(deadline)?))? {
            Ending::Status(0) => Ok(()),
            _ => Err(self.launch.death(0)?.into()),
        }
    }

    fn attach_in_passing(&mut self, functions: &[Possible]) -> Flow<Option<(Exchange, Failure)>> {
        self.launch.phase = Phase::Attach;
        let manifest = self.plan.tool.manifest();
        let mut run = self.start_subject(&manifest.command, self.launch.peers[0].pid, 0)?;
        let finished = run.child.wait_within_limit(Instant::now() + self.subject_timeout())?.is_some();
        let answer =
            self.end_after(&mut run, |session| if finished { session.launch.check_released(0) } else { Ok(()) })?;
        let mut exchange = run.exchange;
        let verdict = self.check_ending(&exchange.finished, &manifest.success).and_then(|()| {
            let stacks = manifest.output.stacks(&answer);
            exchange.reported =
                stacks.map_err(|problem| self.wrong(Mismatch::new("the answer cannot be read", problem)))?;
            implausible(functions, &exchange.reported).map_or(Ok(()), |mismatch| Err(self.wrong(mismatch)))
        });
        match verdict {
            // No race with the script's exit explains a subject that hangs or cannot start.
            Err(failure) if matches!(failure.outcome(), Outcome::Hang | Outcome::Skip) => {
                self.count(Some((exchange, failure))).map(|()| None)
            }
            verdict => Ok(verdict.err().map(|failure| (exchange, failure))),
        }
    }
}

/// `functions` are those of the script's own file, its module first.
fn implausible(functions: &[Possible], stacks: &[Stack]) -> Option<Mismatch> {
    let file = &functions.first()?.frames.first()?.file;
    // A path that was cut short may as well be that of another file of the same name.
    let is_in_script = |frame: &&Frame| frame.file.as_ref() == Some(file);
    let is_known = |frame: &Frame| functions.iter().any(|function| function.allows(std::slice::from_ref(frame)));
    if stacks.is_empty() {
        return Some(Mismatch::new("no stack was reported", ""));
    }
    if let Some(frame) =
        stacks.iter().flat_map(|stack| &stack.frames).filter(is_in_script).find(|frame| !is_known(frame))
    {
        return Some(Mismatch::new("a frame is at a place that the script does not have", frame.to_string()));
    }
    let is_rooted =
        |stack: &Stack| stack.frames.last().is_some_and(|root| functions[0].allows(std::slice::from_ref(root)));
    // Once its last line has run, the main thread waits for the others.
    let is_winding_up = |stack: &Stack| stack.frames.last().is_some_and(|root| root.function.ends_with("_shutdown"));
    if stacks.iter().any(|stack| is_rooted(stack) || is_winding_up(stack)) {
        return None;
    }
    Some(Mismatch::new(UNROOTED, judge::summary(&stacks[0].frames)))
}
