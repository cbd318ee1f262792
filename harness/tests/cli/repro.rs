//! A bundle's `repro.py` and its README.

use crate::commands::{bundle, stress};
use crate::support::needs::Need::{Linux, Mounts};
use crate::support::{Ran, Sandbox, python, tests};

tests! {
    only_the_recorded_failure_exits_with_1 [],
    a_target_that_cannot_run_exits_with_2 [],
    each_step_has_a_short_form_that_runs [Linux],
    the_interpreter_of_a_command_can_be_chosen [],
    another_crash_by_the_same_signal_is_not_the_failure [Linux],
    a_reduced_program_cannot_change_files_outside_its_folder [Mounts],
    a_redacted_value_must_be_supplied [],
    a_failure_without_a_short_form_is_declined [],
    the_readme_s_own_script_shows_the_failure [],
}

/// `$MODE` chooses what the tool does.
const MOODY_TOOL: &str = "case ${MODE:-recorded} in\n\
                          recorded) echo \"error: no runtime in process $2 at 0x7f00aa001000\" >&2; exit 1;;\n\
                          other) echo 'error: permission denied' >&2; exit 1;;\n\
                          crash) kill -SEGV $$;;\n\
                          fixed) exec \"$1\" dump --json \"$2\";;\nesac\n";

/// The bundle of a scenario with these steps, under the moody tool.
fn fail(sandbox: &Sandbox, steps: &str) -> String {
    sandbox
        .write("tool/tool.sh", MOODY_TOOL)
        .write("tool/tool.yaml", "name: moody\ncommand: [sh, \"{here}/tool.sh\", \"{latchrig}\", \"{pid}\"]")
        .write("s.yaml", format!("name: s\nsteps: {steps}"));
    let case = sandbox.run_on_python(&["run", "s.yaml", "--subject", "tool/tool.yaml"]).exits(1).case();
    assert_eq!(case["outcome"], "error", "{case:#}");
    bundle(&case).to_owned()
}

fn repro(sandbox: &Sandbox, bundle: &str, options: &[&str], variables: &[(&str, &str)]) -> Ran {
    let mut command = sandbox.command(python(), &[&format!("{bundle}/repro.py"), "--launches", "1"]);
    Ran::of(command.args(options).envs(variables.iter().copied()))
}

fn only_the_recorded_failure_exits_with_1() {
    let sandbox = Sandbox::new();
    let bundle = fail(&sandbox, "[]");
    for (mode, status) in [("recorded", 1), ("other", 2), ("crash", 2), ("fixed", 0)] {
        repro(&sandbox, &bundle, &[], &[("MODE", mode)]).exits(status);
    }
}

fn a_target_that_cannot_run_exits_with_2() {
    let sandbox = Sandbox::new();
    let bundle = fail(&sandbox, "[{import: colorsys}]");
    sandbox.write("broken/colorsys.py", "raise ImportError('not here')");
    let broken = sandbox.path("broken");
    repro(&sandbox, &bundle, &[], &[("PYTHONPATH", broken.to_str().unwrap())]).exits(2).says("not here");
    repro(&sandbox, &bundle, &["--python", "/nonexistent/python"], &[]).exits(2).says("/nonexistent/python");
}

fn each_step_has_a_short_form_that_runs() {
    let sandbox = Sandbox::new();
    let lists = [
        "[{relaunch: copy}, {damage: {by: rename}}, {map_page: {at: above}}, {map_file: {of: a.txt, text: a}}]",
        "[{dlopen: libm.so.6}, {tasks: 2}, {threads: 2}, {fork: spawn}, {busy: int}, churn]",
    ];
    for steps in lists {
        repro(&sandbox, &fail(&sandbox, steps), &[], &[]).exits(1).says("FAILURE");
    }
}

fn the_interpreter_of_a_command_can_be_chosen() {
    let sandbox = Sandbox::new();
    sandbox.write("app.py", "raise KeyError('gone')\n");
    let case = stress(&sandbox, &["--launches", "1"], &[python(), "app.py"]).exits(1).case();
    assert_eq!(case["failures"][0]["place"], "KeyError in <module> (app.py)");
    repro(&sandbox, bundle(&case), &[], &[]).exits(1);
    repro(&sandbox, bundle(&case), &["--python", "true"], &[]).exits(0);
    repro(&sandbox, bundle(&case), &["--python", "false"], &[]).exits(2);

    let case = stress(&sandbox, &["--launches", "1"], &["sh", "-c", "exit 4"]).exits(1).case();
    repro(&sandbox, bundle(&case), &["--python", python()], &[]).exits(2).says("names no interpreter");
}

fn a_redacted_value_must_be_supplied() {
    let sandbox = Sandbox::new();
    sandbox.write("app.py", "import sys\nsys.exit(len(sys.argv[2]) == 12)\n");
    let command = [python(), "app.py", "--token", "q8r7s6t5u4v3"];
    let case = stress(&sandbox, &["--launches", "1"], &command).exits(1).case();
    repro(&sandbox, bundle(&case), &[], &[]).exits(2).says("SECRET_IN_WORD_3");
    repro(&sandbox, bundle(&case), &[], &[("SECRET_IN_WORD_3", command[3])]).exits(1);
}

fn a_failure_without_a_short_form_is_declined() {
    let sandbox = Sandbox::new();
    let bundle = fail(&sandbox, "[{exec: rig.step(1)}]");
    repro(&sandbox, &bundle, &[], &[]).exits(2).says("cannot assert").says("rig.step");
}

fn the_readme_s_own_script_shows_the_failure() {
    let sandbox = Sandbox::new();
    let bundle = fail(&sandbox, "[{threads: 1}]");
    let readme = sandbox.read(format!("{bundle}/README.md"));
    let title = readme.lines().next().unwrap();
    assert!(title.starts_with("# `moody` fails to attach to `s`") && title.contains("0x7f00aa001000"), "{title}");
    let headings: Vec<_> = readme.lines().filter_map(|line| line.strip_prefix("## ")).take(4).collect();
    assert_eq!(headings, ["Versions", "To reproduce", "Expected", "Got"]);
    for unwanted in ["ADDRESS", "process N", "/embedded/"] {
        assert!(!readme.contains(unwanted), "{unwanted} is in {readme}");
    }
    let script = readme.split("```python\n").nth(1).unwrap().split("\n```").next().unwrap();
    sandbox.write(&format!("{bundle}/repro.py"), script);
    repro(&sandbox, &bundle, &["--python", python()], &[]).exits(1).says("FAILURE");
}

fn another_crash_by_the_same_signal_is_not_the_failure() {
    let sandbox = Sandbox::new();
    let code =
        "import os\ndef parse(): os.abort()\ndef render(): os.abort()\nglobals()[os.getenv('MODE', 'parse')]()\n";
    sandbox.write("app.py", code);
    let case = stress(&sandbox, &["--launches", "1"], &[python(), "app.py"]).exits(1).case();
    repro(&sandbox, bundle(&case), &[], &[]).exits(1);
    repro(&sandbox, bundle(&case), &[], &[("MODE", "render")]).exits(2);
}

fn a_reduced_program_cannot_change_files_outside_its_folder() {
    let (sandbox, outside) = (Sandbox::new(), Sandbox::new());
    outside.write("precious", "kept");
    // Nothing of it can be removed. The variable stands for a path that a missing line would have changed.
    let code = "import os\nos.abort(*[] if os.system('rm -f $DOOMED; echo > own') == 0 else [1])\n";
    sandbox.write("app.py", code);
    let case = stress(&sandbox, &["--launches", "1"], &[python(), "app.py"]).exits(1).case();
    let report = sandbox.run(&["minimize", bundle(&case), "--json"]).exits(0).json();
    let (reduced, precious) = (report["bundle"].as_str().unwrap(), outside.path("precious"));
    let doomed = [("DOOMED", precious.to_str().unwrap())];
    repro(&sandbox, reduced, &[], &doomed).exits(1).says("Read-only");
    assert_eq!(outside.read("precious"), "kept");
    repro(&sandbox, reduced, &["--unconfined"], &doomed).exits(1);
    assert!(!precious.exists());
}
