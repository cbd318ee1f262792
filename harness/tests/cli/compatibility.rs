//! What the first release wrote must still open, and its flags and JSON keys must still be there.

use crate::support::needs::Need;
use crate::support::{Ran, Sandbox, python, tests};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

tests! {
    a_released_scenario_manifest_and_expectations_file_still_gate [],
    a_released_bundle_still_replays [],
    a_released_hang_is_the_same_fault_today [Need::Linux],
    released_results_still_make_every_report [],
    released_snapshots_still_give_their_stacks [],
    every_released_flag_is_still_there [],
    every_released_json_key_is_still_there [Need::Mounts],
}

const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/harness/tests/fixtures/released");

/// `interface.json`. Its lists are words with spaces between them.
#[derive(Deserialize)]
struct Interface {
    flags: BTreeMap<String, String>,
    documents: Vec<Document>,
}

#[derive(Deserialize)]
struct Document {
    command: String,
    status: i32,
    keys: String,
}

fn with_released_files() -> Sandbox {
    let sandbox = Sandbox::new();
    Ran::of(&mut sandbox.command("cp", &["-R", &format!("{RELEASED}/."), "."])).exits(0);
    sandbox
}

fn interface(sandbox: &Sandbox) -> Interface {
    serde_json::from_str(&sandbox.read("interface.json")).unwrap()
}

fn a_released_scenario_manifest_and_expectations_file_still_gate() {
    let sandbox = with_released_files();
    // The entries are for the interpreter that they were made on, so they are pointed at the one that is here.
    let listed = sandbox.run(&["list", "--pythons", "--python", python()]).exits(0).stdout;
    let kind = listed.split_whitespace().nth(1).unwrap();
    let known = sandbox.read("expectations.yaml").replace("\"3.11\"", "\"3\"").replace("static+non-pie", kind);
    sandbox.write("expectations.yaml", known);

    let gate = ["run", "scenario.yaml", "--subject", "manifest.yaml", "--expectations", "expectations.yaml"];
    let results = sandbox.run_on_python(&gate).exits(0).json();
    let verdict = |case: &Value| json!([case["scenario"], case["outcome"], case["subject_version"]]);
    let verdicts: Vec<_> = results["cases"].as_array().unwrap().iter().map(verdict).collect();
    assert_eq!(verdicts, [json!(["workers-1", "wrong", "1.2.0"]), json!(["workers-2", "wrong", "1.2.0"])]);
}

fn a_released_bundle_still_replays() {
    let replayed = with_released_files().run_on_python(&["replay", "bundle"]).exits(1).json();
    assert_eq!(replayed["reproduced"], true, "{replayed}");
}

fn a_released_hang_is_the_same_fault_today() {
    let sandbox = with_released_files();
    let stored = sandbox.run(&["diagnose", "--json", "second/bundle"]).exits(1).says("no evidence to diagnose again");
    assert_eq!(stored.json()["failure"]["fault"]["hang"]["sites"][0]["taken_in"]["function"], "save");
    assert_eq!(sandbox.run_on_python(&["replay", "second/bundle"]).exits(1).json()["reproduced"], true);

    let listed = sandbox.run(&["list", "--pythons", "--python", python()]).exits(0).stdout;
    let kind = listed.split_whitespace().nth(1).unwrap();
    let known = sandbox.read("second/expectations.yaml").replace("\"3.11\"", "\"3\"").replace("static+non-pie", kind);
    sandbox.write("known.yaml", known);
    let gate = ["run", "second/stuck.yaml", "--subject", "none", "--expectations", "known.yaml"];
    let mut today = sandbox.run_on_python(&gate).exits(0).json();

    let mut released: Value = serde_json::from_str(&sandbox.read("second/results.json")).unwrap();
    released["cases"][0]["failures"] = today["cases"][0]["failures"].take();
    sandbox.write("today.json", released.to_string());
    sandbox.run(&["report", "today.json", "--baseline", "second/results.json"]).exits(0).says("Nothing has changed");
}

fn released_results_still_make_every_report() {
    let sandbox = with_released_files();
    let reports = ["--junit", "r.xml", "--markdown", "r.md", "--html", "r.html", "--results", "r.json"];
    sandbox.run(&[&["report", "results.json"], &reports[..]].concat()).exits(1).says("2 unexpected");
    for report in ["r.xml", "r.md", "r.html"] {
        assert!(sandbox.read(report).contains("outer frames are missing"), "{report}");
    }
    let [stored, rewritten] = ["results.json", "r.json"].map(|name| serde_json::from_str(&sandbox.read(name)).unwrap());
    assert_holds(&rewritten, &stored);
    sandbox.run(&["report", "passing.json", "--markdown", "r.md"]).exits(0).says("2 passed");
    assert!(sandbox.read("r.md").contains("2/2"));
}

/// Asserts that `whole` has every value of `part`, in the same place.
fn assert_holds(whole: &Value, part: &Value) {
    match part {
        Value::Object(fields) => fields.iter().for_each(|(key, value)| assert_holds(&whole[key], value)),
        Value::Array(items) => items.iter().enumerate().for_each(|(index, item)| assert_holds(&whole[index], item)),
        Value::Number(number) => assert!((whole.as_f64().unwrap() - number.as_f64().unwrap()).abs() < 1e-9),
        _ => assert_eq!(whole, part),
    }
}

fn released_snapshots_still_give_their_stacks() {
    let sandbox = with_released_files();
    let stacks = json!({"python": "3.13.0", "threads": [{"frames": [
        {"function": "leaf", "file": "/srv/project/app.py", "line": 5},
        {"function": "<module>", "file": "/srv/project/app.py", "line": 8},
    ]}]});
    assert_holds(&sandbox.run(&["dump", "target.snapshot", "--json"]).exits(0).json(), &stacks);

    let truth: Value = serde_json::from_str(&sandbox.read("bundle/truth.json")).unwrap();
    let dump = sandbox.run(&["dump", "bundle/target.snapshot", "--json"]).exits(0).json();
    let true_frames = &truth["threads"][0]["frames"];
    assert!(true_frames.as_array().unwrap().len() > 1);
    for (depth, frame) in true_frames.as_array().unwrap().iter().enumerate() {
        let read = &dump["threads"][0]["frames"][depth];
        assert_eq!((&read["function"], &read["line"]), (&frame["function"], &frame["line"]));
    }
}

fn every_released_flag_is_still_there() {
    let sandbox = with_released_files();
    for (command, flags) in interface(&sandbox).flags {
        let help = sandbox.run(&[&command, "--help"]).exits(0).stdout;
        let option_lines = help.lines().map(str::trim_start).filter(|line| line.starts_with('-'));
        let listed: BTreeSet<_> = option_lines.flat_map(|line| line.split([' ', ',']).take(3)).collect();
        let missing: Vec<_> = flags.split(' ').filter(|flag| !listed.contains(flag)).collect();
        assert!(missing.is_empty(), "`{command}` has lost {missing:?}");
    }
}

/// Adds the path of each value in a document, such as `.cases[].launches`, both with its type and without.
fn collect_keys(value: &Value, path: String, keys: &mut BTreeSet<String>) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| collect_keys(field, format!("{path}.{key}"), keys));
        }
        Value::Array(items) => items.iter().for_each(|item| collect_keys(item, format!("{path}[]"), keys)),
        Value::String(_) => _ = keys.insert(format!("{path}:string")),
        Value::Number(_) => _ = keys.insert(format!("{path}:number")),
        Value::Bool(_) => _ = keys.insert(format!("{path}:boolean")),
        Value::Null => {}
    }
    keys.insert(path);
}

fn every_released_json_key_is_still_there() {
    let sandbox = with_released_files();
    // `crash.yaml` crashes on any interpreter but `good`, which gives `bisect` a boundary to find.
    let make_builds = "import venv; [venv.create(name, symlinks=True) for name in ('good', 'bad')]";
    Ran::of(&mut sandbox.command(python(), &["-c", make_builds])).exits(0);
    let target = sandbox.waiting("wait()");
    let pid = target.pid();
    for document in interface(&sandbox).documents {
        let fill = |word| match word {
            "{python}" => python(),
            "{pid}" => &pid,
            _ => word,
        };
        let arguments: Vec<_> = document.command.split(' ').map(fill).chain(["--json"]).collect();
        let mut keys = BTreeSet::new();
        collect_keys(&sandbox.run(&arguments).exits(document.status).json(), String::new(), &mut keys);
        let missing: Vec<_> = document.keys.split(' ').filter(|key| !keys.contains(*key)).collect();
        assert!(missing.is_empty(), "`{}` has lost {missing:?}", document.command);
    }
}
