//! A bundle's `repro.py`: one file that shows the failure with nothing but Python and the subject.

use super::{File, Index};
use crate::dap::{self, Debugger};
use crate::embedded;
use crate::error::Result;
use crate::scenario::source::{self, literal};
use crate::subject::Claim;
use crate::trial::Plan;
use serde_json::{Map, Value, json};

/// In this order they make one program. Each imports from those before it, so that it can be checked alone.
const PARTS: [&str; 5] =
    ["repro/answers.py", "repro/system.py", "repro/running.py", "repro/command.py", "repro/main.py"];

pub fn render<'a>(
    index: &Index,
    plan: &Plan,
    project: &crate::project::Project,
    files: impl Iterator<Item = &'a File>,
) -> Result<String> {
    let (scenario, tool, manifest) = (&plan.case.scenario, &plan.tool, plan.tool.manifest());
    let mut sources = Map::new();
    if !scenario.is_command() && !scenario.is_script() {
        sources.extend(source::files(scenario.steps()).into_iter().map(|(name, text)| (name, text.into())));
    }
    // Bytes that are not UTF-8 go as numbers.
    let contents =
        |file: &File| str::from_utf8(&file.contents).map_or_else(|_| file.contents.clone().into(), Value::from);
    sources.extend(files.map(|file| (file.path.display().to_string(), contents(file))));
    sources.extend(scenario.debugger.map(|_| (dap::CLIENT.into(), embedded::fixture_text(dap::CLIENT).into())));

    let follows = scenario.checks.contains(&Claim::Subprocesses);
    let sampler = manifest.sample.as_ref().map(|sample| {
        let (rate, samples) = scenario.sampling().unwrap_or((1000, 0));
        let command = if follows { &sample.subprocesses } else { &sample.command };
        json!({"command": command, "output": sample.output, "ready": sample.ready, "errors": sample.errors,
            "success": sample.success, "rate": rate, "samples": samples, "follows": follows})
    });
    let environment =
        plan.environment(index.seed).into_iter().map(|(name, value)| (name, Value::from(value.to_string_lossy())));
    let racy = scenario.racy.map(|racy| json!({"wrong": racy.wrong.0, "error": racy.error.0}));
    let case = json!({
        "failure": index.failure.signature.to_string(),
        "python": plan.python.path,
        "python_label": plan.python.label,
        "python_args": scenario.python_args,
        "packages": index.packages,
        "packages_folder": plan.packages.folder,
        "programs": plan.programs,
        "environment": environment.collect::<Map<_, _>>(),
        "script": project.script.as_ref().map(|script| format!("script/{}", script.display())),
        "args": scenario.script_args(),
        "command": super::stored_command(scenario),
        "script_word": scenario.command().and_then(|command| command.script_word()),
        // A reduced program must not run in the user's folder.
        "folder": scenario.command().filter(|_| !scenario.confined).map_or("".as_ref(), |command| command.folder.as_path()),
        "debugger": scenario.debugger.map(Debugger::options),
        "fail_on": scenario.command().and_then(|command| command.fail_on.as_ref()),
        "seconds": scenario.duration().map_or(3.0, |period| period.0.as_secs_f64()),
        "timeout": index.timeout.or(scenario.timeout).map_or(60.0, |period| period.0.as_secs_f64()),
        "launches": index.patience(scenario).min(1000),
        "attaches": index.attaches.or(scenario.attaches.map(u32::from)).unwrap_or(3),
        "racy": racy,
        "unprivileged": scenario.unprivileged,
        "subject": {
            "attaches": !plan.case.subject.is_nobody(),
            "command": manifest.command,
            "program": tool.template(&manifest.command)?.first(),
            "python": index.subject.python.as_ref().map(|python| &python.path).or(plan.python.base.as_ref().map(|base| &base.path)),
            "folder": plan.case.subject.file.is_some().then_some(&tool.folder),
            "environment": manifest.env,
            "packages_folder": tool.packages.folder,
            "output": manifest.output,
            "success": manifest.success,
            "timeout": manifest.timeout.or(index.timeout).map_or(30.0, |period| period.0.as_secs_f64()),
            "names": manifest.has_claim(Claim::ThreadNames),
            "sampler": sampler,
        },
    });
    let rig = ["target", "hook"]
        .into_iter()
        .filter(|_| !scenario.is_command())
        .filter_map(|folder| embedded::FIXTURES.get_dir(folder))
        .flat_map(embedded::files);
    let rig: Map<_, _> =
        rig.map(|file| (file.path().display().to_string(), file.contents_utf8().unwrap_or_default().into())).collect();

    Ok(assemble(&python(&sources.into(), 0), &python(&case, 0), &python(&rig.into(), 0)))
}

fn assemble(files: &str, case: &str, rig: &str) -> String {
    let mut is_in_import = false;
    let mut is_glue = |line: &&str| {
        let is_glue = is_in_import || line.starts_with("from __future__") || line.starts_with("from .");
        is_in_import = is_glue && (line.ends_with('(') || line.ends_with(','));
        is_glue
    };
    let code: Vec<_> =
        PARTS.iter().flat_map(|part| embedded::fixture_text(part).lines()).filter(|line| !is_glue(line)).collect();
    format!(
        "#!/usr/bin/env python3\n{}\nfrom __future__ import annotations\n\n# What the target and the subject run.\nFILES = {files}\n\n\
         CASE = {case}\n\n{}\n\n\n# What the target imports as `rig`.\nRIG = {rig}\n\n\
         if __name__ == \"__main__\":\n    raise SystemExit(main(CASE, {{**FILES, **RIG}}))\n",
        embedded::fixture_text("repro/__init__.py"),
        code.join("\n"),
    )
}

/// A Python literal that a person can read: text of several lines keeps its lines.
fn python(value: &Value, depth: usize) -> String {
    let (outer, inner) = ("    ".repeat(depth), "    ".repeat(depth + 1));
    match value {
        Value::Null => "None".into(),
        Value::String(text) if text.trim_end().contains('\n') => {
            let lines: String =
                text.split_inclusive('\n').map(|line| format!("{inner}{}\n", literal(&line.into()))).collect();
            format!("(\n{lines}{outer})")
        }
        Value::Array(items) => {
            format!("[{}]", items.iter().map(|item| python(item, depth)).collect::<Vec<_>>().join(", "))
        }
        Value::Object(entries) if !entries.is_empty() => {
            let entry = |(key, item): (&String, _)| {
                format!("{inner}{}: {},\n", literal(&key.as_str().into()), python(item, depth + 1))
            };
            format!("{{\n{}{outer}}}", entries.iter().map(entry).collect::<String>())
        }
        scalar => literal(scalar),
    }
}
