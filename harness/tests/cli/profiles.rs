//! Shares of time, measured in real targets. The judge's own tests have the liars and the effects of load.

use crate::support::needs::Need::{Linux, Program};
use crate::support::{LATCHRIG, Ran, Sandbox, python, tests};
use serde_json::json;

tests! {
    the_target_s_timer_agrees_with_its_clock_and_leaves_no_handler [Linux, Program("cc")],
    a_sampler_that_gives_all_the_time_to_callers_does_not_pass [Linux, Program("cc")],
    without_a_compiler_shares_of_time_are_not_judged [Linux],
    a_profile_needs_a_busy_thread_and_a_sampler [],
}

/// The clock is that of the thread's processor time, which leaves out the waits for a core, as the timer does.
const TIMER_AGAINST_CLOCK: &str = r#"
name: s
steps:
  - exec: |
      import os, time
      seconds = {"ask_kernel": 0.0, "calculate": 0.0}
      def ask_kernel():
          for _ in range(200): os.getppid()
      def calculate():
          for number in range(6000): number * number
      def work():
          for function in (ask_kernel, calculate):
              start = time.thread_time()
              function()
              seconds[function.__name__] += time.thread_time() - start
      def handlers():
          return [line for line in open("/proc/self/status") if line.startswith(("SigCgt", "SigIgn"))]
  - busy: work
  - exec: |
      handlers_before = handlers()
      seconds.update(ask_kernel=0.0, calculate=0.0)
  - measure_profile: {optional: true}
  - exec: |
      from latchrig_target import truth
      stacks = truth.extras["profile"]["measured"]["stacks"]
      ticks = {stack["functions"][0]: sum(stack["ticks"]) for stack in stacks}
      count = ticks["ask_kernel"] + ticks["calculate"]
      by_timer = ticks["ask_kernel"] / count
      by_clock = seconds["ask_kernel"] / sum(seconds.values())
      rig.require(abs(by_timer - by_clock) < 0.03 + 2 / count**0.5, f"timer {by_timer}, clock {by_clock}")
      rig.require(handlers() == handlers_before, "the timer left a handler")
  - keep_attached
"#;

/// It runs our sampler, and takes the program's own frames out of each stack.
const CUTTING_SAMPLER: &str = r#"
import re, signal, subprocess, sys
latchrig, file, rate, pid = sys.argv[1:]
sampler = subprocess.Popen([latchrig, "sample", "--output", file, "--rate", rate, pid])
signal.signal(signal.SIGINT, lambda number, _: sampler.send_signal(number))
sampler.wait()
with open(file) as profile:
    text = profile.read()
with open(file, "w") as profile:
    profile.write(re.sub(r";price_order .*( \d+)$", r"\1", text, flags=re.MULTILINE))
"#;

fn the_target_s_timer_agrees_with_its_clock_and_leaves_no_handler() {
    let sandbox = Sandbox::new();
    let case = sandbox.write("s.yaml", TIMER_AGAINST_CLOCK).run_on_python(&["run", "s.yaml"]).exits(0).case();
    assert_eq!(case["outcome"], "pass", "{case:#}");
}

fn a_sampler_that_gives_all_the_time_to_callers_does_not_pass() {
    let manifest = json!({
        "name": "cutter",
        "command": [LATCHRIG, "dump", "--json", "{pid}"],
        "sample": {
            "command": [python(), "{here}/cutter.py", LATCHRIG, "{file}", "{rate}", "{pid}"],
            "ready": "sampling process",
        },
    });
    let sandbox = Sandbox::new();
    sandbox.write("cutter.py", CUTTING_SAMPLER).write("cutter.yaml", manifest.to_string());
    let case = sandbox.run_on_python(&["run", "brief-calls", "--subject", "cutter.yaml"]).case();
    // It takes many times more load than there are cores to leave this unjudged.
    let allowed = ["the profile's shares of time are false", "not judged: the machine was too busy"];
    assert!(allowed.iter().any(|text| case["message"].as_str().unwrap_or_default().starts_with(text)), "{case:#}");
    assert_eq!(case["profile"]["rate_asked"], 1000);
    assert!(case["profile"]["rate"].as_f64().unwrap() > 0.0);
}

fn without_a_compiler_shares_of_time_are_not_judged() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(LATCHRIG, &["run", "brief-calls", "--python", python()]);
    // The usual cache may hold a timer that was compiled before.
    command.env("PATH", sandbox.path("tmp")).env("LATCHRIG_CACHE", sandbox.path("cache"));
    let ran = Ran::of(&mut command).exits(3);
    ran.says("not judged: the target cannot measure its shares of time").says("samples/s");
}

fn a_profile_needs_a_busy_thread_and_a_sampler() {
    let sandbox = Sandbox::new();
    sandbox.write("no-sampler.yaml", "name: s\nsteps: [{busy: int}, measure_profile]");
    sandbox.run(&["list", "no-sampler.yaml"]).exits(2).says("make `keep_attached` the last step");
    sandbox.write("no-thread.yaml", "name: s\nsteps: [measure_profile, keep_attached]");
    sandbox.run_on_python(&["run", "no-thread.yaml"]).exits(1).says("put a `busy` step before");
}
