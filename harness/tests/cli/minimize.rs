use crate::support::needs::{CONDA, Need};
use crate::support::{LATCHRIG, Ran, Sandbox, python, tests};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

tests! {
    a_long_script_comes_out_as_its_two_guilty_lines [Need::Mounts],
    a_flaky_failure_is_reduced_and_measured [Need::Mounts],
    a_test_keeps_the_fixture_that_it_fails_with [Need::Mounts, Need::Program("pytest")],
    steps_and_settings_are_reduced_and_another_failure_is_set_aside [Need::Mounts],
    an_import_that_kills_the_target_is_followed_to_its_module [Need::Mounts],
    a_command_s_script_is_reduced_and_never_to_one_that_only_quotes_the_failure [Need::Mounts],
    an_interrupted_reduction_leaves_a_bundle_that_replays [Need::Mounts],
    what_cannot_be_minimized_is_refused_with_the_cause [Need::Mounts],
    a_killed_reduction_leaves_no_folder_behind [Need::Mounts],
    a_result_that_is_no_smaller_is_not_called_minimized [Need::Mounts],
    polars_comes_down_to_ctypes_and_the_placement [Need::Mounts, Need::Downloads, CONDA, Need::Program("cc")],
}

const ARM: &str = "import os; os.environ['ARMED'] = '1'\n";
const FIRE: &str = "if os.environ.get('ARMED'): os.abort()\n";

/// `lines` lines, with the two given ones among them.
fn padded(lines: usize, first: &str, second: &str) -> String {
    let filler = |number: usize| format!("def f{number}(x):\n    return x + {number}\nv{number} = f{number}(1)\n");
    let mut parts: Vec<_> = (0..(lines - 2) / 3).map(filler).collect();
    parts.insert(parts.len() * 4 / 5, second.into());
    parts.insert(parts.len() / 5, first.into());
    parts.concat()
}

fn with_script(text: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("app.py", text).write("s.yaml", "name: app\nscript: app.py\n");
    sandbox
}

fn caught(sandbox: &Sandbox) -> String {
    let case = sandbox.run_on_python(&["stress", "s.yaml", "--until-fail", "--launches", "200"]).exits(1).case();
    case["bundle"].as_str().unwrap().to_owned()
}

fn minimize(sandbox: &Sandbox, bundle: &str) -> Value {
    let report = sandbox.run(&["minimize", bundle, "--json"]).exits(0).json();
    assert_eq!(report["ending"], "minimal");
    report
}

fn script(sandbox: &Sandbox, report: &Value) -> String {
    sandbox.read(report["script"].as_str().unwrap())
}

fn replays(sandbox: &Sandbox, bundle: &Value) {
    assert_eq!(sandbox.run(&["replay", bundle.as_str().unwrap(), "--json"]).exits(1).json()["reproduced"], true);
}

fn contents(path: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let Ok(listing) = path.read_dir() else { return vec![(path.into(), std::fs::read(path).unwrap())] };
    let mut files: Vec<_> = listing.flat_map(|entry| contents(&entry.unwrap().path())).collect();
    files.sort();
    files
}

fn a_long_script_comes_out_as_its_two_guilty_lines() {
    let sandbox = with_script(&padded(200, ARM, FIRE));
    let bundle = caught(&sandbox);
    let original = contents(&sandbox.path(&bundle));
    let report = minimize(&sandbox, &bundle);
    assert_eq!(script(&sandbox, &report), [ARM, FIRE].concat());
    assert_eq!((&report["before"]["lines"], &report["after"]["lines"]), (&json!(200), &json!(2)));
    assert_eq!(report["others"], json!([]), "a script that is merely broken is no finding");
    assert!(contents(&sandbox.path(&bundle)) == original, "the original was changed");
    replays(&sandbox, &report["bundle"]);
}

fn a_flaky_failure_is_reduced_and_measured() {
    // By the launch's seed, so that the test is the same each time.
    let fire = "if os.environ.get('ARMED') and int(os.environ['PYTHONHASHSEED']) % 10 < 3: os.abort()\n";
    let sandbox = with_script(&padded(8, ARM, fire));
    let ran = sandbox.run_on_python(&["stress", "s.yaml", "--until-fail", "--minimize", "--seed", "8"]).exits(1);
    let report = &ran.json()["minimized"];
    assert_eq!(script(&sandbox, report), [ARM, fire].concat());
    for side in ["before", "after"] {
        let [count, of] = ["count", "of"].map(|key| report[side]["failed"][key].as_f64().unwrap());
        assert!(of >= 40.0 && (0.15..0.45).contains(&(count / of)), "{side}: {count} of {of}");
    }
    assert!(report["held_seed"].as_u64().is_some_and(|seed| seed % 10 < 3), "{report}");
    replays(&sandbox, &report["bundle"]);
}

fn a_test_keeps_the_fixture_that_it_fails_with() {
    let sandbox = Sandbox::new();
    let test = "import pytest\n@pytest.fixture\ndef stock(): return 0\ndef test_it(stock): assert stock\n";
    let ran = sandbox.write("test_it.py", test).run(&[
        "stress",
        "--until-fail",
        "--minimize",
        "--json",
        "--",
        "pytest",
        "-q",
    ]);
    assert_eq!(script(&sandbox, &ran.exits(1).json()["minimized"]), test);
}

fn steps_and_settings_are_reduced_and_another_failure_is_set_aside() {
    let sandbox = Sandbox::new();
    let scenario = "name: steps\nenv: {NOISE: '1', ARMED: '1'}\nsteps:
  - exec: import os, sys
  - threads: {count: 9, depth: 30}
  - import: json
  - exec: |
      unused = 1
      if len(sys._current_frames()) > 3: os.kill(os.getpid(), 6 if 'ARMED' in os.environ else 11)\n";
    let report = minimize(&sandbox, &caught(sandbox.write("s.yaml", scenario)));
    assert_eq!(report["steps"][1], "threads: {count: 3, depth: 1, name: worker}");
    assert_eq!(report["after"]["steps"], 3);
    assert_eq!(report["needs"], json!(["the variable ARMED=1"]));
    assert_eq!(report["order"][0]["first"], report["steps"][1]);
    assert!(!script(&sandbox, &report).contains("unused") && !script(&sandbox, &report).contains("rig"));
    assert_eq!(report["signature"]["message"], "the target was killed by SIGABRT");
    assert_eq!(report["others"][0]["message"], "the target was killed by SIGSEGV");
    replays(&sandbox, &report["others"][0]["bundle"]);
}

fn an_import_that_kills_the_target_is_followed_to_its_module() {
    let sandbox = with_script("import idle\nimport outer\n");
    sandbox.write("idle.py", "").write("outer.py", "import colorsys\nimport inner\n");
    sandbox.write("inner.py", b"# coding: latin-1\nname = '\xe9'\nimport os\nos.abort()  # \xe9\n");
    let report = minimize(&sandbox, &caught(&sandbox));
    assert_eq!(script(&sandbox, &report), "import inner\n");
    assert_eq!(report["needs"], json!(["the module inner.py"]));
    let module = std::fs::read(sandbox.path(report["script"].as_str().unwrap()).with_file_name("inner.py")).unwrap();
    assert!(module.ends_with(b"import os\nos.abort()  # \xe9\n") && !module.windows(4).any(|word| word == b"name"));
}

fn a_command_s_script_is_reduced_and_never_to_one_that_only_quotes_the_failure() {
    let (cause, effect) = ("part = 'disk'\n", "print('corrupt', part)\n");
    let (text, sandbox) = (padded(8, cause, effect), Sandbox::new());
    let stress = ["stress", "--until-fail", "--minimize", "--json", "--fail-on", "corrupt", "--", python(), "app.py"];
    let report = &sandbox.write("app.py", &text).run(&stress).exits(1).json()["minimized"];
    assert_eq!(script(&sandbox, report), [cause, effect].concat());
    assert_eq!(sandbox.read("app.py"), text);
    replays(&sandbox, &report["bundle"]);
}

fn an_interrupted_reduction_leaves_a_bundle_that_replays() {
    let sandbox = with_script(&padded(200, ARM, FIRE));
    let mut command = sandbox.command(LATCHRIG, &["minimize", &caught(&sandbox), "--json"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut progress = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(progress.any(|line| line.unwrap().contains("removed statements")));
    kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
    let report = Ran::from(child.wait_with_output().unwrap()).exits(130).json();
    assert_eq!(report["ending"], "interrupted");
    assert!(script(&sandbox, &report).lines().count() < 200);
    replays(&sandbox, &report["bundle"]);
}

fn what_cannot_be_minimized_is_refused_with_the_cause() {
    let sandbox = with_script(&[ARM, FIRE].concat());
    let bundle = caught(&sandbox);
    sandbox.run(&["minimize", "tmp"]).exits(2).says("is not a bundle");
    sandbox.run(&["minimize", &bundle, "--out", &format!("{bundle}/in")]).exits(2).says("is inside the bundle");
    sandbox.write(&format!("{bundle}/script/app.py"), "");
    sandbox.run(&["minimize", &bundle, "--budget", "1s", "--python", python()]).exits(3).says("did not come back");
    sandbox.write(&format!("{bundle}/script/app.py"), "raise KeyError");
    sandbox.run(&["minimize", &bundle]).exits(3).says("the untouched program fails differently").says("KeyError");
    assert!(!sandbox.path(format!("{bundle}-minimized")).exists());

    let case = sandbox.run(&["stress", "--until-fail", "--json", "--", "false"]).exits(1).case();
    sandbox.run(&["minimize", case["bundle"].as_str().unwrap()]).exits(3).says("there is nothing to reduce");
}

fn a_killed_reduction_leaves_no_folder_behind() {
    let sandbox = with_script(&padded(200, ARM, FIRE));
    let bundle = caught(&sandbox);
    let names = |folder: &str| {
        let entries = sandbox.path(folder).read_dir().into_iter().flatten().flatten();
        let names = entries.map(|entry| entry.file_name().into_string().unwrap());
        Vec::from_iter(names.filter(|name| name != ".gitignore"))
    };
    for (signal, moment, out) in [(Signal::SIGKILL, "removed statements", "a"), (Signal::SIGHUP, "measuring", "b")] {
        let mut command = sandbox.command(LATCHRIG, &["minimize", &bundle, "--out", out]);
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut progress = BufReader::new(child.stderr.take().unwrap()).lines();
        assert!(progress.any(|line| line.unwrap().contains(moment)));
        kill(Pid::from_raw(child.id() as i32), signal).unwrap();
        child.wait().unwrap();
        // The keepers clean up after the harness has died, and nobody is left to say when they are done.
        let is_tidy = |result: &String| {
            let kept = names(&format!("{out}/{result}"));
            !kept.is_empty() && kept.iter().all(|name| !name.starts_with(".drafts"))
        };
        let deadline = Instant::now() + Duration::from_secs(30);
        while !(names("tmp").is_empty() && names(out).iter().all(is_tidy)) {
            assert!(Instant::now() < deadline, "{signal} left {:?} and {:?}", names("tmp"), names(out));
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

fn a_result_that_is_no_smaller_is_not_called_minimized() {
    let stress =
        |code| Sandbox::new().run(&["stress", "--until-fail", "--minimize", "--", python(), "-c", code]).exits(1);
    assert!(!stress("raise KeyError\n").says("nothing could be removed").stdout.contains("minimized ("));
    assert!(stress("unused = 1\nraise KeyError\n").says("minimized (").stdout.contains("after    1 line"));
}

fn polars_comes_down_to_ctypes_and_the_placement() {
    let sandbox = Sandbox::new();
    let case = ["polars-libffi", "--python", "conda:3.14.3", "--subject", "cpython", "--install", "--json"];
    let case = sandbox.run(&[&["run"], &case[..]].concat()).exits(1).case();
    let report = minimize(&sandbox, case["bundle"].as_str().unwrap());
    assert_eq!(report["steps"], json!(["fill_holes", "import: _ctypes"]));
    assert_eq!(report["order"], json!([{"first": "fill_holes", "then": "import: _ctypes"}]));
    assert_eq!(report["needs"], json!([]));
}
