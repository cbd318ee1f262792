//! What a failure is called in its README and its `repro.py`.

use super::Index;
use crate::model::Outcome;
use crate::recording::{Event, TargetEvent};
use crate::text::{code_span, complaint, excerpt, shell_line};
use crate::trial::{Plan, Trial};
use regex::Regex;
use serde_json::Value;
use std::path::Path;
use std::sync::LazyLock;

/// The bundle's `diagnosis.json`, if it has one.
pub fn diagnosis(trial: &Trial) -> Option<Value> {
    let (_, text) = trial.evidence.failure_snapshot.files.iter().find(|(name, _)| name == "diagnosis.json")?;
    serde_json::from_str(text).ok()
}

/// Whether a signature's message has lost an id, an address or a folder.
pub fn has_placeholder(message: &str) -> bool {
    static PLACEHOLDER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\bN\b|\bADDRESS\b|\.\.\./").expect("the pattern is fixed"));
    PLACEHOLDER.is_match(message)
}

/// What the target runs: its command without the folders of its words, its script, or the scenario.
pub fn program(index: &Index, plan: &Plan) -> String {
    let scenario = &plan.case.scenario;
    let without_folder = |path: &Path| path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned();
    if scenario.is_command() {
        let words = super::stored_command(scenario).into_iter().map(|word| match word.as_str() {
            crate::model::PYTHON => "python".into(),
            path if path.starts_with('/') => without_folder(path.as_ref()),
            _ => word,
        });
        return excerpt(&shell_line(words), 1).lines().next().unwrap_or_default().chars().take(80).collect();
    }
    scenario.script().map_or(index.scenario.clone(), |script| without_folder(&script.path))
}

fn subject(index: &Index) -> String {
    let version = index.subject.version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
    format!("{}{version}", index.subject.name)
}

/// Who fails, and how. `quote` marks the names.
fn headline(index: &Index, plan: &Plan, quote: fn(&str) -> String) -> String {
    let subject = quote(&subject(index));
    let program = quote(&program(index, plan));
    match index.failure.outcome() {
        Outcome::Wrong => format!("{subject} gives a false answer about {program}"),
        Outcome::Error => format!("{subject} fails to attach to {program}"),
        Outcome::Crash => format!("{subject} crashes when it attaches to {program}"),
        Outcome::Hang => format!("{subject} hangs when it attaches to {program}"),
        Outcome::Harm => format!("{subject} harms {program}"),
        Outcome::TargetCrash => format!("{program} fails"),
        Outcome::TargetHang => format!("{program} hangs"),
        Outcome::Unmet | Outcome::Pass | Outcome::Skip => format!("The precondition of {program} does not come about"),
    }
}

/// A plain sentence, with nothing that differs between two launches.
pub fn brief(index: &Index, plan: &Plan) -> String {
    format!("{}, on Python {}{}.", headline(index, plan, str::to_owned), plan.python.version, plan.python.flags())
}

/// The failure's message as it was printed, with the ids and addresses that its signature leaves out.
pub fn exact_message(index: &Index, trial: &Trial) -> String {
    let message = &index.failure.signature.message;
    if !has_placeholder(message) {
        return message.clone();
    }
    let of_event = |event: &Event| match event {
        Event::Attach(attach) if index.failure.outcome() == Outcome::Error => attach.run.as_ref()?.complaint.clone(),
        Event::Attach(attach) => attach.windows.iter().find_map(|window| window.truth_after()?.harm.clone()),
        Event::TargetFailure(failure) => match &failure.event {
            TargetEvent::Ended { ending, stderr, .. } => Some(format!("the target {ending}: {}", complaint(stderr)?)),
            TargetEvent::Unmet { reason } => Some(reason.clone()),
            _ => None,
        },
        Event::Completed => None,
    };
    let exact = trial.recording.entries.iter().rev().find_map(|entry| of_event(&entry.event));
    exact.unwrap_or_else(|| message.clone())
}

/// A title in Markdown that names the program and the fault.
pub fn full(index: &Index, plan: &Plan, trial: &Trial) -> String {
    const MAX_FAULT: usize = 200;
    let summary = diagnosis(trial).and_then(|document| Some(document["summary"].as_str()?.to_owned()));
    let fault = match (summary, &index.failure.signature.place) {
        (Some(summary), _) if index.failure.outcome().is_of_the_target() => summary,
        (_, Some(place)) => place.clone(),
        _ => exact_message(index, trial),
    };
    let first_sentence = fault.lines().next().unwrap_or_default().split(". ").next().unwrap_or_default();
    // It may quote the user's text, so all of it is one span of code.
    let fault: String = first_sentence.chars().filter(|&character| character != '`').take(MAX_FAULT).collect();
    format!("{}: {}", headline(index, plan, code_span), code_span(fault.trim_end_matches('.')))
}
