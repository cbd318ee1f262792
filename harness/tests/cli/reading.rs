//! `dump`, `sample`, `explain` and `diff`.

use crate::support::needs::CONDA;
use crate::support::needs::Need::{Downloads, Linux};
use crate::support::{LATCHRIG, Running, Sandbox, python, tests};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

tests! {
    native_frames_and_locals_are_shown_only_when_asked_for [Linux],
    dump_keeps_to_the_contract [],
    a_snapshot_reads_as_the_process_did [],
    a_refusal_names_its_cause [],
    diagnose_does_not_pause_a_healthy_process_that_blocks_with_the_gil [Linux],
    wait_outlasts_a_launcher [],
    subprocesses_passes_over_what_is_not_python [],
    a_process_that_admits_the_sampler_late_is_sampled [Linux],
    sample_writes_collapsed_stacks_on_ctrl_c [],
    sample_ends_when_the_target_does [],
    explain_tells_the_live_image_from_a_fragment [Linux],
    diff_shows_the_offsets_that_3_14_5_moved [Downloads, CONDA],
}

const NESTED: &str = "class Job:\n    def run(self):\n        wait()\nJob().run()";

fn places(thread: &Value) -> Value {
    thread["frames"].as_array().unwrap().iter().map(|frame| json!([frame["function"], frame["line"]])).collect()
}

fn dump_keeps_to_the_contract() {
    let sandbox = Sandbox::new();
    let target = sandbox.waiting(&format!("import threading\n{NESTED}"));
    for options in [&[][..], &["--pause"]] {
        let dump = sandbox.run(&[&["dump", &target.pid(), "--json"], options].concat()).exits(0).json();
        let thread = &dump["threads"][0];
        assert_eq!([dump["pid"].to_string(), thread["tid"].to_string()], [target.pid(), target.pid()]);
        assert_eq!(places(thread), json!([["wait", 4], ["run", 8], ["<module>", 9]]));
        assert!(thread["name"] == "MainThread" && dump["python"].as_str().unwrap().starts_with("3."));
    }
    sandbox.run(&["dump", &target.pid()]).exits(0).says("app.py:8)");
}

fn a_snapshot_reads_as_the_process_did() {
    let sandbox = Sandbox::new();
    let target = sandbox.waiting(NESTED);
    let live = sandbox.run(&["dump", &target.pid(), "--json", "--snapshot", "s.snapshot"]).exits(0).json();
    sandbox.run(&["diff", &target.pid(), "s.snapshot"]).exits(0).says("(no difference)").says("offsets are the same");
    drop(target);
    assert_eq!(sandbox.run(&["dump", "s.snapshot", "--json"]).exits(0).json(), live);
    sandbox.run(&["explain", "s.snapshot"]).exits(0).says(" live ");
}

fn a_refusal_names_its_cause() {
    let sandbox = Sandbox::new();
    let kind =
        |source: &str, status| sandbox.run(&["dump", source, "--json"]).exits(status).json()["error"]["kind"].clone();
    assert_eq!(kind("4194999", 3), "no-such-process");
    assert_eq!(kind("missing.core", 2), "file");
    let mut shell = sandbox.waiting("wait()\nos.execvp('sh', ['sh', '-c', 'echo; read line'])");
    shell.nudge();
    shell.line();
    assert_eq!(kind(&shell.pid(), 3), "not-python");
    sandbox.run(&["dump", &shell.pid(), "--wait", "20ms"]).exits(3).says("after 20ms");
}

fn diagnose_does_not_pause_a_healthy_process_that_blocks_with_the_gil() {
    // A pause makes `epoll_wait` fail, and `PyDLL` keeps the GIL.
    const PROGRAM: &str = "import ctypes, select\n\
        poller = select.epoll()\n\
        poller.register(0, select.EPOLLIN)\n\
        epoll_wait = ctypes.PyDLL(None).epoll_wait\n\
        wait()\n\
        print(flush=True)\n\
        print(epoll_wait(poller.fileno(), ctypes.create_string_buffer(64), 1, -1), flush=True)";
    let sandbox = Sandbox::new();
    let mut target = sandbox.waiting(PROGRAM);
    target.nudge();
    target.line();
    sandbox.run(&["diagnose", &target.pid(), "--window", "200ms"]).exits(0);
    target.nudge();
    assert_eq!(target.line().trim(), "1");
}

fn wait_outlasts_a_launcher() {
    let sandbox = Sandbox::new();
    let launcher = "os.execvp('sh', ['sh', '-c', 'echo; read line; exec \"$0\" app.py again', sys.executable])";
    let mut target = sandbox.waiting(&format!("import sys\nwait()\nsys.argv[1:] or {launcher}"));
    target.nudge();
    target.line();
    let mut dump = Running::start(&mut sandbox.command(LATCHRIG, &["dump", &target.pid(), "--wait", "60s", "--json"]));
    target.nudge();
    let frames = dump.finish().exits(0).json()["threads"][0]["frames"].clone();
    assert!(frames.as_array().unwrap().last().unwrap()["file"].as_str().unwrap().ends_with("app.py"), "{frames}");
}

fn subprocesses_passes_over_what_is_not_python() {
    let sandbox = Sandbox::new();
    // The shell takes over a process that has admitted us to Yama.
    let shell = "os.execvp('sh', ['sh', '-c', '\"$0\" app.py child; :', sys.executable])";
    let mut tree = sandbox.waiting(&format!("import sys\nsys.argv[1:] or (wait(), {shell})\nos.fork()\nwait()"));
    tree.nudge();
    let mut pids = [tree.line(), tree.line()];
    let dump = sandbox.run(&["dump", &tree.pid(), "--subprocesses", "--json"]).exits(0).json();
    let mut found = [dump["pid"].to_string(), dump["subprocesses"][0]["pid"].to_string()];
    pids.sort();
    found.sort();
    assert_eq!(found, pids);
    let ran = sandbox.run(&["sample", &tree.pid(), "--subprocesses", "--duration", "1ms"]).exits(0);
    assert!(pids.iter().all(|pid| ran.stdout.contains(&format!("process {pid};<module> ("))), "{ran:?}");
}

fn a_process_that_admits_the_sampler_late_is_sampled() {
    // It also admits any tracer to Yama, which a shell cannot do for itself.
    const WITHOUT_CAPABILITIES: &str = "import ctypes, os, sys
ctypes.CDLL(None).prctl(0x59616D61, *map(ctypes.c_long, (-1, 0, 0, 0)))
for number in range(64): ctypes.CDLL(None).prctl(24, *map(ctypes.c_ulong, (number, 0, 0, 0)))
os.execv(sys.argv[1], sys.argv[1:])";
    let sandbox = Sandbox::new();
    sandbox.app("for is_dumpable in (0, 1): ctypes.CDLL(None).prctl(4, ctypes.c_ulong(is_dumpable)), wait()");
    let start = |command: &[&str]| {
        Running::start(&mut sandbox.command(python(), &[&["-c", WITHOUT_CAPABILITIES], command].concat()))
    };
    let mut target = start(&["/bin/sh", "-c", "\"$0\" app.py; exit", python()]);
    let pid = target.line();
    let mut sampler = start(&[LATCHRIG, "sample", &target.pid(), "--subprocesses", "--duration", "60s"]);
    sampler.await_note("not sampling");
    target.nudge();
    sampler.await_note("after all");
    sampler.signal(Signal::SIGINT);
    sampler.finish().exits(0).says(&format!("process {pid};<module> ("));
}

fn start_sampling(sandbox: &Sandbox, target: &Running) -> Running {
    let mut sampler =
        Running::start(&mut sandbox.command(LATCHRIG, &["sample", &target.pid(), "--json", "--output", "out.txt"]));
    sampler.await_note("sampling");
    sampler
}

fn sample_writes_collapsed_stacks_on_ctrl_c() {
    let sandbox = Sandbox::new();
    let target = sandbox.waiting(NESTED);
    let mut sampler = start_sampling(&sandbox, &target);
    sampler.signal(Signal::SIGINT);
    let summary = sampler.finish().exits(0).json();
    let stacks =
        sandbox.read("out.txt").replace(&format!("{}/", sandbox.path("").canonicalize().unwrap().display()), "");
    assert_eq!(stacks, format!("<module> (app.py:8);run (app.py:7);wait (app.py:4) {}\n", summary["samples"]));
    assert!(summary["dropped"] == 0 && summary["seconds"].is_f64());
    sandbox.run(&["sample", &target.pid(), "--output", "no/such/folder"]).exits(3).says("cannot write no/such/folder");
}

fn sample_ends_when_the_target_does() {
    let sandbox = Sandbox::new();
    let target = sandbox.waiting(NESTED);
    let mut sampler = start_sampling(&sandbox, &target);
    drop(target);
    // It may have had no time for a sample, and then it says so.
    let ran = sampler.finish();
    assert!(ran.json()["samples"].as_u64() > Some(0) || ran.stderr.contains("no sample"), "{ran:?}");
}

fn explain_tells_the_live_image_from_a_fragment() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("fails").write("s.yaml", "name: s\nsteps: [{map_page: {at: below}}]");
    let case = sandbox.run_on_python(&["run", "s.yaml", "--subject", "tool/tool.yaml"]).exits(1).case();
    let snapshot = format!("{}/target.snapshot", case["bundle"].as_str().unwrap());
    let answer = sandbox.run(&["explain", &snapshot, "--json"]).exits(0).json();
    let roles: Vec<_> = answer["candidates"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| &one["role"])
        .filter(|role| *role != "decoy")
        .collect();
    assert_eq!(roles, ["fragment", "live"]);
    assert_eq!(
        answer["warnings"],
        json!([{"warning": answer["warnings"][0]["warning"], "scenario": "stray-page-below"}])
    );
}

fn diff_shows_the_offsets_that_3_14_5_moved() {
    let moved = |a, b| Sandbox::new().run(&["diff", a, b, "--json"]).exits(0).json()["moved"].as_array().unwrap().len();
    assert_eq!((moved("conda:3.14.4", "conda:3.14.5"), moved("conda:3.14.4", "conda:3.14.4")), (11, 0));
}

fn native_frames_and_locals_are_shown_only_when_asked_for() {
    let sandbox = Sandbox::new();
    let target = sandbox.waiting("def serve(port):\n    state = ['idle']\n    wait()\nserve(8080)");
    let frames = |flags: &[&str]| {
        let dump = sandbox.run(&[&["dump", "--json", &target.pid()], flags].concat()).exits(0).json();
        dump["threads"][0]["frames"].as_array().unwrap().clone()
    };
    assert!(frames(&[]).iter().all(|frame| frame.get("native").or(frame.get("locals")).is_none()));
    let merged = frames(&["--native", "--locals"]);
    let serve = merged.iter().position(|frame| frame["function"] == "serve").unwrap();
    assert_eq!(merged[serve]["locals"][0], serde_json::json!({"name": "port", "argument": true, "value": "8080"}));
    let outermost = merged.last().unwrap();
    assert_eq!((&merged[0]["native"], &outermost["native"]), (&true.into(), &true.into()));
    assert!(["function", "library", "file", "line"].iter().all(|key| outermost.get(key).is_some()), "{outermost}");
    sandbox.run(&["dump", "--native", "--locals", &target.pid()]).says("local state = ['idle']").says("Py_RunMain");
}
