//! `latchrig diagnose` and `dump --tasks`, on programs that are already running.

use crate::support::needs::Need::{Linux, Tracing};
use crate::support::{self, Sandbox, python, tests};
use libtest_mimic::Trial;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::Value;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

tests! {
    a_bundle_leads_with_the_summary_and_the_process_goes_on [Linux],
    a_missing_process_is_an_error [],
    a_dump_shows_tasks_only_when_asked [],
}

const STUCK: [&str; 3] = ["deadlocked", "spinning", "stopped"];
/// How many right answers a healthy program must get.
const HEALTHY_ANSWERS: usize = 3;

/// One of `fixtures/hangs`. Its docstring has the state, the names of the blamed, and then phrases of the summary.
struct Program {
    path: PathBuf,
    state: String,
    blamed: Vec<String>,
    phrases: Vec<String>,
}

/// Ends a process with all that it started.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.0.id() as i32), Signal::SIGKILL);
        let _ = self.0.wait();
    }
}

impl Program {
    fn read(path: PathBuf) -> Self {
        let source = std::fs::read_to_string(&path).unwrap();
        let mut lines = source.split("\"\"\"").nth(1).unwrap().lines();
        let (state, blamed) = lines.next().unwrap().split_once(':').unwrap();
        let mut blamed: Vec<String> = blamed.split_terminator(',').map(|name| name.trim().into()).collect();
        blamed.sort();
        Self { path, state: state.into(), blamed, phrases: lines.map(String::from).collect() }
    }

    fn is_answered_by(&self, answer: &Value) -> bool {
        let mut blamed: Vec<_> =
            answer["blamed"].as_array().unwrap().iter().map(|one| one["name"].as_str().unwrap()).collect();
        blamed.sort_unstable();
        let summary = answer["summary"].as_str().unwrap();
        answer["state"] == self.state
            && blamed == self.blamed
            && self.phrases.iter().all(|phrase| summary.contains(phrase))
    }

    /// A program cannot say that it has got stuck, so it is examined until it has. Any other stuck verdict fails, and
    /// a healthy program is examined several times more, so that its first right answer hides no later wrong one.
    fn check(&self) {
        let sandbox = Sandbox::new();
        let mut command = sandbox.command(python(), &[self.path.to_str().unwrap()]);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let program = Group(command.process_group(0).spawn().unwrap());
        let deadline = Instant::now() + Duration::from_secs(60);
        let mut right_answers = 0;
        loop {
            let ran = sandbox.run(&["diagnose", "--json", "--window", "200ms", &program.0.id().to_string()]);
            let answer = ran.json();
            let is_stuck = STUCK.iter().any(|state| answer["state"] == *state);
            ran.exits(is_stuck.into());
            right_answers += usize::from(self.is_answered_by(&answer));
            if right_answers == if is_stuck { 1 } else { HEALTHY_ANSWERS } && self.is_answered_by(&answer) {
                return;
            }
            assert!(!is_stuck && Instant::now() < deadline, "{}: {answer:#}", self.path.display());
        }
    }
}

/// A test for each program.
pub fn programs() -> Vec<Trial> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("harness/tests/fixtures/hangs");
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
    let test = |path: PathBuf| {
        let name = format!("diagnose::programs::{}", path.file_stem().unwrap().display());
        support::trial(name, &[Linux, Tracing], move || Program::read(path).check())
    };
    paths.map(test).collect()
}

fn a_bundle_leads_with_the_summary_and_the_process_goes_on() {
    let sandbox = Sandbox::new();
    let mut running = sandbox.waiting("wait()\nprint('went on', flush=True)");
    let answer =
        sandbox.run(&["diagnose", "--json", "--window", "200ms", "--out", "out", &running.pid()]).exits(0).json();
    let (bundle, summary) = (answer["bundle"].as_str().unwrap(), answer["summary"].as_str().unwrap());
    let stored: Value = serde_json::from_str(&sandbox.read(format!("{bundle}/diagnosis.json"))).unwrap();
    assert_eq!((&stored["state"], &stored["summary"]), (&answer["state"], &answer["summary"]));
    assert!(sandbox.read(format!("{bundle}/README.md")).lines().nth(4).unwrap().ends_with(summary));
    assert!(sandbox.read(format!("{bundle}/native-stacks.txt")).contains("app.py:4"));
    running.nudge();
    running.finish().exits(0).says("went on");
}

fn a_missing_process_is_an_error() {
    let ran = Sandbox::new().run(&["diagnose", "--json", "4194305"]);
    assert!(ran.status > 1 && ran.json()["error"]["kind"] == "no-such-process", "{ran:?}");
}

fn a_dump_shows_tasks_only_when_asked() {
    let sandbox = Sandbox::new();
    let code = "\
import asyncio
async def follow(task):
    await task
async def main():
    napper = asyncio.create_task(asyncio.sleep(600), name='napper')
    follower = asyncio.create_task(follow(napper), name='follower')
    await asyncio.sleep(0)
    wait()
asyncio.run(main())";
    let running = sandbox.waiting(code);
    assert_eq!(sandbox.run(&["dump", "--json", &running.pid()]).exits(0).json().get("tasks"), None);
    let dump = sandbox.run(&["dump", "--json", "--tasks", &running.pid()]).exits(0).json();
    let napper = dump["tasks"].as_array().unwrap().iter().find(|task| task["name"] == "napper").unwrap();
    assert_eq!((&napper["frames"][0]["function"], &napper["awaited_by"][0]), (&"sleep".into(), &"follower".into()));
    sandbox.run(&["dump", "--tasks", &running.pid()]).exits(0).says("waiting for \"napper\"\n    follow (");
}
