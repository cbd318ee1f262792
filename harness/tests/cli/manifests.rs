//! What a manifest can say beyond a command and its output: conversions, failures, limits, and other formats.

use crate::support::needs::Need::{Linux, Program};
use crate::support::{Ran, Sandbox, python, tests};
use serde_json::{Value, json};

tests! {
    an_answer_is_converted_and_a_failing_converter_is_named [],
    a_failure_line_counts_despite_status_zero [],
    a_tool_that_could_not_be_tried_is_a_skip [],
    the_target_gets_the_manifest_s_environment [],
    speedscope_and_pprof_profiles_are_judged [Linux],
    a_pausing_tool_is_beyond_its_limit_where_no_pause_is_allowed [Linux, Program("cc")],
    a_refusal_is_a_limit_only_beyond_the_stated_depth [],
    a_subject_that_computes_past_its_timeout_is_slow [Linux],
}

/// Tries a subject on one scenario. Its manifest is our reader's, with these keys added or replaced.
fn run(scenario: &str, keys: Value) -> (Sandbox, Ran) {
    let mut manifest = json!({"name": "tool", "command": ["{latchrig}", "dump", "--json", "{pid}"]});
    manifest.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    let sandbox = Sandbox::new();
    sandbox.write("tool.yaml", manifest.to_string());
    sandbox.write("coloured.yaml", "name: c\nsteps: [{exec: \"import os; assert os.environ['COLOUR'] == 'red'\"}]");
    let ran = sandbox.run_on_python(&["run", scenario, "--subject", "tool.yaml", "--attaches", "1"]);
    (sandbox, ran)
}

/// A command in which `$1` is latchrig and `$2` the pid.
fn shell(script: &str) -> Value {
    json!(["sh", "-c", script, "sh", "{latchrig}", "{pid}"])
}

fn an_answer_is_converted_and_a_failing_converter_is_named() {
    let command = json!([
        "sh",
        "-c",
        r#"echo binary > "$2"; "$0" dump --json "$1" > "$2.real""#,
        "{latchrig}",
        "{pid}",
        "{file}"
    ]);
    let (_, ran) = run("plain", json!({"command": command, "convert": ["cat", "{file}.real"]}));
    assert_eq!(ran.exits(0).case()["outcome"], "pass");
    let (_, ran) = run("plain", json!({"command": command, "convert": ["cat", "{file}.absent"]}));
    ran.exits(1).says("`convert` failed");
}

fn a_failure_line_counts_despite_status_zero() {
    let command = shell(r#""$1" dump --json "$2"; echo 'FATAL: lost a thread' >&2"#);
    let (sandbox, ran) = run("plain", json!({"command": command, "failure": "^FATAL"}));
    let case = ran.exits(1).case();
    assert_eq!((&case["outcome"], &case["message"]), (&json!("error"), &json!("FATAL: lost a thread")));
    let repro = format!("{}/repro.py", case["bundle"].as_str().unwrap());
    let shown = Ran::of(&mut sandbox.command(python(), &[&repro]));
    assert_ne!(shown.status, 0, "{shown:?}");
}

fn a_tool_that_could_not_be_tried_is_a_skip() {
    let (_, ran) =
        run("plain", json!({"command": shell("echo 'no debug information' >&2; exit 1"), "unable": "^no debug"}));
    ran.exits(3).says("could not be tried");
}

fn the_target_gets_the_manifest_s_environment() {
    run("coloured.yaml", json!({"target": {"env": {"COLOUR": "red"}}})).1.exits(0);
    run("coloured.yaml", json!({})).1.exits(1).says("KeyError");
}

fn speedscope_and_pprof_profiles_are_judged() {
    for format in ["speedscope", "pprof"] {
        let command = ["{latchrig}", "sample", "--format", format, "--rate", "{rate}", "--output", "{file}", "{pid}"];
        let sample = json!({"command": command, "output": format, "ready": "sampling process"});
        let (_, ran) = run("sampled-while-parked", json!({"sample": sample}));
        assert_eq!(ran.exits(0).case()["outcome"], "pass", "{format}");
    }
}

fn a_pausing_tool_is_beyond_its_limit_where_no_pause_is_allowed() {
    let command = ["{latchrig}", "dump", "--pause", "--json", "{pid}"];
    let (_, ran) = run("interrupted-wait", json!({"command": command, "pauses": true}));
    assert_eq!(ran.exits(0).case()["failures"][0]["limit"], "it stops the target in order to read it");
    run("interrupted-wait", json!({"command": command})).1.exits(1).says("EINTR");
}

fn a_refusal_is_a_limit_only_beyond_the_stated_depth() {
    let keys = json!({"command": shell("echo 'too deep' >&2; exit 1"), "limits": {"depth": 100, "says": "too deep"}});
    let (_, ran) = run("deep-stack", keys.clone());
    assert_eq!(ran.exits(0).case()["failures"][0]["limit"], "it reads at most 100 frames of a stack");
    run("plain", keys).1.exits(1).says("too deep");
}

fn a_subject_that_computes_past_its_timeout_is_slow() {
    let code = "import os, sys, time\nwhile time.process_time() < 1.2: pass\nos.execv(sys.argv[1], sys.argv[1:])";
    let command = [python(), "-c", code, "{latchrig}", "dump", "--json", "{pid}"];
    let case = run("plain", json!({"command": command, "timeout": "1s"})).1.exits(0).case();
    assert!(case["outcome"] == "pass" && case["slow"].as_f64().unwrap() > 1.0, "{case:#}");
}
