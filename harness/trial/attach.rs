//! One attach to one process, and the verdict on it.

use super::judge::{self, Mismatch, Names};
use super::session::Session;
use super::truth::Kind;
use super::{Exchange, Flow};
use crate::os::{self, State, interrupt, signal};
use crate::outcome::{Failure, Outcome};
use crate::subject::{Claim, Shape};
use nix::sys::signal::Signal;
use std::time::{Duration, Instant};

/// How often a mismatch must come back before a thread that we do not control is no excuse for it.
const CONFIRMATIONS: u32 = 3;
const WATCH: Duration = Duration::from_millis(200);

impl Session<'_> {
    pub fn wrong(&self, mismatch: Mismatch) -> Failure {
        Failure::new(Outcome::Wrong, self.launch.phase, mismatch.message).detail(mismatch.detail)
    }

    pub fn attach_and_judge(&mut self, index: usize, stopped: bool) -> Flow<()> {
        let mut doubts = 0;
        let verdict = loop {
            let (exchange, verdict) = self.attach_once(index, stopped)?;
            match verdict {
                Ok(Some(mismatch))
                    if mismatch.doubtful && doubts < CONFIRMATIONS && self.watch_strangers(index, &exchange)? =>
                {
                    doubts += 1
                }
                Ok(None) => break None,
                Ok(Some(mismatch)) => break Some((exchange, self.wrong(mismatch))),
                Err(failure) => break Some((exchange, failure)),
            }
        };
        self.count(verdict)
    }

    /// In a racy scenario a wrong answer or an error only counts towards a rate. Otherwise it ends the trial.
    pub fn count(&mut self, verdict: Option<(Exchange, Failure)>) -> Flow<()> {
        let outcome = verdict.as_ref().map_or(Outcome::Pass, |(_, failure)| failure.outcome());
        let is_counted = self.plan.case.scenario.racy.is_some()
            && matches!(outcome, Outcome::Pass | Outcome::Wrong | Outcome::Error);
        if is_counted {
            self.trial.rates.error.record(outcome == Outcome::Error);
            if outcome != Outcome::Error {
                self.trial.rates.wrong.record(outcome == Outcome::Wrong);
            }
        }
        let Some((exchange, failure)) = verdict else { return Ok(()) };
        if !is_counted {
            self.trial.evidence.exchange = Some(exchange);
            return Err(failure.into());
        }
        if self.example.as_ref().is_none_or(|example| example.outcome() == Outcome::Error && outcome == Outcome::Wrong)
        {
            (self.trial.evidence.exchange, self.example) = (Some(exchange), Some(failure));
        }
        Ok(())
    }

    fn attach_once(&mut self, index: usize, stopped: bool) -> Flow<(Exchange, Result<Option<Mismatch>, Failure>)> {
        let manifest = self.plan.tool.manifest();
        if stopped {
            self.launch.stop(index)?;
        }
        let mut run = self.start_subject(&manifest.command, self.launch.peers[index].pid, 0)?;
        run.exchange.truth = self.launch.peers[index].truth.clone();
        let finished = run.child.wait_within_limit(Instant::now() + self.subject_timeout())?.is_some();
        let answer = self.end_after(&mut run, |session| match (finished, stopped) {
            // What state the target is in says nothing of a subject that we cut short. That it has died does.
            (false, _) => session.launch.poll(index, Instant::now()).map(drop),
            (true, true) => session.launch.resume(index).and_then(|()| session.launch.check_health(index)),
            (true, false) => session.launch.check_health(index),
        })?;
        let mut exchange = run.exchange;
        let verdict = self
            .check_ending(&exchange.finished, &manifest.success)
            .map(|()| self.compare(index, &answer, &mut exchange));
        Ok((exchange, verdict))
    }

    fn compare(&self, index: usize, answer: &str, exchange: &mut Exchange) -> Option<Mismatch> {
        let (manifest, truth) = (self.plan.tool.manifest(), &exchange.truth);
        match manifest.output.shape() {
            Shape::Script => {
                let ran_here = truth.threads.iter().any(|thread| thread.ident.to_string() == answer);
                (!ran_here).then(|| Mismatch::new("the script did not run in the target", ""))
            }
            Shape::Tasks => {
                let listed: std::collections::HashSet<_> = manifest.output.tasks(answer).into_iter().collect();
                let missing = truth.tasks.iter().find(|task| !listed.contains(*task));
                missing.map(|task| Mismatch::new("a task is missing", format!("{task} is not listed")))
            }
            Shape::Stacks => {
                exchange.reported = match manifest.output.stacks(answer) {
                    Ok(stacks) => stacks,
                    Err(problem) => return Some(Mismatch::new("the answer cannot be read", problem)),
                };
                let names = match () {
                    () if self.plan.case.scenario.checks.contains(&Claim::ThreadNames) => Names::All,
                    () if manifest.has_claim(Claim::ThreadNames) => Names::AllButMain,
                    () => Names::None,
                };
                judge::stacks(truth, &exchange.reported, &self.launch.peers[index].restless, names)
            }
        }
    }

    /// Watches the threads that the rig does not control, with nothing attached, and marks those that move.
    /// Returns whether there are any, and so whether the last answer deserves the benefit of the doubt.
    fn watch_strangers(&mut self, index: usize, exchange: &Exchange) -> Flow<bool> {
        let peer = &self.launch.peers[index];
        let strangers = || {
            let ours = peer
                .truth
                .threads
                .iter()
                .filter(|thread| thread.kind != Kind::Other)
                .flat_map(|thread| thread.tids.first());
            let (ours, mut threads): (Vec<_>, _) = (ours.collect(), os::threads(peer.pid));
            threads.retain(|thread| !ours.contains(&&thread.tid));
            threads
        };
        let before = strangers();
        if before.is_empty() {
            // One that has just ended was there when the truth was told.
            return Ok(exchange.truth.threads.iter().any(|thread| thread.kind == Kind::Other));
        }
        interrupt::sleep_until(Instant::now() + WATCH)?;
        let after = strangers();
        let is_still =
            |tid: u32| after.iter().any(|now| now.tid == tid && now.state.is_waiting() && before.contains(now));
        let all_still = after.iter().all(|thread| is_still(thread.tid));
        let others = peer.truth.threads.iter().filter(|thread| thread.kind == Kind::Other);
        let restless = others.filter(|thread| !thread.tids.first().map_or(all_still, |&tid| is_still(tid)));
        let restless: Vec<_> = restless.map(|thread| thread.ident).collect();
        self.launch.peers[index].restless.extend(restless);
        self.launch.check_health(index).map(|()| true)
    }

    /// Kills the subject at the worst time: when it has the target stopped, if it ever has.
    pub fn attach_and_kill(&mut self, index: usize) -> Flow<()> {
        const SAMPLER_LOOKS: Duration = Duration::from_millis(100);
        let (manifest, pid) = (self.plan.tool.manifest(), self.launch.peers[index].pid);
        let mut run = self.start_subject(
            manifest.sample.as_ref().map_or(&manifest.command, |sample| &sample.command),
            pid,
            1000,
        )?;
        let mut deadline = Instant::now() + self.subject_timeout();
        if let Some(sampling) = &manifest.sample {
            self.await_sampler(&mut run, sampling)?;
            deadline = Instant::now() + SAMPLER_LOOKS;
            interrupt::sleep_until(Instant::now() + Duration::from_micros(self.random.u64(..2000)))?;
        }
        let is_held =
            || os::thread(pid, pid).is_some_and(|thread| thread.state == State::Stopped || thread.tracer.is_some());
        while !is_held() && !run.child.has_ended()? && Instant::now() < deadline {
            std::thread::yield_now();
        }
        let ended_by_itself = run.child.has_ended()?;
        if !ended_by_itself {
            signal(run.child.pid(), Signal::SIGKILL);
        }
        run.end();
        self.end_after(&mut run, |session| session.launch.check_health(index))?;
        let success = manifest.sample.as_ref().map_or(&manifest.success, |sample| &sample.success);
        match self.check_ending(&run.exchange.finished, success) {
            Err(failure) if ended_by_itself => self.count(Some((run.exchange, failure))),
            _ => Ok(()),
        }
    }
}
