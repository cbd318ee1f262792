//! A subject that stays attached while the scenario moves on.

use super::channel::{Mode, Order};
use super::judge::{self, Mismatch};
use super::run::Run;
use super::session::Session;
use super::truth::{Kind, Truth};
use super::{Exchange, Flow};
use crate::os::{self, Ending, interrupt, signal};
use crate::outcome::{Failure, Outcome, Phase};
use crate::stats::Rate;
use crate::subject::{Claim, Sampling, Stack};
use crate::text::without_colours;
use latchrig_reader::target::Process;
use nix::sys::signal::Signal;
use std::time::{Duration, Instant};

const GLANCE: Duration = Duration::from_millis(10);
/// A sampler that never sleeps has surely taken a sample once it has computed for this long.
const ENOUGH_WORK: Duration = Duration::from_millis(300);
/// Without a `ready` line, a sampler counts as attached once it has slept this often.
const WAITS_WHEN_READY: u64 = 10;
const STOPS_PER_ROUND: u32 = 5;

pub struct Sampler {
    run: Run,
    rate: u64,
    samples: u64,
    /// Of each process that it follows, at each checkpoint.
    truths: Vec<Truth>,
}

impl Sampler {
    pub fn abandon(mut self) -> Exchange {
        self.run.end();
        self.run.exchange
    }
}

/// How often a tree of processes has slept, and how long it has computed.
fn progress(root: u32) -> (u64, Duration) {
    let tree: Vec<_> = std::iter::once(root).chain(Process::descendants(root)).collect();
    let most_waits = tree.iter().flat_map(|&pid| os::threads(pid)).map(|thread| thread.waits).max();
    (most_waits.unwrap_or(0), tree.into_iter().map(os::cpu_time).sum())
}

impl Session<'_> {
    pub fn await_sampler(&mut self, run: &mut Run, sampling: &Sampling) -> Flow<()> {
        let Some(ready) = &sampling.ready else { return self.let_work(run, WAITS_WHEN_READY, Duration::ZERO) };
        let deadline = Instant::now() + self.subject_timeout();
        while !ready.0.is_match(&run.child.output()) && run.child.wait(Instant::now() + GLANCE)?.is_none() {
            if Instant::now() >= deadline {
                let hang = self.launch.failure(Outcome::Hang, "the sampler did not attach");
                self.end_after(run, |_| Err(hang.into()))?;
            }
        }
        Ok(())
    }

    /// Time alone proves nothing on a loaded machine, so the sampler must also be seen to get on.
    fn let_work(&mut self, run: &mut Run, waits: u64, at_least: Duration) -> Flow<()> {
        let (start, (first_waits, first_work)) = (Instant::now(), progress(run.child.pid()));
        let mut wake = start + at_least;
        while run.child.wait(wake)?.is_none() && start.elapsed() < at_least + self.subject_timeout() {
            let (now_waits, work) = progress(run.child.pid());
            if now_waits >= first_waits + waits || work >= first_work + ENOUGH_WORK.max(at_least) {
                break;
            }
            wake = Instant::now() + GLANCE;
        }
        Ok(())
    }

    pub fn sample_here(&mut self, mode: Mode, rounds: u32, is_final: bool) -> Flow<()> {
        let (scenario, manifest) = (&self.plan.case.scenario, self.plan.tool.manifest());
        let (Some((rate, samples)), Some(sampling)) = (scenario.sampling(), &manifest.sample) else {
            return Err(self.launch.failure(Outcome::Unmet, "a sampler needs a `keep_attached` step").into());
        };
        self.launch.phase = Phase::Sample;
        let follows = scenario.checks.contains(&Claim::Subprocesses);
        // From the first sample to the last, the target then does nothing but what the truth allows.
        let is_only_checkpoint = self.sampler.is_none() && is_final;
        let mut sampler = match self.sampler.take() {
            Some(sampler) => sampler,
            None => {
                let (command, pid) = if follows {
                    (&sampling.subprocesses, self.launch.child.pid())
                } else {
                    (&sampling.command, self.launch.peers[0].pid)
                };
                let mut run = self.start_subject(command, pid, rate)?;
                self.await_sampler(&mut run, sampling)?;
                Sampler { run, rate, samples, truths: Vec::new() }
            }
        };
        let followed = self.launch.peers.iter().take(if follows { usize::MAX } else { 1 });
        sampler.truths.extend(followed.map(|peer| peer.truth.clone()));
        let interval = Duration::from_secs_f64(1.0 / sampler.rate as f64);
        let worked = self.let_work(&mut sampler.run, sampler.samples, interval.mul_f64(sampler.samples as f64));
        let worked = worked.and_then(|()| match mode {
            Mode::StopAndContinue => (0..rounds * STOPS_PER_ROUND).try_for_each(|_| self.stop_and_continue(interval)),
            _ => Ok(()),
        });
        if worked.is_err() || !is_final {
            self.sampler = Some(sampler);
            return worked;
        }
        self.finish(sampler, sampling, is_only_checkpoint)
    }

    fn stop_and_continue(&mut self, interval: Duration) -> Flow<()> {
        let (pid, launch) = (self.launch.peers[0].pid, &mut self.launch);
        interrupt::sleep_until(Instant::now() + interval.mul_f64(self.random.f64()))?;
        signal(pid, Signal::SIGSTOP);
        // A first answer may slip out while another thread has yet to take the signal.
        for patience in [interval * 4, Duration::from_secs(1)] {
            launch.peers[0].order(Order::Ping);
            if !launch.poll_report(0, Instant::now() + patience)? {
                signal(pid, Signal::SIGCONT);
                return launch.await_answer(0);
            }
            interrupt::sleep_until(Instant::now() + Duration::from_millis(250))?;
        }
        Err(launch.failure(Outcome::Harm, "a stopped target was resumed").into())
    }

    fn finish(&mut self, sampler: Sampler, sampling: &Sampling, strict: bool) -> Flow<()> {
        let Sampler { mut run, truths, .. } = sampler;
        if !run.child.has_ended()? {
            signal(run.child.pid(), Signal::SIGINT);
        }
        let finished = run.child.wait_within_limit(Instant::now() + self.subject_timeout())?.is_some();
        run.exchange.truth = truths.last().cloned().unwrap_or_default();
        let processes = if finished { self.launch.peers.len() } else { 0 };
        let answer = self
            .end_after(&mut run, |session| (0..processes).try_for_each(|index| session.launch.check_health(index)))?;
        let mut exchange = run.exchange;
        // To pass the signal on, once the work is saved, is the proper way to end on SIGINT.
        if exchange.finished.ending == Some(Ending::Signal(Signal::SIGINT as i32)) {
            exchange.finished.ending = sampling.success.first().map(|&status| Ending::Status(status));
        }
        let verdict = self.check_ending(&exchange.finished, &sampling.success).and_then(|()| {
            let stacks = sampling.output.stacks(&answer);
            exchange.reported =
                stacks.map_err(|problem| self.wrong(Mismatch::new("the answer cannot be read", problem)))?;
            unseen(&truths, &exchange.reported).map_or(Ok(()), |mismatch| Err(self.wrong(mismatch)))
        });
        if strict && verdict.is_ok() {
            self.count_samples(&truths, &exchange, sampling);
        }
        self.trial.evidence.exchange = Some(exchange);
        Ok(verdict?)
    }

    fn count_samples(&mut self, truths: &[Truth], exchange: &Exchange, sampling: &Sampling) {
        let output = without_colours(&format!("{}\n{}", exchange.finished.stderr, exchange.finished.stdout));
        self.trial.rates.error.add(failed_samples(sampling, &output).unwrap_or_default());
        if truths.iter().flat_map(|truth| &truth.threads).any(|thread| thread.kind == Kind::Other) {
            return;
        }
        let mut commonest: Option<&Stack> = None;
        for stack in &exchange.reported {
            let is_false = !truths.iter().any(|truth| allows(truth, stack));
            self.trial.rates.wrong.add(Rate { count: if is_false { stack.count } else { 0 }, of: stack.count });
            if is_false && commonest.is_none_or(|known| known.count < stack.count) {
                commonest = Some(stack);
            }
        }
        let example = |stack: &Stack| {
            Failure::new(Outcome::Wrong, Phase::Sample, "a stack that no thread can have")
                .detail(judge::summary(&stack.frames))
        };
        self.example = commonest.map(example);
    }
}

fn allows(truth: &Truth, stack: &Stack) -> bool {
    truth.is_possible(&stack.frames)
        || truth.threads.iter().any(|thread| {
            judge::are_same(&thread.frames, &stack.frames)
                || judge::are_same(&truth.joined(thread.ident), &stack.frames)
        })
}

/// The sampler had time at each checkpoint, so each stack that stood still there must be in its answer.
fn unseen(truths: &[Truth], stacks: &[Stack]) -> Option<Mismatch> {
    if stacks.is_empty() {
        return Some(Mismatch::new("no stack was reported", ""));
    }
    let is_seen = |frames: &[_]| stacks.iter().any(|stack| judge::are_same(frames, &stack.frames));
    truths.iter().find_map(|truth| {
        let thread = truth.threads.iter().find(|thread| match thread.kind {
            Kind::Parked => !is_seen(&thread.frames) && !is_seen(&truth.joined(thread.ident)),
            Kind::Busy => !stacks.iter().any(|stack| truth.is_possible(&stack.frames)),
            Kind::Other | Kind::Gone => false,
        })?;
        let frames: Vec<_> = thread.frames.iter().take(8).map(ToString::to_string).collect();
        Some(Mismatch::new("a stack that lasted is in no sample", format!("{thread}: {}", frames.join(" < "))))
    })
}

/// Tools exit 0 with most of their samples lost, and say so only in a line of text.
fn failed_samples(sampling: &Sampling, output: &str) -> Option<Rate> {
    let found = sampling.errors.as_ref()?.0.captures(output)?;
    let number = |name| found.name(name)?.as_str().replace(',', "").parse::<f64>().ok();
    let total = number("total").or_else(|| Some(number("good")? + number("failed")?)).or(number("good"))?;
    let failed = number("failed").or_else(|| Some(number("percent")? * total / 100.0))?;
    Some(Rate { count: failed.round() as u64, of: total as u64 })
}
