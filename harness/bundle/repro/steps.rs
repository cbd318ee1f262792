//! A scenario's steps as a plain Python program, up to the step at which the failure showed.

use super::python;
use super::situation::{Situation, Unassertable};
use crate::model::step::Placement;
use crate::model::{Effect, Program, Step};
use crate::recording::Knowledge;
use crate::scenario::source;

/// What ends a program that needs no `rig`.
const PLAIN_CHECKPOINT: &str = "print(\"parked\", os.getpid(), flush=True), os.read(0, 1)\n";
const RUNTIME_FILE: &str = "next(row[-1] for row in map(str.split, open(\"/proc/self/maps\")) \
                            if int(row[0].split(\"-\")[1], 16) > id(type))";

/// How the program ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// It waits for the tool.
    Checkpoint,
    /// It is to fail by itself, so it simply runs out.
    Exit,
}

/// The steps that lead to the failure. Earlier attaches passed, so they are left out.
pub fn leading_to_failure(situation: Situation) -> Result<Vec<Step>, Unassertable> {
    let steps = match &situation.scenario().program {
        Program::Steps(steps) => &steps[..situation.failure().step.unwrap_or(0).min(steps.len())],
        Program::Script(_) | Program::Command(_) => return before_a_script_s_checkpoint(situation),
    };
    let is_needed = |step: &&Step| !step.is_checkpoint() || step.has_effect(Effect::StartsSampler);
    let mut steps: Vec<_> = steps.iter().filter(is_needed).cloned().collect();
    if failed_at_a_call_of_attach(situation) {
        let attaches = situation.attaches();
        let stacks: Vec<_> = attaches.iter().filter_map(|attach| attach.truths().next()?.threads.first()).collect();
        if stacks.windows(2).any(|pair| pair[0].frames != pair[1].frames) {
            return Err("It showed at one of several checkpoints within one step.".into());
        }
        steps.insert(steps.len().saturating_sub(1), Step::Exec { code: "rig.attach = rig.park".into() });
    }
    Ok(steps)
}

/// Whether the failure showed at a `rig.attach()` in a step's own code, and not at a step or at `rig.park()`.
fn failed_at_a_call_of_attach(situation: Situation) -> bool {
    let step = situation.failing_step();
    let Some(attach) = situation.attaches().pop().filter(|attach| attach.sampling().is_none()) else { return false };
    let Some(thread) = attach.truths().next().and_then(|truth| truth.threads.first()) else { return false };
    let is_parked = thread.frames.iter().take(3).any(|frame| frame.function == "park");
    step.is_some_and(|step| !step.is_checkpoint()) && !is_parked
}

/// A script's first checkpoint comes before its first line, where it is like any other program.
fn before_a_script_s_checkpoint(situation: Situation) -> Result<Vec<Step>, Unassertable> {
    let has_run = situation.attaches().iter().flat_map(|attach| attach.truths()).any(|truth| {
        let mut frames = truth.threads.iter().flat_map(|thread| &thread.frames);
        frames.any(|frame| frame.function == "on_exit")
    });
    let was_attached_to_running =
        situation.attaches().iter().any(|attach| !matches!(attach.knowledge, Knowledge::Checkpoint));
    if has_run || was_attached_to_running {
        return Err("It showed as the script exited, at a checkpoint that only the harness can set.".into());
    }
    if situation.plan.tool.manifest().runs_code_in_the_target() {
        return Err(
            "It showed before the script's first line, when the interpreter has no main thread to run code in.".into(),
        );
    }
    Ok(Vec::new())
}

/// A program of a few straight lines, if every step has such a form.
pub fn without_rig(steps: &[Step]) -> Option<String> {
    let mut text = String::from("import os\n");
    for step in steps {
        match step {
            Step::Import { module } if text.lines().count() == 1 => text = format!("{}, {module}\n", text.trim_end()),
            Step::Import { module } => text += &format!("import {module}\n"),
            Step::MapPage { of, at: Placement::Below, offset } if of == "runtime" => {
                let size = "4096, 5";
                text += &mapping(&text, "one executable page of", size, offset.unwrap_or(0x200000));
            }
            Step::MapFile { of, at: Placement::Below, text: None } if of == "runtime" => {
                text += &mapping(&text, "all of", "os.path.getsize(path), 1", 0);
            }
            _ => return None,
        }
    }
    Some(text + PLAIN_CHECKPOINT)
}

fn mapping(earlier: &str, part: &str, size_and_protection: &str, offset: u64) -> String {
    let import = if python::names(earlier).contains("ctypes") { "" } else { "import ctypes\n" };
    format!(
        "{import}# Map {part} the interpreter's own file at a fixed address, below its image.\n\
         path = {RUNTIME_FILE}\n\
         mapped = ctypes.CDLL(None).mmap(0x100000, {size_and_protection}, 0x100002, os.open(path, os.O_RDONLY), {offset:#x})\n\
         assert mapped == 0x100000\n"
    )
}

/// Each file's name and text. A step that replaces the process starts a new file.
pub fn with_rig(steps: &[Step], end: End) -> Vec<(String, String)> {
    let mut files = vec![(source::FIRST_FILE.to_owned(), String::new())];
    for (index, step) in steps.iter().enumerate() {
        let next_name = format!("target{}.py", files.len() + 1);
        let statement = match step {
            Step::KeepAttached { .. } if index + 1 == steps.len() || end == End::Exit => continue,
            Step::KeepAttached { .. } => "rig.wait_for_sampler()".into(),
            _ => source::statement(step, false, &next_name).replace("import latchrig_target as rig", "import rig"),
        };
        let last = files.len() - 1;
        files[last].1 += &format!("{statement}\n");
        if step.has_effect(Effect::ReplacesProcess) {
            files.push((next_name, String::new()));
        }
    }
    let last = files.len() - 1;
    let has_workers = files[last].1.contains("rig.await_workers(") || files[last].1.contains("rig.fork(");
    let parks_itself = !has_workers && matches!(steps.last(), Some(Step::Exec { code }) if code.contains("rig.park()"));
    if end == End::Checkpoint && !parks_itself {
        files[last].1 += "rig.park()\n";
    }
    for (_, text) in files.iter_mut().filter(|(_, text)| python::names(text).contains("rig")) {
        text.insert_str(0, "import rig\n");
    }
    files
}
