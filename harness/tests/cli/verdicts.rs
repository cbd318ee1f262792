//! The judge, against subjects and targets whose faults are known.

use crate::support::needs::Need::{Linux, Mounts};
use crate::support::{Ran, Sandbox, python, tests};
use serde_json::Value;

tests! {
    an_honest_subject_passes [],
    order_qualified_names_and_short_paths_are_fair [],
    a_wrong_line_is_wrong [],
    a_dropped_thread_is_wrong [],
    a_dropped_frame_is_wrong [],
    an_invented_thread_is_wrong [],
    printing_nothing_is_wrong [],
    an_unreadable_answer_is_wrong [],
    each_worker_is_attached_to [Linux],
    a_thread_of_the_scenario_s_own_is_judged_too [],
    a_thread_that_a_fork_from_c_left_behind_needs_no_id [],
    a_sigcont_of_the_harness_that_stays_pending_is_no_harm [],
    a_daemon_is_no_subprocess_to_follow [Linux],
    a_thread_s_outer_id_is_known_after_a_chroot [Linux, Mounts],
    another_signal_is_not_counted_in_a_flood [Linux],
    the_main_thread_may_exit_under_a_name_that_is_not_text [Linux],
    a_refusal_is_an_error_with_a_steady_signature [],
    endless_output_is_an_error [],
    a_signal_is_a_crash [],
    not_finishing_is_a_hang [],
    leaving_the_target_stopped_is_harm [],
    leaving_the_target_traced_is_harm [Linux],
    resuming_a_stopped_target_is_harm [],
    killing_the_target_is_harm [],
    a_target_that_dies_by_itself_is_not_harmed [],
    a_target_that_sometimes_dies_by_itself_is_not_harmed [],
    a_target_that_hangs_by_itself_is_not_harmed [],
    a_step_without_its_effect_is_unmet [],
    what_is_missing_is_a_skip_and_no_pass [],
    a_scenario_can_expect_a_failure [],
    a_script_is_attached_to_while_it_runs [],
    a_script_s_own_exit_is_no_failure_of_the_subject [],
    a_racy_scenario_is_judged_by_rate [],
}

const THREADS: &str = "steps:\n  - threads: {count: 2, depth: 3}";

fn try_in(sandbox: &Sandbox, scenario: &str, fault: &str, command: &[&str]) -> Ran {
    sandbox.stand_in(fault).write("s.yaml", format!("name: s\n{scenario}\n"));
    sandbox.run_on_python(&[command, &["s.yaml", "--subject", "tool/tool.yaml"]].concat())
}

/// `repro.py` must show the same failure.
#[track_caller]
fn check(scenario: &str, fault: &str, outcome: &str, message: &str) -> Value {
    let sandbox = Sandbox::new();
    let case = try_in(&sandbox, scenario, fault, &["run"]).exits(i32::from(outcome != "pass")).case();
    assert_eq!(
        (case["outcome"].as_str(), case["expected"].as_bool()),
        (Some(outcome), Some(outcome == "pass")),
        "{case:#}"
    );
    assert!(case["message"].as_str().unwrap_or_default().contains(message), "{case:#}");
    assert_eq!(case["bundle"].is_null(), outcome == "pass");
    if let Some(bundle) = case["bundle"].as_str().filter(|_| fault != "floods" && !scenario.contains("threading")) {
        Ran::of(&mut sandbox.command(python(), &[&format!("{bundle}/repro.py")])).exits(1).says("FAILURE");
    }
    case
}

fn an_honest_subject_passes() {
    let case = check("steps: [attach, threads]", "honest", "pass", "");
    assert_eq!((&case["launches"], &case["attaches"]), (&1.into(), &4.into()));
}

fn order_qualified_names_and_short_paths_are_fair() {
    check(THREADS, "reorders", "pass", "");
}

fn a_wrong_line_is_wrong() {
    check(THREADS, "wrong-line", "wrong", "wrong line");
}

fn a_dropped_thread_is_wrong() {
    check(THREADS, "drops-thread", "wrong", "a thread is missing");
}

fn a_dropped_frame_is_wrong() {
    check(THREADS, "drops-root", "wrong", "outer frames are missing");
}

fn an_invented_thread_is_wrong() {
    check(THREADS, "invents-thread", "wrong", "does not exist");
}

fn printing_nothing_is_wrong() {
    check(THREADS, "silent", "wrong", "no stack");
}

fn an_unreadable_answer_is_wrong() {
    check(THREADS, "garbled", "wrong", "cannot be read");
}

fn each_worker_is_attached_to() {
    check("steps: []", "wrong-in-worker", "pass", "");
    check("steps: [{fork: spawn}]", "wrong-in-worker", "wrong", "wrong line");
}

fn a_thread_of_the_scenario_s_own_is_judged_too() {
    let scenario = "steps:\n  - exec: import threading; threading.Thread(target=threading.Event().wait).start()";
    check(scenario, "honest", "pass", "");
    check(scenario, "wrong-line", "wrong", "wrong line");
    check(scenario, "drops-thread", "wrong", "a thread is missing");
}

fn our_reader_passes(steps: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("s.yaml", format!("name: s\nattaches: 1\nsteps:\n{steps}"));
    assert_eq!(sandbox.run_on_python(&["run", "s.yaml"]).exits(0).case()["outcome"], "pass");
}

fn a_thread_that_a_fork_from_c_left_behind_needs_no_id() {
    our_reader_passes(
        "- threads\n- exec: import ctypes; ctypes.PyDLL(None).fork() or rig.park()\n- exec: rig.await_workers(1)",
    );
}

fn a_sigcont_of_the_harness_that_stays_pending_is_no_harm() {
    our_reader_passes("- exec: import signal as s; s.pthread_sigmask(s.SIG_BLOCK, {s.SIGCONT})\n- attach_stopped");
}

fn a_daemon_is_no_subprocess_to_follow() {
    let daemonizes = "import os; os.wait() if os.fork() else os._exit(0) if os.fork() else rig.park()";
    our_reader_passes(&format!(
        "- exec: {daemonizes}\n- exec: rig.await_workers(1)\n- keep_attached\nchecks: [subprocesses]"
    ));
}

fn a_thread_s_outer_id_is_known_after_a_chroot() {
    let starts_thread = "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()";
    let changes_root = "import os; rig.enter_namespace('mount'); rig.attach(); os.mkdir('jail'); os.chroot('jail')";
    our_reader_passes(&format!("- relaunch: pid-namespace\n- exec: {starts_thread}\n- exec: {changes_root}"));
}

fn another_signal_is_not_counted_in_a_flood() {
    let raises = "import signal; signal.signal(signal.SIGUSR1, slice); signal.raise_signal(signal.SIGUSR1)";
    our_reader_passes(&format!("- signals\n- exec: {raises}"));
}

fn the_main_thread_may_exit_under_a_name_that_is_not_text() {
    our_reader_passes("- exec: open('/proc/self/comm', 'wb', 0).write(b'caf\\xc3')\n- exec: rig.exit_main_thread()");
}

fn a_refusal_is_an_error_with_a_steady_signature() {
    check(THREADS, "fails", "error", "error: cannot read process N at ADDRESS");
}

fn endless_output_is_an_error() {
    check(THREADS, "floods", "error", "more than 64 MiB");
}

fn a_signal_is_a_crash() {
    check(THREADS, "crashes", "crash", "SIGSEGV");
}

fn not_finishing_is_a_hang() {
    check(THREADS, "hangs", "hang", "did not finish");
}

fn leaving_the_target_stopped_is_harm() {
    check(THREADS, "stops-target", "harm", "left stopped");
}

fn leaving_the_target_traced_is_harm() {
    check(THREADS, "leaves-tracer", "harm", "left traced");
}

fn resuming_a_stopped_target_is_harm() {
    check("steps: [attach_stopped]", "honest", "pass", "");
    check("steps: [attach_stopped]", "resumes-target", "harm", "was resumed");
}

fn killing_the_target_is_harm() {
    check("steps: []", "kills-target", "harm", "SIGKILL");
}

fn a_target_that_dies_by_itself_is_not_harmed() {
    check("steps:\n  - attach\n  - exec: import os; os.abort()", "honest", "target-crash", "SIGABRT");
    check("steps:\n  - exec: undefined", "honest", "target-crash", "NameError");
}

fn a_target_that_sometimes_dies_by_itself_is_not_harmed() {
    // Of all launches, controls too, the first and then every fifth dies.
    let sandbox = Sandbox::new();
    let code = format!(
        "f = open({:?}, 'a'); n = f.tell(); f.write('x'); f.close(); n % 5 or __import__('os').abort()",
        sandbox.path("count")
    );
    let case =
        try_in(&sandbox, &format!("steps:\n  - attach\n  - exec: |\n      {code}"), "honest", &["run"]).exits(1).case();
    assert_eq!(case["outcome"], "target-crash", "{case:#}");
}

fn a_target_that_hangs_by_itself_is_not_harmed() {
    check(
        "timeout: 3s\nsteps:\n  - attach\n  - exec: import signal; signal.pause()",
        "honest",
        "target-hang",
        "progress",
    );
}

fn a_step_without_its_effect_is_unmet() {
    check("steps:\n  - dlopen: /nonexistent/libmissing.so", "honest", "unmet", "dlopen failed");
}

fn what_is_missing_is_a_skip_and_no_pass() {
    let sandbox = Sandbox::new();
    let lacks = [
        ("requires: {python: '>=4'}", "needs Python >=4", "--python"),
        ("requires: {programs: [no-such-program]}", "no-such-program", "install it"),
        ("requires: {packages: [not-in-the-cache]}", "not-in-the-cache", "latchrig run s.yaml --python"),
    ];
    for (requirement, reason, remedy) in lacks {
        let case = try_in(&sandbox, &format!("{requirement}\nsteps: []"), "honest", &["run"]).exits(3).case();
        let has = |key: &str, text| case[key].as_str().unwrap().contains(text);
        assert!(case["outcome"] == "skip" && has("message", reason) && has("help", remedy), "{case:#}");
    }
    sandbox.write("gone.yaml", "name: gone\ncommand: [no-such-tool, '{pid}']");
    sandbox.run_on_python(&["run", "plain", "--subject", "gone.yaml"]).exits(3).says("is not on the PATH");
    sandbox
        .write("gone.yaml", "name: gone\ncommand: ['true']\nversion_command: [sh, -c, 'echo no GLIBC_9 >&2; false']");
    sandbox.run_on_python(&["run", "plain", "--subject", "gone.yaml"]).exits(3).says("does not start here: no GLIBC_9");
}

fn a_scenario_can_expect_a_failure() {
    let (sandbox, scenario) = (Sandbox::new(), "expect: {outcome: error, message: cannot read}\nsteps: []");
    assert_eq!(try_in(&sandbox, scenario, "fails", &["run"]).exits(0).case()["outcome"], "error");
    try_in(&sandbox, scenario, "honest", &["run"]).exits(1).says("an unexpected pass");
    try_in(&sandbox, scenario, "crashes", &["run"]).exits(1).says("the signature changed");
}

fn a_script_is_attached_to_while_it_runs() {
    let sandbox = Sandbox::new();
    // It runs until the second attach, and what it does to itself shows only then.
    sandbox
        .write("helper.py", "import signal\n")
        .write("app.py", "import helper\nassert __name__ == '__main__'\nhelper.signal.pause()\n");
    let case = try_in(&sandbox, "script: app.py\nduration: 200ms", "honest", &["run"]).exits(0).case();
    assert!(case["attaches"].as_u64() >= Some(2), "{case:#}");
    let once = "test -e seen && exit 9; touch seen; exec \"$0\" dump --json {pid}";
    sandbox.write("once.yaml", format!("name: once\ncommand: [sh, -c, '{once}', '{{latchrig}}']"));
    let case = sandbox.run_on_python(&["run", "s.yaml", "--subject", "once.yaml"]).exits(1).case();
    assert_eq!(case["message"], "the subject exited with status 9");
    assert_eq!(sandbox.read(format!("{}/script/helper.py", case["bundle"].as_str().unwrap())), "import signal\n");
}

fn a_script_s_own_exit_is_no_failure_of_the_subject() {
    let sandbox = Sandbox::new();
    let endings = [("pass", 0), ("import os; os._exit(0)", 0), ("import sys; sys.exit(0)", 0), ("raise KeyError", 1)];
    for (code, status) in endings {
        sandbox.write("app.py", code).write("s.yaml", "name: s\nscript: app.py");
        let case = sandbox.run_on_python(&["stress", "s.yaml", "--launches", "4"]).exits(status).case();
        assert_eq!(case["outcome"], if status == 0 { "pass" } else { "target-crash" }, "{code}: {case:#}");
    }
}

fn a_racy_scenario_is_judged_by_rate() {
    let sandbox = Sandbox::new();
    let every_fourth = "echo >> count; test $(($(wc -l < count) % 4)) = 0 && exit 1; exec \"$0\" dump --json {pid}";
    sandbox.write("t.yaml", format!("name: t\ncommand: [sh, -c, '{every_fourth}', '{{latchrig}}']"));
    for (ceiling, status) in [("30%", 0), ("1%", 1)] {
        sandbox.write("s.yaml", format!("name: s\nracy: {{error: {ceiling}}}\nattaches: 20\nsteps: []"));
        let case = sandbox.run_on_python(&["run", "s.yaml", "--subject", "t.yaml"]).exits(status).case();
        assert_eq!((&case["rates"]["error"]["count"], &case["rates"]["error"]["of"]), (&5.into(), &20.into()));
    }
}
