//! `explore` finds planted faults, reduces each to its conditions, and finds nothing where none is planted.

use crate::support::needs::Need::Linux;
use crate::support::{LATCHRIG, Ran, Running, Sandbox, python, tests};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use std::collections::BTreeSet;

tests! {
    a_fault_of_two_conditions_becomes_a_bundle_and_a_scenario [Linux],
    a_fault_of_three_conditions_is_found_behind_a_common_one [Linux],
    without_a_fault_nothing_is_found [Linux],
    only_a_scenario_that_has_the_cause_and_fails_alike_explains_a_finding [Linux],
    an_expectation_explains_the_failure_that_it_records [Linux],
    a_failure_that_does_not_come_back_is_unconfirmed [Linux],
    a_condition_that_cannot_run_is_not_judged [],
    a_rare_hang_of_the_target_alone_is_counted_and_not_reduced [],
    a_subject_that_always_fails_ends_the_search [],
    the_seed_and_the_shard_decide_the_scenarios [],
    a_search_resumes_after_ctrl_c_and_drops_what_was_mended [Linux],
    bad_input_is_refused [],
}

/// Cheap conditions. ci/bench/explore.py searches them all.
const FEW: &str = "one-thread,9-threads,text-file-above,forked-worker,recursion,latin-1-name,objects-frozen";

/// Writes `tool/tool.yaml`, for a subject with these faults of `fixtures/planted.py`.
fn plant(sandbox: &Sandbox, faults: &[&str]) {
    let command = [&[python(), "-IS", "planted.py", "{latchrig}", "{pid}"], faults].concat();
    sandbox.write("tool/planted.py", include_str!("../fixtures/planted.py"));
    sandbox.write("tool/tool.yaml", json!({"name": "tool", "command": command}).to_string());
}

fn planted(faults: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    plant(&sandbox, faults);
    sandbox
}

fn explore(sandbox: &Sandbox, only: &str, options: &[&str]) -> Ran {
    let common = ["explore", "--subject", "tool/tool.yaml", "--no-catalog", "--seed", "1", "--only", only];
    sandbox.run_on_python(&[&common, options].concat())
}

fn texts(list: &Value) -> BTreeSet<&str> {
    list.as_array().unwrap().iter().map(|text| text.as_str().unwrap()).collect()
}

#[track_caller]
fn only_finding(ran: &Ran) -> Value {
    let document = ran.json();
    assert_eq!(document["findings"].as_array().unwrap().len(), 1, "{ran:?}");
    document["findings"][0].clone()
}

fn a_fault_of_two_conditions_becomes_a_bundle_and_a_scenario() {
    let sandbox = planted(&["wrong:threads+text-file"]);
    let finding = only_finding(&explore(&sandbox, FEW, &["--until-new", "--launches", "500"]).exits(1));
    let steps =
        ["map_file: {of: above.txt, at: above, text: Plain text.}", "threads: {count: 3, depth: 1, name: worker}"];
    assert_eq!(texts(&finding["steps"]), steps.into());
    assert_eq!((&finding["subject"], &finding["outcome"]), (&json!("tool"), &json!("wrong")));
    assert_eq!(finding["known"], Value::Null);

    let (bundle, scenario) = (finding["bundle"].as_str().unwrap(), finding["scenario"].as_str().unwrap());
    assert_eq!(sandbox.run(&["replay", bundle, "--json"]).exits(1).json()["reproduced"], true);
    Ran::of(&mut sandbox.command(python(), &[&format!("{bundle}/repro.py")])).exits(1);
    let case = sandbox.run_on_python(&["run", scenario, "--subject", "tool/tool.yaml"]).exits(1).case();
    assert_eq!(case["message"], finding["message"]);
    assert_eq!(sandbox.run_on_python(&["run", scenario]).exits(0).case()["outcome"], "pass");
}

/// The two have the same message, and the common one would show in most launches if nothing steered round it.
fn a_fault_of_three_conditions_is_found_behind_a_common_one() {
    let sandbox = planted(&["error:non-ascii", "error:text-file+child+deep"]);
    let first = only_finding(&explore(&sandbox, FEW, &["--until-new", "--launches", "500"]).exits(1));
    assert_eq!(first["conditions"], json!(["latin-1-name"]));

    let document = explore(&sandbox, FEW, &["--until-new", "--launches", "1000"]).exits(1).json();
    let [_, second] = &document["findings"].as_array().unwrap()[..] else { panic!("{document:#}") };
    assert_eq!(second["message"], first["message"]);
    let steps = [
        "exec: def descend(depth): ...",
        "fork: {method: os, workers: 1}",
        "map_file: {of: above.txt, at: above, text: Plain text.}",
    ];
    assert_eq!(texts(&second["steps"]), steps.into());
}

fn without_a_fault_nothing_is_found() {
    let document = explore(&planted(&[]), FEW, &["--launches", "40"]).exits(0).json();
    assert_eq!((&document["findings"], &document["unconfirmed"]), (&json!([]), &json!([])));
    assert_eq!(document["launches"], 40);
    let search = &document["searches"][0];
    assert_eq!(search["not_judged"]["launches"], 0);
    assert_eq!(search["coverage"]["pairs"]["covered"], search["coverage"]["pairs"]["of"]);
}

const MAPS_TEXT: &str = r#"map_file: {of: above.txt, at: above, text: "Plain text.\n"}"#;

fn only_a_scenario_that_has_the_cause_and_fails_alike_explains_a_finding() {
    let sandbox = planted(&["error:text-file", "error:threads"]);
    let options = ["--launches", "3", "--scenarios", "own", "--allow-known"];
    // The first fails in the same words for another cause. The second has the step, and a relaunch undoes it.
    sandbox.write("own/crowd.yaml", "name: crowd\nsteps: [threads: 5]");
    sandbox.write("own/undone.yaml", format!("name: undone\nsteps:\n  - {MAPS_TEXT}\n  - relaunch: exec"));
    assert_eq!(only_finding(&explore(&sandbox, "text-file-above", &options).exits(1))["known"], Value::Null);

    sandbox.write("own/mapped.yaml", format!("name: mapped\nsteps:\n  - import: json\n  - {MAPS_TEXT}"));
    assert_eq!(only_finding(&explore(&sandbox, "text-file-above", &options).exits(0))["known"], "mapped");
    explore(&sandbox, "text-file-above", &options[..4]).exits(1);
}

fn an_expectation_explains_the_failure_that_it_records() {
    let sandbox = planted(&["error:text-file"]);
    let finding = only_finding(&explore(&sandbox, "text-file-above", &["--launches", "3"]).exits(1));
    let scenario = finding["scenario"].as_str().unwrap();
    let record =
        ["run", scenario, "--subject", "tool/tool.yaml", "--expectations", "known.yaml", "--update-expectations"];
    let name = sandbox.run_on_python(&record).case()["scenario"].clone();

    let options = ["--launches", "3", "--fresh", "--expectations", "known.yaml"];
    assert_eq!(only_finding(&explore(&sandbox, "text-file-above", &options))["known"], name);
    plant(&sandbox, &["wrong:text-file"]);
    assert_eq!(only_finding(&explore(&sandbox, "text-file-above", &options))["known"], Value::Null);
}

fn a_failure_that_does_not_come_back_is_unconfirmed() {
    let document = explore(&planted(&["once:non-ascii"]), "latin-1-name", &["--launches", "3"]).exits(0).json();
    assert_eq!(document["findings"], json!([]));
    let unconfirmed = &document["unconfirmed"][0];
    assert_eq!(unconfirmed["conditions"], json!(["latin-1-name"]));
    assert_eq!(unconfirmed["repeats"]["count"], 0);
}

fn a_condition_that_cannot_run_is_not_judged() {
    let sandbox = Sandbox::new();
    sandbox.write("own.yaml", "name: never-met\nsteps:\n  - exec: rig.require(False, 'no such luck')");
    let arguments = ["explore", "--scenarios", "own.yaml", "--only", "never-met,one-thread", "--launches", "5"];
    let document = sandbox.run_on_python(&arguments).exits(0).json();
    let search = &document["searches"][0];
    assert_eq!((&search["not_judged"]["launches"], &search["conditions"]["open"]), (&json!(1), &json!(1)));
    assert!(search["conditions"]["unusable"]["never-met"].as_str().unwrap().contains("no such luck"));
}

fn a_rare_hang_of_the_target_alone_is_counted_and_not_reduced() {
    let sandbox = Sandbox::new();
    for name in ["first-taker", "second-taker"] {
        let code =
            format!("import _thread; vars(_thread).setdefault('one', _thread.allocate_lock()).acquire(); '{name}'");
        sandbox.write(&format!("own/{name}.yaml"), format!("name: {name}\ntags: [often]\nsteps:\n  - exec: {code}"));
    }
    let arguments = ["explore", "--scenarios", "own", "--only", "taker", "--seed", "1", "--launches", "6"];
    let document = sandbox.run_on_python(&arguments).exits(0).json();
    let not_judged = &document["searches"][0]["not_judged"];
    assert!(not_judged["launches"].as_u64().unwrap() > 0, "{document:#}");
    assert_eq!((&document["launches"], &not_judged["causes"]), (&json!(6), &json!([])), "{document:#}");
}

fn a_subject_that_always_fails_ends_the_search() {
    let sandbox = Sandbox::new();
    sandbox.write("tool.yaml", "name: tool\ncommand: [\"false\", \"{pid}\"]");
    let ran = sandbox.run_on_python(&["explore", "--subject", "tool.yaml", "--launches", "1000"]).exits(1);
    let finding = only_finding(&ran);
    assert_eq!((&finding["steps"], &finding["known"]), (&json!([]), &json!("plain")));
    assert_eq!(ran.json()["searches"][0]["blocked"], true);
}

fn the_seed_and_the_shard_decide_the_scenarios() {
    let sandbox = Sandbox::new();
    let passes = |options: &[&str]| {
        let only = "one-thread,recursion,comprehension,class-body,latin-1-name,long-line,relative-path,objects-frozen";
        let common = ["explore", "--no-catalog", "--fresh", "--only", only, "--launches", "16"];
        let document = sandbox.run_on_python(&[&common, options].concat()).exits(0).json();
        let journal = sandbox.read(document["searches"][0]["journal"].as_str().unwrap());
        serde_json::from_str::<Value>(&journal).unwrap()["passes"].take()
    };
    let first = passes(&["--seed", "7", "--jobs", "1"]);
    assert_eq!(passes(&["--seed", "7", "--jobs", "3"]), first);
    assert_ne!(passes(&["--seed", "8"]), first);
    assert_ne!(passes(&["--seed", "7", "--shard", "1/2"]), passes(&["--seed", "7", "--shard", "2/2"]));
    assert_eq!(
        std::fs::read_dir(sandbox.path("latchrig-out/explore")).unwrap().count(),
        2 * 3,
        "a journal and a lock each"
    );
}

fn a_search_resumes_after_ctrl_c_and_drops_what_was_mended() {
    let sandbox = planted(&["error:non-ascii"]);
    let only = "latin-1-name,one-thread";
    let arguments = ["explore", "--subject", "tool/tool.yaml", "--no-catalog", "--seed", "1", "--only", only];
    let endless = [&arguments[..], &["--duration", "10m", "--json", "--python", python()]].concat();
    let mut running = Running::start(&mut sandbox.command(LATCHRIG, &endless));
    running.await_note("new: latin-1-name");
    explore(&sandbox, only, &[]).exits(3).says("another run is writing");
    running.signal(Signal::SIGINT);
    let interrupted = running.finish().exits(1);
    assert_eq!(interrupted.json()["interrupted"], true);

    let resumed = explore(&sandbox, only, &["--launches", "4"]).exits(1).says("resuming after");
    assert_eq!(only_finding(&resumed)["bundle"], only_finding(&interrupted)["bundle"]);
    assert_eq!(resumed.json()["launches"], interrupted.json()["launches"].as_u64().unwrap() + 4);

    sandbox.write("tool/planted.py", sandbox.read("tool/planted.py").replace("in faults:", "in []:"));
    let mut running = Running::start(&mut sandbox.command(LATCHRIG, &endless));
    running.await_note("this no longer shows");
    running.signal(Signal::SIGINT);
    assert_eq!(running.finish().exits(130).json()["findings"], json!([]));
}

fn bad_input_is_refused() {
    let sandbox = Sandbox::new();
    let explore = |options: &[&str]| sandbox.run_on_python(&[&["explore", "--launches", "1"], options].concat());
    explore(&["--only", "recursoin"]).exits(2).says("no condition has `recursoin` in its name");
    explore(&["--only", "recursion", "--skip", "recursion"]).exits(2).says("leave no condition");
    explore(&["--shard", "3/2"]).exits(2).says("K/N");

    let document = explore(&[]).exits(0).json();
    sandbox.write(document["searches"][0]["journal"].as_str().unwrap(), "{");
    explore(&[]).exits(2).says("cannot resume from").says("--fresh");
    explore(&["--fresh"]).exits(0);
}
