//! What is kept of a failure for its bundle, beside the recording.

use super::Plan;
use super::target::Launch;
use crate::trial::dap;
use crate::trial::evidence::{View, snapshot};
use crate::trial::model::{Stack, Truth};
use crate::trial::project::{Usage, Watch};
use crate::trial::recording::{TargetEvent, TargetFailure};
use latchrig_base::redaction::Secrets;
use latchrig_base::text::ends;
use latchrig_inspect::diagnosis::{FailureSnapshot, Handlers};
use latchrig_inspect::os::Finished;

#[derive(Debug, Default)]
pub struct Evidence {
    pub last_good: Option<View>,
    pub failing: Option<View>,
    /// The bytes that our reader needs of the target.
    pub snapshot: Option<Vec<u8>>,
    /// The run of the subject that failed, or during which the target did.
    pub exchange: Option<Exchange>,
    pub target: Finished,
    pub failure_snapshot: FailureSnapshot,
    pub handlers: Handlers,
    /// What was taken out of all this, in words that give nothing away.
    pub redacted: Vec<String>,
    pub usage: Usage,
}

/// One run of the subject, with all that it printed.
#[derive(Clone, Debug, Default)]
pub struct Exchange {
    pub pid: u32,
    pub command: Vec<String>,
    pub finished: Finished,
    pub truth: Truth,
    pub reported: Vec<Stack>,
}

/// A target at a checkpoint, before the subject attaches.
#[derive(Debug)]
pub struct Survey {
    /// Of its main process, as is the truth.
    pub view: Option<View>,
    pub truth: Truth,
    pub processes: usize,
}

impl Survey {
    pub(super) fn of(launch: &Launch) -> Self {
        Self { view: launch.view(0, ""), truth: launch.peers[0].truth.clone(), processes: launch.peers.len() }
    }
}

impl Evidence {
    pub(super) fn note_good_attach(&mut self, plan: &Plan, launch: &Launch, is_first_checkpoint: bool) {
        let is_script_starting = is_first_checkpoint && plan.case.scenario.is_script();
        let place = if is_script_starting { ", as the script starts".into() } else { step_reached(plan, launch) };
        self.last_good = launch.view(0, &format!("the last good attach{place}"));
    }

    /// Takes what needs the target alive, and then ends it, unless it is to be held.
    pub(super) fn gather(
        &mut self,
        plan: &Plan,
        launch: &mut Launch,
        wants_snapshot: bool,
        observed: Option<&TargetFailure>,
    ) {
        let attached_to = self.exchange.as_ref().map(|exchange| exchange.pid);
        let peer = launch.peers.iter().find(|peer| Some(peer.pid) == attached_to).or(launch.peers.first());
        let pid = peer.map(|peer| peer.pid).or(attached_to);
        // Once a process has gone, its id may be a stranger's.
        if let Some(pid) = pid.filter(|_| !launch.tree.child.has_ended().unwrap_or(true)) {
            self.failing =
                View::of_process(pid, format!("the failure{}", step_reached(plan, launch)), launch.tree.folder());
            // A command's memory holds the user's environment.
            self.snapshot = if plan.case.scenario.is_command() { None } else { snapshot(pid) };
        }
        if let Some(exchange) = &mut self.exchange {
            exchange.finished = without_secrets(&exchange.finished, &launch.tree.secrets);
            exchange.command = launch.tree.secrets.hide_in_words(&exchange.command, "SECRET_IN_COMMAND");
        }
        if wants_snapshot {
            let crashed = observed.and_then(|observed| observed.crash.as_ref()).map(|seen| seen.crash.pid);
            let killed = observed.and_then(|observed| match &observed.event {
                TargetEvent::WorkerCrashed { death, .. } => Some(death.pid),
                _ => None,
            });
            let pids = Vec::from_iter(launch.ids().into_iter().chain(crashed).chain(killed));
            launch.tree.child.suspend_watch();
            self.failure_snapshot = launch.tree.aftermath.take(observed, &pids, &launch.tree.secrets);
        }
        let transcript = dap::transcript(launch.tree.folder());
        if !transcript.is_empty() {
            self.failure_snapshot.files.push((dap::TRANSCRIPT.into(), launch.tree.secrets.hide(&transcript)));
        }
        let output = launch.tree.settle_output();
        self.target = without_secrets(&output, &launch.tree.secrets);
        self.usage = launch.tree.file_watch.as_ref().map(Watch::usage).unwrap_or_default();
        self.handlers = launch.handlers.clone();
        self.redacted = launch.tree.secrets.redacted();
    }
}

fn without_secrets(finished: &Finished, secrets: &Secrets) -> Finished {
    let [stdout, stderr] = [&finished.stdout, &finished.stderr].map(|text| secrets.hide(&ends(text)));
    Finished { stdout, stderr, ..*finished }
}

/// Such as `, after step 2 (import: json)`, or nothing before the first step.
fn step_reached(plan: &Plan, launch: &Launch) -> String {
    let steps = plan.case.scenario.steps();
    let Some((number, step)) = launch.step.and_then(|number| Some((number, steps.get(number.checked_sub(1)?)?))) else {
        return String::new();
    };
    format!(", {} step {number} ({step})", if step.is_checkpoint() { "at" } else { "after" })
}
