//! The Python program that a list of steps stands for.

use super::Step;
use serde_json::Value;

pub const FIRST_FILE: &str = "target.py";
const PROLOGUE: &str = "import latchrig_target as rig\n";

/// Each file's name and text. A `relaunch` step starts a new one.
pub fn files(steps: &[Step]) -> Vec<(String, String)> {
    let (mut files, mut name, mut text) = (Vec::new(), FIRST_FILE.to_owned(), PROLOGUE.to_owned());
    for (index, step) in steps.iter().enumerate() {
        let next_name = format!("target{}.py", files.len() + 2);
        let statement = statement(step, index + 1 == steps.len(), &next_name);
        text += &format!("\nrig.step({})\n{statement}\n", index + 1);
        if step.is("relaunch") {
            files.push((std::mem::replace(&mut name, next_name), std::mem::replace(&mut text, PROLOGUE.into())));
        }
    }
    if !steps.last().is_some_and(Step::is_checkpoint) {
        text += "\nrig.park()\n";
    }
    files.push((name, text));
    files
}

fn statement(step: &Step, is_last: bool, next_file: &str) -> String {
    let name = step.kind.name;
    match name {
        _ if step.is_checkpoint() => {
            let mode = if name == "attach" { String::new() } else { literal(&name.into()) };
            format!("rig.{}({mode})", if is_last { "park" } else { "attach" })
        }
        "import" => format!("import {}", step.text("module")),
        // It is only allowed at the top of a file, so such code gets a unit of compilation to itself.
        "exec" if step.text("code").contains("from __future__") => {
            format!("exec(compile({}, \"<step>\", \"exec\"))", literal(&step.text("code").into()))
        }
        "exec" => step.text("code").trim_end().to_owned(),
        "busy" => format!("rig.busy({}, threads={})", step.text("call"), step.number("threads")),
        "relaunch" => format!("rig.relaunch({}, {})", literal(&step.text("via").into()), literal(&next_file.into())),
        _ => {
            let arguments: Vec<_> =
                step.arguments.iter().map(|(name, value)| format!("{name}={}", literal(value))).collect();
            format!("rig.{name}({})", arguments.join(", "))
        }
    }
}

/// A JSON string or whole number is also a Python one.
pub fn literal(value: &Value) -> String {
    match value {
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        other => other.to_string(),
    }
}
