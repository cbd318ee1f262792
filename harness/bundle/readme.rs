//! A bundle's `README.md`: a bug report, ready to paste.

use super::Index;
use crate::interpreter::{Interpreter, Origin};
use crate::outcome::Outcome;
use crate::scenario::program;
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
        Outcome::TargetCrash => "is not to blame: the target crashes by itself",
        Outcome::TargetHang => "is not to blame: the target hangs by itself",
        Outcome::Unmet | Outcome::Pass | Outcome::Skip => {
            "was not tried: the scenario's precondition did not come about"
        }
    }
}

pub fn render(index: &Index, plan: &Plan, evidence: &Evidence, maps: &str, offsets: &str) -> String {
    let (scenario, failure) = (&plan.case.scenario, &index.failure);
    let (subject, name) = (code_span(&plan.case.subject.label), code_span(&index.scenario));
    let mut parts = vec![
        format!("# {subject} {}, in {name}\n", headline(failure.outcome())),
        fenced("text", &format!("{}\n{}", failure.signature, excerpt(&failure.detail, LINES))),
        identities(index, plan),
        "## The target\n".into(),
    ];
    if !scenario.description.is_empty() || !scenario.refs.is_empty() {
        parts.push(fenced("text", &format!("{}\n{}", scenario.description.trim(), scenario.refs.join("\n"))));
    }
    parts.push(match &scenario.origin.script {
        Some(script) => format!(
            "It runs {}, which is in `script/`.\n",
            code_span(&script.path.file_name().unwrap_or_default().to_string_lossy())
        ),
        None => {
            let source: String = program::files(scenario.steps()).into_iter().map(|(_, text)| text).collect();
            let code: Vec<_> =
                source.lines().filter(|line| !line.is_empty() && !line.starts_with("rig.step(")).collect();
            fenced("python", &excerpt(&code.join("\n"), 2 * LINES))
        }
    });
    parts.extend(evidence.exchange.iter().map(|exchange| exchanged(exchange, failure.outcome())));
    if !evidence.target.stderr.trim().is_empty() {
        parts.push(format!(
            "## What the target printed\n\n{}",
            fenced("text", &excerpt(&evidence.target.stderr, LINES))
        ));
    }
    parts.push(format!("## What changed in the target\n\n`maps.diff`:\n\n{}", fenced("diff", &excerpt(maps, LINES))));
    parts.push(format!("`offsets.diff`:\n\n{}", fenced("diff", &excerpt(offsets, LINES))));
    parts.push(format!(
        "## To reproduce\n\nIn this folder. Both run the code above.\n\n{}",
        fenced("sh", &commands(index, plan))
    ));
    parts.join("\n")
}

fn identities(index: &Index, plan: &Plan) -> String {
    let python = |python: &Interpreter| format!("{}, {}: {}", python.label, python.kind(), python.banner);
    let version = index.subject.version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
    let rows = [
        ("Target", Some(python(&plan.python))),
        ("Packages", Some(index.packages.join(" ")).filter(|list| !list.is_empty())),
        ("Subject", Some(format!("{}{version}", index.subject.name))),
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
        let stack = |thread: &crate::trial::TrueThread| {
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
