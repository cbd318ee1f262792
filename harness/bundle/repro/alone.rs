//! A launch of a program that fails with no tool attached.

use super::assertion::{and_says, phrases, status_of};
use super::launch::{Launch, SLACK, announcement, patience};
use super::process::Start;
use super::python;
use super::situation::{Situation, Unassertable};
use super::steps::{self, End};
use super::target::{Checkpoints, Target};
use crate::bundle::title;
use crate::judge::{FailingExit, is_library};
use crate::model::{Outcome, Program, Step};
use crate::os::{Ending, Finished};
use crate::recording::TargetEvent;
use askama::Template;
use serde_json::Value;
use std::collections::BTreeSet;
use std::time::Duration;

/// A literal for how faulthandler begins its report.
const FATAL: &str = "\"Fatal Python error: \"";

#[derive(Template)]
#[template(path = "run.j2", escape = "none")]
struct Alone<'a> {
    start: &'a Start,
    seconds: u64,
    dumps_stacks: bool,
    strips_colours: bool,
    shows: String,
    good_statuses: &'static str,
    failure: String,
}

pub fn launch(situation: Situation<'_>) -> Result<Launch<'_>, Unassertable> {
    let event = &situation.target_failure().ok_or("The target's failure was not recorded.")?.event;
    let scenario = situation.scenario();
    let mut target = match scenario.program {
        Program::Steps(_) => {
            let steps = steps::leading_to_failure(situation)?;
            Target::of_steps(situation, &steps, End::Exit, &mut Checkpoints::default())?
        }
        Program::Script(_) | Program::Command(_) => Target::of_project(situation)?,
    };
    let is_hang = situation.failure().outcome() == Outcome::TargetHang;
    let hung_in = if is_hang && scenario.debugger.is_none() { blamed_functions(situation) } else { Vec::new() };
    let with = |condition: String, phrases: &[String]| and_says(condition, "output", phrases);
    let shows = match event {
        TargetEvent::Ended { ending: Ending::Status(0), .. } => {
            return Err("The target ends too early, which without checkpoints looks like success.".into());
        }
        TargetEvent::Ended { ending: Ending::Status(status), .. } => same_exit(situation, *status),
        TargetEvent::Ended { ending, .. } => {
            format!("status == {}{}", status_of(*ending), in_same_function(situation, &mut target))
        }
        TargetEvent::Unmet { .. } => with("status == 1".into(), &unmet_phrases(situation)?),
        TargetEvent::Hung { .. } if scenario.debugger.is_some() => {
            "status is None and \"subProcessId\" in pathlib.Path(folder, \"dap.jsonl\").read_text()".into()
        }
        TargetEvent::Hung { .. } => with("status is None".into(), &hung_in),
        TargetEvent::OutputMatched { pattern, .. } => format!("re.search({}, output, re.M)", python::pattern(pattern)),
        TargetEvent::WorkerCrashed { command, .. } if command.contains("python") => {
            target.enable_faulthandler();
            format!("{FATAL} in output{}", in_same_function(situation, &mut target))
        }
        _ => return Err("Only a watch on each of the target's processes can see it.".into()),
    };
    if !hung_in.is_empty() {
        target.enable_faulthandler();
    }
    target.set_environment(situation);
    let timeout = situation.index.timeout.or(scenario.timeout).map(|period| period.0);
    let printed = &situation.trial.evidence.target;
    let body = Alone {
        start: &target.start,
        seconds: patience(
            situation,
            if is_hang { Duration::from_secs(SLACK) } else { timeout.unwrap_or(Duration::from_secs(60)) },
        ),
        dumps_stacks: !hung_in.is_empty(),
        strips_colours: printed.stdout.contains('\x1b') || printed.stderr.contains('\x1b'),
        shows,
        // A script may rightly run for ever.
        good_statuses: if scenario.is_script() && !is_hang { "[0, None]" } else { "[0]" },
        failure: announcement(situation),
    };
    Ok(Launch { body: body.render()?, target, tool: None })
}

/// A further condition, or nothing: if faulthandler reports the crash, it shows the recorded Python function.
fn in_same_function(situation: Situation, target: &mut Target) -> String {
    let crash = situation.target_failure().and_then(|failure| failure.crash.as_ref());
    // The functions of a scenario's steps have other names in the script.
    let crash = crash.filter(|_| !matches!(situation.scenario().program, Program::Steps(_)));
    // faulthandler writes other characters as escapes.
    let Some(function) = crash.and_then(|crash| crash.python_function.as_ref()).filter(|name| name.is_ascii()) else {
        return String::new();
    };
    // Where handlers are involved, one more may be just what hides the crash.
    if crash.is_some_and(|crash| !crash.was_handled) {
        target.enable_faulthandler();
    }
    format!(" and ({} in output or {FATAL} not in output)", python::string(&format!(" in {function}\n")))
}

/// What the script's target prints when the precondition fails. The short form of a step does not prove its effect, so
/// it shows only the system's own error. A scenario's code gives its reason in full.
fn unmet_phrases(situation: Situation) -> Result<Vec<String>, Unassertable> {
    let message = &situation.failure().signature.message;
    match (situation.failing_step(), message.split_once(": ")) {
        (Some(Step::Exec { .. }), _) => Ok(phrases(message)),
        (_, Some((_, cause))) => Ok(phrases(cause)),
        _ => Err("Only the harness's own form of the step checks that it had its effect.".into()),
    }
}

/// The condition that the target ends with `status` for the recorded reason: the same exception or test, or none.
fn same_exit(situation: Situation, status: i32) -> String {
    /// What Python prints when it cannot even run a program, with the status that most programs use for a failure.
    const OTHER_CAUSES: [&str; 3] = ["Traceback", "No module named", "SyntaxError"];
    let message = &situation.failure().signature.message;
    let Finished { stdout, stderr, .. } = &situation.trial.evidence.target;
    let mut said = message.split_once(": ").map(|(_, exception)| phrases(exception)).unwrap_or_default();
    match FailingExit::find(stdout, stderr) {
        Some(FailingExit::Test(name)) => {
            // A runner may also list the tests that pass, so the name must be on a line that reports a failure.
            let name = name.rsplit([':', '.']).find(|part| *part != "py").unwrap_or_default();
            let pattern = format!(r"(?m)^(FAIL|ERROR|SUBFAIL|_+ ).*\b{}\b", regex::escape(name));
            return format!("status == {status} and re.search({}, output)", python::pattern(&pattern));
        }
        Some(FailingExit::Exception { function, .. }) => said.push(format!("in {function}")),
        None => {}
    }
    let condition = and_says(format!("status == {status}"), "output", &said);
    let unseen: Vec<_> =
        OTHER_CAUSES.into_iter().filter(|cause| !stdout.contains(cause) && !stderr.contains(cause)).collect();
    if !said.is_empty() || unseen.is_empty() {
        return condition;
    }
    format!("{condition} and not re.search({}, output)", python::string(&unseen.join("|")))
}

/// How faulthandler shows the innermost Python frames of the threads that a hang was blamed on.
fn blamed_functions(situation: Situation) -> Vec<String> {
    // A thread that spins is somewhere else each time, and a stopped one prints nothing.
    let is_at_rest = |document: &Value| document["state"] == "deadlocked" || document["state"] == "waiting";
    let document = title::diagnosis(situation.trial).filter(is_at_rest).unwrap_or_default();
    let parties = ["blamed", "waiting"].into_iter().filter_map(|key| document[key].as_array()).flatten();
    let is_own =
        |frame: &&Value| frame["native"] != true && frame["file"].as_str().is_some_and(|file| !is_library(file));
    let functions = parties.filter(|party| party["kind"] == "thread").filter_map(|thread| {
        let frame = thread["frames"].as_array()?.iter().find(is_own)?;
        // faulthandler writes other characters as escapes.
        frame["function"].as_str().filter(|name| name.is_ascii()).map(|name| format!("in {name}"))
    });
    Vec::from_iter(functions.collect::<BTreeSet<_>>())
}
