//! A bundle's `README.md`: a bug report, ready to paste.

use super::Index;
use crate::interpreter::{Interpreter, Origin};
use crate::model::Outcome;
use crate::os::Finished;
use crate::scenario::{Scenario, source};
use crate::text::{code_span, excerpt, fenced, shell_line};
use crate::trial::{Evidence, Exchange, Plan};

const LINES: usize = 40;

fn headline(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Wrong => "gives a false answer",
        Outcome::Error => "fails to attach",
        Outcome::Crash => "crashes",
        Outcome::Hang => "hangs",
        Outcome::Harm => "harms the target",
        Outcome::TargetCrash | Outcome::TargetHang => "is not to blame",
        Outcome::Unmet | Outcome::Pass | Outcome::Skip => {
            "was not tried: the scenario's precondition did not come about"
        }
    }
}

pub fn render(index: &Index, plan: &Plan, evidence: &Evidence, maps: &str, offsets: &str) -> String {
    let (scenario, failure) = (&plan.case.scenario, &index.failure);
    let (subject, name) = (code_span(&plan.case.subject.label), code_span(&index.scenario));
    let title = match failure.outcome() {
        Outcome::TargetCrash | Outcome::TargetHang => {
            format!("# In {name}, {}\n", code_span(&failure.signature.message))
        }
        outcome => format!("# {subject} {}, in {name}\n", headline(outcome)),
    };
    let mut parts = vec![title, diagnosis(index, evidence), identities(index, plan), "## The target\n".into()];
    if !scenario.description.is_empty() || !scenario.refs.is_empty() {
        parts.push(fenced("text", &format!("{}\n{}", scenario.description.trim(), scenario.refs.join("\n"))));
    }
    parts.push(match scenario.script() {
        _ if scenario.is_command() => command(scenario),
        Some(script) => format!(
            "It runs {}, which is in `script/`.\n",
            code_span(&script.path.file_name().unwrap_or_default().to_string_lossy())
        ),
        None => {
            let source: String = source::files(scenario.steps()).into_iter().map(|(_, text)| text).collect();
            let code: Vec<_> =
                source.lines().filter(|line| !line.is_empty() && !line.starts_with("rig.step(")).collect();
            fenced("python", &excerpt(&code.join("\n"), 2 * LINES))
        }
    });
    parts.extend(evidence.exchange.iter().map(|exchange| exchanged(exchange, failure.outcome())));
    let Finished { stdout, stderr, .. } = &evidence.target;
    if let Some(printed) = [stderr, stdout].into_iter().find(|text| !text.trim().is_empty()) {
        parts.push(format!("## What the target printed\n\n{}", fenced("text", &both_ends(printed))));
    }
    if !evidence.scene.tree.is_empty() {
        parts.push(format!("## Its processes\n\n{}", fenced("text", &excerpt(&evidence.scene.tree, LINES))));
    }
    if evidence.last_good.is_some() || evidence.failing.is_some() {
        parts.push(format!(
            "## What changed in the target\n\n`maps.diff`:\n\n{}",
            fenced("diff", &excerpt(maps, LINES))
        ));
        parts.push(format!("`offsets.diff`:\n\n{}", fenced("diff", &excerpt(offsets, LINES))));
    }
    parts.push(format!(
        "## To reproduce\n\nIn this folder. Both run the code above.\n\n{}",
        fenced("sh", &commands(index, plan))
    ));
    parts.join("\n")
}

fn diagnosis(index: &Index, evidence: &Evidence) -> String {
    let (failure, scene) = (&index.failure, &evidence.scene);
    let mut parts = vec![fenced("text", &format!("{}\n{}", failure.signature, excerpt(&failure.detail, LINES)))];
    if !scene.suspects.is_empty() {
        parts.push(format!("Where, leaf first:\n\n{}", fenced("text", &scene.suspects)));
    }
    if evidence.handlers.takeovers().next().is_some() && failure.outcome() == Outcome::TargetCrash {
        parts.push("A handler of a fatal signal was replaced before the crash: see `handlers.diff`.\n".into());
    }
    if !scene.files.is_empty() {
        let names: Vec<_> = scene.files.iter().map(|(name, _)| code_span(name)).collect();
        parts.push(format!("Taken before anything was ended: {}.\n", names.join(", ")));
    }
    parts.join("\n")
}

fn command(scenario: &Scenario) -> String {
    let line = shell_line(super::stored_command(scenario));
    let secrets =
        if line.contains("{env:") { " Each `{env:NAME}` was a secret: set that variable to supply it." } else { "" };
    let script = if scenario.script().is_some() { " Its Python file is in `script/`." } else { "" };
    let block = fenced("sh", &excerpt(&line, 2 * LINES));
    format!("{block}\nIt ran with the user's environment, which is not recorded.{script}{secrets}\n")
}

/// A program says last why it failed, and a crash handler says it first.
fn both_ends(text: &str) -> String {
    let lines: Vec<_> = text.lines().collect();
    let (head, tail) = lines.split_at(lines.len().saturating_sub(LINES / 2));
    format!("{}\n{}", excerpt(&head.join("\n"), LINES / 2), excerpt(&tail.join("\n"), LINES))
        .trim_start_matches('\n')
        .into()
}

fn identities(index: &Index, plan: &Plan) -> String {
    let python = |python: &Interpreter| format!("{}, {}: {}", python.label, python.kind(), python.banner);
    let version = index.subject.version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
    let rows = [
        (if plan.case.scenario.is_command() { "Python" } else { "Target" }, Some(python(&plan.python))),
        ("Packages", Some(index.packages.join(" ")).filter(|list| !list.is_empty())),
        ("Subject", Some(format!("{}{version}", index.subject.name)).filter(|_| !plan.case.subject.is_nobody())),
        ("Subject run by", index.subject.python.as_ref().map(python)),
        ("Platform", Some(index.platform.clone())),
        (
            "First seen",
            Some(format!("in launch {}, with seed {}, by latchrig {}", index.launches, index.seed, index.latchrig)),
        ),
    ];
    rows.into_iter().filter_map(|(name, value)| Some(format!("- {name}: {}\n", code_span(&value?)))).collect()
}

fn exchanged(exchange: &Exchange, outcome: Outcome) -> String {
    let finished = &exchange.finished;
    let ending = finished.ending.map_or("was still running".into(), |ending| ending.to_string());
    let printed = excerpt(&format!("{}{}", finished.stderr, finished.stdout), LINES);
    let session = format!("$ {}\n{printed}\n[it {ending}]", shell_line(&exchange.command));
    let mut text = format!("## What the subject did\n\n{}", fenced("text", &session));
    if outcome == Outcome::Wrong {
        let stack = |thread: &crate::model::TrueThread| {
            let frames: String = thread.frames.iter().map(|frame| format!("    {frame}\n")).collect();
            format!("{thread}\n{}", if frames.is_empty() { "    (see `possible` in truth.json)\n" } else { &frames })
        };
        let truth: String = exchange.truth.threads.iter().map(stack).collect();
        text += &format!("\nThe target's own account, leaf first:\n\n{}", fenced("text", &excerpt(&truth, LINES)));
    }
    text
}

fn commands(index: &Index, plan: &Plan) -> String {
    let plain = plan.python.plain();
    let (version, flags) = (&plain.version, plain.flags());
    let supply = match plain.origin {
        _ if plan.python.build.is_some() => {
            format!("# latchrig makes this build: latchrig list --pythons --python {}\n", plan.python.label)
        }
        Origin::Conda if flags.is_empty() => {
            format!("# to get the interpreter: micromamba create -p ./env -c conda-forge python={version}\n")
        }
        Origin::Uv => format!("# to get the interpreter: uv python install {version}{flags}\n"),
        _ => String::new(),
    };
    let packages = if index.packages.is_empty() {
        String::new()
    } else {
        format!("# it needs: pip install {}\n", shell_line(&index.packages))
    };
    format!(
        "{supply}{packages}python3 repro.py [--python PATH]    # without latchrig; exits 1 if the failure shows\nlatchrig replay ."
    )
}
