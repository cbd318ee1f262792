//! A user's project in a bundle: what travels, what is named as left out, and how its tests are reduced.

use super::commands::{bundle, stress};
use crate::support::needs::Need::{self, Linux};
use crate::support::{LATCHRIG, Ran, Sandbox, python, tests};
use serde_json::{Value, json};
use std::path::Path;

tests! {
    a_bundle_holds_the_files_that_were_used_and_replays_without_the_project [Linux],
    what_is_left_out_is_named_and_can_be_included [Linux],
    a_package_from_no_index_is_named_and_never_installed [Linux],
    replay_installs_the_exact_packages [Linux, Need::Downloads, Need::Program("uv")],
    a_redacted_value_must_be_supplied [Need::Mounts],
    pytest_comes_down_to_the_poisoner_and_its_victim [Need::Mounts, Need::Program("pytest")],
    so_does_unittest [Need::Mounts],
}

/// Runs a command once, and moves its bundle to `moved` in a new sandbox.
fn caught_and_moved(first: &Sandbox, options: &[&str], command: &[&str]) -> Sandbox {
    let case = stress(first, &[&["--launches", "1"], options].concat(), command).exits(1).case();
    let second = Sandbox::new();
    std::fs::rename(first.path(bundle(&case)), second.path("moved")).unwrap();
    second
}

fn record(sandbox: &Sandbox) -> Value {
    serde_json::from_str::<Value>(&sandbox.read("moved/bundle.json")).unwrap()["project"].take()
}

fn files_below(folder: &Path) -> Vec<String> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.map(|file| file.path().strip_prefix(folder).unwrap().display().to_string()).collect()
}

fn a_bundle_holds_the_files_that_were_used_and_replays_without_the_project() {
    let first = Sandbox::new();
    let main = "import importlib, subprocess\nopen('out/log', 'w').write('x')\nplugin = importlib.import_module('lib.' + 'plugin')\n\
                raise KeyError(plugin.NAME + subprocess.check_output(['cat', 'data/word.txt'], text=True))\n";
    first.write("main.py", main).write("lib/plugin.py", "NAME = 'a'").write("lib/unused.py", "");
    first.write("data/word.txt", "b").write("data/unused.txt", "").write("out/log", "old");
    // Now there is bytecode, and Python no longer opens the module's source.
    Ran::of(first.command(python(), &["main.py"]).env_remove("PYTHONDONTWRITEBYTECODE")).exits(1);
    let second = caught_and_moved(&first, &[], &[python(), "main.py"]);
    drop(first);
    let held = files_below(&second.path("moved/script"));
    assert_eq!(held, ["data/word.txt", "lib/plugin.py", "main.py"]);
    second.run(&["replay", "moved"]).exits(1).says("the failure came back").says("KeyError: 'ab'");
    assert_eq!(files_below(&second.path("moved/script")), held, "a replay runs in a copy");
}

fn what_is_left_out_is_named_and_can_be_included() {
    let first = Sandbox::new();
    first.write(".env", "A=1").write("big.bin", vec![0; 11 << 20]).write("app.ini", "password=canary-value");
    let command = ["sh", "-c", "cat .env app.ini big.bin > /dev/null 2>&1 && exit 7; true"];
    let without = caught_and_moved(&first, &[], &command);
    let with =
        caught_and_moved(&first, &["--include", ".env", "--include", "big.bin", "--include", "app.ini"], &command);
    stress(&first, &["--include", "/"], &command).exits(2).says("outside the project");
    drop(first);

    assert_eq!(files_below(&without.path("moved/script")), [""; 0]);
    let named =
        record(&without)["left_out"].as_array().unwrap().iter().map(|one| one["path"].clone()).collect::<Value>();
    assert_eq!(named, json!([".env", "app.ini", "big.bin"]));
    without.run(&["replay", "moved", "--launches", "1"]).exits(3).says("big.bin, left out").says("10 MiB");
    with.run(&["replay", "moved"]).exits(1).says("the failure came back");
}

/// Runs a program that imports a package from `library`, which is on its `PYTHONPATH` alone.
fn caught_with_library(library: &Sandbox, module: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("main.py", format!("import {module}\nraise KeyError({module}.__version__)"));
    let mut command = sandbox.command(LATCHRIG, &["stress", "--json", "--launches", "1", "--", python(), "main.py"]);
    let case = Ran::of(command.env("PYTHONPATH", library.path(""))).exits(1).case();
    std::fs::rename(sandbox.path(bundle(&case)), sandbox.path("moved")).unwrap();
    sandbox
}

fn a_package_from_no_index_is_named_and_never_installed() {
    let library = Sandbox::new();
    for name in ["inhouse", "idle"] {
        library.write(&format!("{name}/__init__.py"), "__version__ = '0.3'");
        library.write(&format!("{name}-0.3.dist-info/METADATA"), format!("Name: {name}\nVersion: 0.3\n"));
        library.write(&format!("{name}-0.3.dist-info/RECORD"), format!("{name}/__init__.py,,\n"));
        library.write(&format!("{name}-0.3.dist-info/direct_url.json"), r#"{"url": "file:///src", "dir_info": {}}"#);
    }
    let sandbox = caught_with_library(&library, "inhouse");
    let packages = record(&sandbox)["packages"].take();
    assert!(packages.as_array().unwrap().contains(&json!({"name": "inhouse", "version": "0.3", "local": true})));
    assert!(!packages.to_string().contains("idle"), "{packages}");
    sandbox.run(&["replay", "moved", "--install"]).exits(3).says("inhouse==0.3, which came from no package index");
}

fn replay_installs_the_exact_packages() {
    let library = Sandbox::new();
    Ran::of(
        &mut library.command("uv", &["pip", "install", "--python", python(), "--target", ".", "inflection==0.4.0"]),
    )
    .exits(0);
    let sandbox = caught_with_library(&library, "inflection");
    let replay = |flags: &[&str]| {
        let mut command = sandbox.command(LATCHRIG, &[&["replay", "moved"], flags].concat());
        Ran::of(command.env("LATCHRIG_CACHE", sandbox.path("cache")))
    };
    replay(&[]).exits(3).says("inflection==0.4.0: add `--install`");
    replay(&["--install"]).exits(1).says("the failure came back");
}

fn a_redacted_value_must_be_supplied() {
    let sandbox = Sandbox::new();
    sandbox.write("job.py", "import sys\nunused = 1\nif sys.argv[2].endswith('value'): raise KeyError\n");
    let command = [python(), "job.py", "--token", "canary-value"];
    let answer = stress(&sandbox, &["--until-fail", "--minimize"], &command).exits(1).json();
    assert_eq!(answer["minimized"]["after"]["lines"], 2);
    assert!(!answer.to_string().contains("canary"), "{answer}");
    Ran::of(&mut sandbox.command("grep", &["-r", "canary", "latchrig-out"])).exits(1);

    let reduced = answer["minimized"]["bundle"].as_str().unwrap();
    for verb in ["replay", "minimize"] {
        sandbox.run(&[verb, reduced]).exits(3).says("not supplied: SECRET_IN_WORD_3");
    }
    Ran::of(sandbox.command(LATCHRIG, &["replay", reduced]).env("SECRET_IN_WORD_3", "other-value")).exits(1);
}

/// Minimizes a test run, checks that the result replays with the project gone, and gives the report and the files.
fn minimized_suite(first: Sandbox, command: &[&str]) -> (Value, Vec<String>) {
    let report = stress(&first, &["--until-fail", "--minimize"], command).exits(1).json()["minimized"].take();
    let second = Sandbox::new();
    std::fs::rename(first.path(report["bundle"].as_str().unwrap()), second.path("moved")).unwrap();
    drop(first);
    second.run(&["replay", "moved"]).exits(1).says("the failure came back");
    (report, files_below(&second.path("moved/script")))
}

fn pytest_comes_down_to_the_poisoner_and_its_victim() {
    let sandbox = Sandbox::new();
    let poisoner = "import pytest\n@pytest.mark.parametrize('n', [0, 1, 2])\ndef test_set(n): n == 1 and setattr(pytest, 'dirty', 1)\n";
    sandbox.write("test_a.py", poisoner).write("test_b.py", "def test_idle(): pass\n");
    sandbox.write("test_c.py", "def test_clean(): assert not hasattr(__import__('pytest'), 'dirty')\n");
    let (report, files) = minimized_suite(sandbox, &["pytest", "-q"]);
    assert_eq!(report["command"], json!(["pytest", "-q", "test_a.py::test_set[1]", "test_c.py::test_clean"]));
    assert_eq!(files, ["test_a.py", "test_c.py"]);
}

fn so_does_unittest() {
    let sandbox = Sandbox::new();
    let module = |method: &str| {
        format!("import unittest\nclass T(unittest.TestCase):\n    def test_idle(self): pass\n    def {method}\n")
    };
    sandbox.write("tests/test_a.py", module("test_set(self): unittest.dirty = 1"));
    sandbox.write("tests/test_b.py", module("test_other(self): pass"));
    sandbox.write("tests/test_c.py", module("test_clean(self): assert not hasattr(unittest, 'dirty')"));
    let (report, files) = minimized_suite(sandbox, &[python(), "-m", "unittest", "discover", "-s", "tests"]);
    assert_eq!(report["tests"], json!(["tests/test_a.py::T::test_set", "tests/test_c.py::T::test_clean"]));
    assert_eq!(files, ["tests/test_a.py", "tests/test_c.py"]);
}
