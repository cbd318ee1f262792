//! A scenario's steps as a plain Python program, up to the step at which the failure showed.

use super::situation::Situation;
use super::{python, rig};
use crate::trial::model::{Effect, Step};
use crate::trial::scenario::source;

/// How the program ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// It waits for the tool.
    Checkpoint,
    /// It waits for the tool there and at each checkpoint on the way.
    EachCheckpoint,
    /// It is to fail by itself, so it simply runs out.
    Exit,
}

/// The steps that lead to the failure. Earlier attaches passed, so as a rule they are left out.
pub fn leading_to_failure(situation: Situation, end: End) -> Vec<Step> {
    let steps = situation.scenario().steps().iter().take(situation.step_number().unwrap_or(0));
    let exec = |code: &str| Step::Exec { code: code.into() };
    let kept = |step: &Step| match end {
        End::EachCheckpoint if step.is_checkpoint() => Some(exec("rig.attach()")),
        _ if step.is_checkpoint() && !step.has_effect(Effect::StartsSampler) => None,
        _ => Some(step.clone()),
    };
    let mut steps: Vec<_> = steps.filter_map(kept).collect();
    if end == End::Checkpoint && failed_at_a_call_of_attach(situation) {
        let code = match situation.attaches_to_failing_process() {
            1 => "rig.attach = rig.park".into(),
            calls => format!("rig.attach = lambda: rig.park_at_call({calls})"),
        };
        steps.insert(steps.len().saturating_sub(1), exec(&code));
    }
    steps
}

/// Whether the failure showed at a `rig.attach()` in a step's own code, and not at a step or at `rig.park()`.
pub fn failed_at_a_call_of_attach(situation: Situation) -> bool {
    let Some(attach) = situation.last_attach().filter(|attach| attach.sampling().is_none()) else { return false };
    let Some(thread) = attach.truths().next().and_then(|truth| truth.threads.first()) else { return false };
    let is_parked = thread.frames.iter().take(3).any(|frame| frame.function == "park");
    situation.failing_step().is_some_and(|step| !step.is_checkpoint()) && !is_parked
}

/// The program as one text with the definitions that it uses, if it runs none of the scenario's code and has no files.
pub fn in_one_text(steps: &[Step], checkpoints: &str) -> Option<String> {
    let is_plain = |step: &Step| match step {
        Step::Import { .. } | Step::Threads { .. } | Step::Tasks { .. } | Step::Churn { .. } | Step::FillHoles => true,
        Step::MapPage { of: file, .. }
        | Step::MapFile { of: file, text: None, .. }
        | Step::Dlopen { library: file }
        | Step::Dlmopen { library: file } => file != "libpython-copy",
        _ => false,
    };
    let statements = steps.iter().map(|step| is_plain(step).then(|| source::statement(step, false, "") + "\n"));
    let code = rig::with_words_as_calls(&statements.collect::<Option<String>>()?);
    let definitions = rig::module_for(&format!("{code}rig.os"), checkpoints);
    let code = code.replace("\nrig.", "\n").replace("=rig.", "=");
    Some(format!("{definitions}\n{}input(f\"{{os.getpid()}}\\n\")", code.trim_start_matches("rig.")))
}

/// Each file's name and text. A step that replaces the process starts a new file.
pub fn in_files(steps: &[Step], end: End) -> Vec<(String, String)> {
    let mut files = vec![(source::FIRST_FILE.to_owned(), String::new())];
    for (index, step) in steps.iter().enumerate() {
        let next_name = format!("target{}.py", files.len() + 1);
        let statement = match step {
            Step::KeepAttached { .. } if index + 1 == steps.len() || end == End::Exit => continue,
            Step::KeepAttached { .. } => "rig.wait_for_sampler()".into(),
            _ => source::statement(step, false, &next_name).replace("import latchrig_target as rig", "import rig"),
        };
        let last = files.len() - 1;
        files[last].1 += &format!("{}\n", rig::with_words_as_calls(&statement));
        if step.has_effect(Effect::ReplacesProcess) {
            files.push((next_name, String::new()));
        }
    }
    let last = files.len() - 1;
    let parks_itself = !has_workers(&files[last].1)
        && matches!(steps.last(), Some(Step::Exec { code }) if code.contains("rig.park()"));
    if end != End::Exit && !parks_itself {
        files[last].1 += "rig.park()\n";
    }
    for (_, text) in files.iter_mut().filter(|(_, text)| python::names(text).contains("rig")) {
        text.insert_str(0, "import rig\n");
    }
    files
}

pub fn has_workers(code: &str) -> bool {
    code.contains("rig.await_workers(") || code.contains("rig.fork(")
}
