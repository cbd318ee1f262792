//! Where a case's secrets come from, and where they are taken out of what a trial stores.

use super::{Case, Plan};
use crate::model::{Answer, Program};
use crate::recording::Event;
use crate::redaction::Secrets;
use std::sync::Arc;

impl Case {
    /// Those in our environment, and those that the scenario and the manifest spell out.
    pub fn secrets(&self) -> Secrets {
        let manifest = &self.subject.manifest;
        let secrets = Secrets::of(self.scenario.command_words()).with_command(self.scenario.script_args());
        let secrets = secrets.with_variables(&self.scenario.env).with_variables(&manifest.env);
        let secrets = secrets.with_variables(&manifest.target.env);
        manifest.commands().fold(secrets, |secrets, (_, command)| secrets.with_command(command))
    }
}

impl Plan {
    /// The plan as a bundle stores it: with `{env:NAME}` for each secret in its commands and variables.
    pub fn without_secrets(&self, secrets: &Secrets) -> Self {
        let mut plan = self.clone();
        let scenario = Arc::make_mut(&mut plan.case.scenario);
        scenario.env = secrets.hide_in_variables(&scenario.env);
        match &mut scenario.program {
            Program::Command(command) => command.words = secrets.hide_in_command(&command.words),
            Program::Script(script) => script.args = secrets.hide_in_command(&script.args),
            Program::Steps(_) => {}
        }
        let manifest = &mut Arc::make_mut(&mut plan.tool.subject).manifest;
        manifest.env = secrets.hide_in_variables(&manifest.env);
        manifest.target.env = secrets.hide_in_variables(&manifest.target.env);
        for (name, command) in manifest.commands_mut() {
            *command = secrets.hide_in_words(command, &format!("SECRET_IN_{name}"));
        }
        plan.case.subject = plan.tool.subject.clone();
        plan
    }
}

/// Hides secrets in an event before it is judged, so that no signature is made of one.
pub(super) fn redact(event: &mut Event, secrets: &Secrets) {
    match event {
        Event::TargetFailure(failure) => secrets.hide_in(failure),
        Event::Attach(attach) => {
            let Some(run) = &mut attach.run else { return };
            for line in [&mut run.complaint, &mut run.admitted_failure, &mut run.inability] {
                secrets.hide_in(line);
            }
            match &mut run.answer {
                Answer::Unreadable(problem) => secrets.hide_in(problem),
                // Frames are judged as they came. What a bundle keeps of them is redacted as it is written.
                Answer::Stacks(stacks) => secrets.hide_in(&mut stacks.unmatched),
                Answer::Tasks(_) | Answer::Script(_) => {}
            }
        }
        Event::Completed => {}
    }
}
