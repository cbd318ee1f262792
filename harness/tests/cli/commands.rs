//! `stress -- COMMAND`.

use crate::support::needs::Need::{self, Linux};
use crate::support::{LATCHRIG, Ran, Sandbox, python, tests};
use serde_json::Value;
use std::process::Stdio;

tests! {
    two_failing_tests_are_two_faults_with_a_rate_each [],
    an_abort_in_one_run_of_fifty_is_caught_and_comes_back [],
    failures_are_grouped_by_signature [],
    the_command_keeps_its_words_folder_and_environment [],
    a_pattern_is_found_in_output_that_is_not_kept [],
    a_worker_that_crashes_fails_a_command_that_succeeds [],
    a_worker_that_its_parent_kills_is_no_failure [],
    endless_output_is_bounded [],
    a_daemon_does_not_outlive_its_launch [Linux],
    secrets_stay_out_of_a_bundle_that_still_replays [],
    a_bundle_replays_when_the_script_and_its_folder_are_gone [],
    a_subject_attaches_to_every_python_in_the_tree [Linux, Need::Tracing],
    under_yama_a_subject_reaches_only_the_first_process_and_says_so [Need::Yama],
    a_subject_that_leaves_a_process_stopped_does_harm [],
    a_held_tree_lives_until_ctrl_c [Linux, Need::Program("sleep")],
    bad_usage_names_its_cause [],
}

pub fn stress(sandbox: &Sandbox, options: &[&str], command: &[&str]) -> Ran {
    sandbox.run(&[&["stress", "--json"], options, &["--"], command].concat())
}

pub fn bundle(case: &Value) -> &str {
    case["bundle"].as_str().unwrap_or_else(|| panic!("no bundle: {case}"))
}

pub fn repro(sandbox: &Sandbox, bundle: &str) -> Ran {
    Ran::of(&mut sandbox.command(python(), &[&format!("{bundle}/repro.py")]))
}

fn is_alive(pid: &str) -> bool {
    std::path::Path::new("/proc").join(pid.trim()).exists()
}

/// Every file of a bundle, as one text.
pub fn contents(sandbox: &Sandbox, bundle: &str) -> String {
    let files = sandbox.path(bundle).read_dir().unwrap().flatten().filter_map(|entry| std::fs::read(entry.path()).ok());
    files.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect()
}

const COUNT: &str = "n=$(($(cat count) + 1)); echo $n > count";

fn an_abort_in_one_run_of_fifty_is_caught_and_comes_back() {
    let sandbox = Sandbox::new();
    sandbox.write("count", "0");
    let script = format!("{COUNT}\n[ $((n % 50)) != 0 ] || kill -ABRT $$");
    let case = stress(&sandbox, &["--until-fail"], &["sh", "-c", &script]).exits(1).case();
    assert_eq!(
        (&case["outcome"], &case["launches"], &case["attaches"]),
        (&"target-crash".into(), &50.into(), &0.into())
    );
    assert_eq!(case["message"], "the target was killed by SIGABRT");
    // The bundle has the count as the failing launch read it.
    sandbox.run(&["replay", bundle(&case)]).exits(1).says("the failure came back, in launch 1:");
    repro(&sandbox, bundle(&case)).exits(1).says("killed by SIGABRT");
}

fn failures_are_grouped_by_signature() {
    let sandbox = Sandbox::new();
    sandbox.write("count", "0");
    let script = format!("{COUNT}; case $n in 2|4) exit 3;; 5) kill -SEGV $$;; esac");
    let case = stress(&sandbox, &["--launches", "6"], &["sh", "-c", &script]).exits(1).case();
    let found = case["failures"].as_array().unwrap().iter().map(|one| format!("{} {}", one["count"], one["message"]));
    assert_eq!(
        Vec::from_iter(found),
        [r#"2 "the target exited with status 3""#, r#"1 "the target was killed by SIGSEGV""#]
    );
}

fn the_command_keeps_its_words_folder_and_environment() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "app.py",
        "import os, sys; print(sys.argv, os.getcwd(), sorted(os.environ.items()), file=open('seen', 'w'))",
    );
    let command = [python(), "app.py", "two words", "$HOME", "--json"];
    Ran::of(&mut sandbox.command(command[0], &command[1..])).exits(0);
    let by_itself = sandbox.read("seen");
    std::fs::remove_file(sandbox.path("seen")).unwrap();
    assert_eq!(stress(&sandbox, &["--launches", "1"], &command).exits(0).case()["outcome"], "pass");
    assert!(sandbox.read("seen") == by_itself, "the command saw something else under latchrig");
}

fn a_pattern_is_found_in_output_that_is_not_kept() {
    let sandbox = Sandbox::new();
    let command = [python(), "-c", "noise = 'fine\\n' * 100000; print(noise + 'lost 7 rows\\n' + noise)"];
    let case = stress(&sandbox, &["--launches", "1", "--fail-on", r"^lost \d+"], &command).exits(1).case();
    assert_eq!(case["failures"][0]["detail"], "lost 7 rows");
    repro(&sandbox, bundle(&case)).exits(1).says("the output matches");
    stress(&sandbox, &["--launches", "1", "--fail-on", "^rows"], &command).exits(0);
}

/// The worker stays a zombie for as long as the parent lives, so every kernel shows how it ended.
fn a_worker_that_crashes_fails_a_command_that_succeeds() {
    let sandbox = Sandbox::new();
    let code = "import os, signal\nos.fork() or os.abort()\nsignal.pause()";
    let case = stress(&sandbox, &["--launches", "1"], &[python(), "-c", code]).exits(1).case();
    assert_eq!(case["message"], "a worker was killed by SIGABRT");
    assert!(sandbox.read(format!("{}/python-stacks.txt", bundle(&case))).contains("<module> (<string>:"));
}

fn a_worker_that_its_parent_kills_is_no_failure() {
    let code = "import subprocess as s\nworker = s.Popen(['cat'], stdin=s.PIPE)\nworker.kill()\nworker.wait()";
    stress(&Sandbox::new(), &["--launches", "2"], &[python(), "-c", code]).exits(0);
}

fn endless_output_is_bounded() {
    let sandbox = Sandbox::new();
    let case = stress(&sandbox, &["--launches", "1", "--deadline", "2s"], &["yes"]).exits(1).case();
    assert_eq!(case["outcome"], "target-hang");
    assert!(contents(&sandbox, bundle(&case)).len() < 300_000);
}

fn a_daemon_does_not_outlive_its_launch() {
    let sandbox = Sandbox::new();
    let code =
        "import subprocess as s\nprint(s.Popen(['sleep', '600'], start_new_session=True).pid, file=open('pids', 'a'))";
    stress(&sandbox, &["--launches", "2"], &[python(), "-c", code]).exits(0);
    assert_eq!(Vec::from_iter(sandbox.read("pids").lines().map(is_alive)), [false, false]);
}

fn secrets_stay_out_of_a_bundle_that_still_replays() {
    let sandbox = Sandbox::new();
    let script = r#"env; echo "$@" >&2; [ "$1" != "$HUB_TOKEN" ] || exit 4"#;
    let run = |arguments: &[&str]| {
        Ran::of(sandbox.command(LATCHRIG, arguments).envs([("HUB_TOKEN", "canary-one"), ("PROJECT", "canary-two")]))
    };
    let words =
        ["stress", "--json", "--launches", "1", "--", "sh", "-c", script, "sh", "canary-one", "--password", "canary-3"];
    let case = run(&words).exits(1).case();
    assert_eq!(contents(&sandbox, bundle(&case)).lines().find(|line| line.contains("canary")), None);
    run(&["replay", bundle(&case)]).exits(3).says("not supplied: SECRET_IN_WORD_6");
    let mut replay = sandbox.command(LATCHRIG, &["replay", bundle(&case)]);
    replay.envs([("HUB_TOKEN", "canary-one"), ("SECRET_IN_WORD_6", "canary-3")]);
    Ran::of(&mut replay).exits(1).says("the failure came back");
}

fn two_failing_tests_are_two_faults_with_a_rate_each() {
    let tests = "import os, unittest\n\
                 open('turns', 'ab', buffering=0).write(b'.')\n\
                 turn = os.path.getsize('turns')\n\
                 class Case(unittest.TestCase):\n  \
                   def test_a(self): assert turn not in (1, 2)\n  \
                   def test_b(self): assert turn != 3\n";
    let sandbox = Sandbox::new();
    sandbox.write("test_turns.py", tests);
    let case = stress(&sandbox, &["--launches", "4"], &[python(), "-m", "unittest", "test_turns"]).exits(1).case();
    let failures = case["failures"].as_array().unwrap().iter();
    let groups: Vec<_> = failures.map(|one| (one["place"].as_str(), one["count"].as_u64())).collect();
    assert_eq!(groups, [(Some("Case.test_a fails"), Some(2)), (Some("Case.test_b fails"), Some(1))]);

    // From the first turn, the reproducer of the second fault meets the first one twice before its own.
    let second = case["failures"][1]["bundle"].as_str().unwrap();
    let script = sandbox.read(format!("{second}/repro.py")).replace("'turns'", "'new-turns'");
    sandbox.write("second.py", script);
    Ran::of(&mut sandbox.command(python(), &["second.py", "--launches", "2"])).exits(2).says("in 2 of 2 launches");
    Ran::of(&mut sandbox.command(python(), &["second.py", "--launches", "3"])).exits(1);
}

fn a_bundle_replays_when_the_script_and_its_folder_are_gone() {
    let (first, second) = (Sandbox::new(), Sandbox::new());
    first
        .write("src/app.py", "import helper\nhelper.work()")
        .write("src/helper.py", "def work(): raise KeyError('gone')");
    let case = stress(&first, &["--launches", "1"], &[python(), "src/app.py"]).exits(1).case();
    std::fs::rename(first.path(bundle(&case)), second.path("moved")).unwrap();
    drop(first);
    second.run(&["replay", "moved"]).exits(1).says("the failure came back").says("KeyError: 'gone'");
    repro(&second, "moved").exits(1).says("KeyError: 'gone'");
}

/// Each of two processes, under a shell, waits until the subject has left a file with its pid for a name.
const AWAITS_A_SUBJECT: &str = "import os, time\nchild = os.fork()\n\
                                while not os.path.exists(f'seen-{os.getpid()}'): time.sleep(0.01)\nchild and os.wait()";

const UNDER_A_SHELL: &str = "$0 app.py; true";
const AS_THE_FIRST_PROCESS: &str = "exec $0 app.py";

fn under_subject(sandbox: &Sandbox, subject: &str, start: &str, app: &str) -> Ran {
    let manifest = format!("name: tool\ncommand: [sh, -c, '{subject}', \"{{pid}}\", \"{{latchrig}}\"]");
    sandbox.write("tool.yaml", manifest).write("app.py", app);
    stress(sandbox, &["--launches", "1", "--subject", "tool.yaml"], &["sh", "-c", start, python()])
}

fn a_subject_attaches_to_every_python_in_the_tree() {
    let sandbox = Sandbox::new();
    let case =
        under_subject(&sandbox, "$1 dump --json $0 && touch seen-$0", UNDER_A_SHELL, AWAITS_A_SUBJECT).exits(0).case();
    assert!(case["attaches"].as_u64() >= Some(2), "{case}");
    let case = under_subject(&sandbox, "echo error: no >&2; exit 1", UNDER_A_SHELL, AWAITS_A_SUBJECT).exits(1).case();
    assert_eq!((&case["outcome"], &case["message"]), (&"error".into(), &"error: no".into()));
    repro(&sandbox, bundle(&case)).exits(1).says("error: no");
}

fn under_yama_a_subject_reaches_only_the_first_process_and_says_so() {
    let app = "import os, time\nwhile not os.path.exists('seen'): time.sleep(0.01)";
    let ran = under_subject(&Sandbox::new(), "$1 dump --json $0 && touch seen", AS_THE_FIRST_PROCESS, app).exits(0);
    assert!(ran.stderr.contains("only to the command's first process"), "{ran:?}");
    assert_eq!(ran.case()["outcome"], "pass");
}

fn a_subject_that_leaves_a_process_stopped_does_harm() {
    // It ends at once in the controls, which come after the subject has run.
    let app = "import os, time\nwhile not os.path.exists('touched'): time.sleep(0.01)";
    let case =
        under_subject(&Sandbox::new(), "$1 dump --json $0; kill -STOP $0; touch touched", AS_THE_FIRST_PROCESS, app)
            .exits(1)
            .case();
    assert_eq!((&case["outcome"], &case["message"]), (&"harm".into(), &"the target was left stopped".into()));
}

fn a_held_tree_lives_until_ctrl_c() {
    let sandbox = Sandbox::new();
    let arguments =
        ["stress", "--json", "--hold", "--fail-on", "oops", "--", "sh", "-c", "sleep 600 & echo oops; wait"];
    let mut running =
        sandbox.command(LATCHRIG, &arguments).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut documents = serde_json::Deserializer::from_reader(running.stdout.take().unwrap()).into_iter::<Value>();
    let document = documents.next().unwrap().unwrap();
    let alive = || Vec::from_iter(document["held"].as_array().unwrap().iter().map(|pid| is_alive(&pid.to_string())));
    let while_held = alive();
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(running.id() as i32), nix::sys::signal::SIGINT).unwrap();
    assert_eq!(running.wait().unwrap().code(), Some(1));
    assert_eq!((while_held, alive()), (vec![true, true], vec![false, false]));
}

fn bad_usage_names_its_cause() {
    let sandbox = Sandbox::new();
    stress(&sandbox, &[], &["no-such-program"]).exits(2).says("`no-such-program` is not on the PATH");
    stress(&sandbox, &["--fail-on", "("], &["true"]).exits(2).says("not a regular expression");
    stress(&sandbox, &["plain"], &["true"]).exits(2).says("cannot be used with");
    sandbox.write("both.yaml", "name: both\nsteps: []\ncommand: [sh]");
    sandbox.run(&["run", "both.yaml"]).exits(2).says("both `steps` and `command`");
}
