//! The real debugpy, through our DAP client.

use crate::commands::{bundle, contents, repro};
use crate::support::needs::CONDA;
use crate::support::needs::Need::{self, Downloads, Linux};
use crate::support::{Sandbox, tests};

tests! {
    an_ignored_child_is_named [Downloads, Linux],
    a_pool_finishes_only_if_its_children_are_handled [Downloads, Linux],
    stacks_are_judged_in_every_session [Downloads, Linux],
    debugpy_attaches_by_pid [Downloads, Linux, Need::GdbThatCalls],
    from_3_14_debugpy_attaches_without_gdb [Downloads, Linux, CONDA],
    a_debugger_needs_something_to_launch [],
}

fn an_ignored_child_is_named() {
    let sandbox = Sandbox::new();
    let case = sandbox.run_on_python(&["run", "--install", "dap-fork-ignored"]).exits(0).case();
    let read = |name| sandbox.read(format!("{}/{name}", bundle(&case)));
    let transcript = read("dap.jsonl");
    let child: String =
        transcript.split("\"subProcessId\": ").nth(1).unwrap().chars().take_while(char::is_ascii_digit).collect();
    let report = read("README.md");
    assert!(report.contains(&format!("nobody attached to child process {child},")), "{report}");
    assert!(report.contains(&format!("process {child} is held by debugpy")), "{report}");
    assert!(read("processes.txt").contains("--adapter-access-token [redacted]"));
    let tokens = regex::Regex::new(r"(?i)token\W{1,8}[0-9a-f]{16}").unwrap();
    assert_eq!(tokens.find(&contents(&sandbox, bundle(&case))).map(|found| found.as_str()), None);
    repro(&sandbox, bundle(&case)).exits(1).says("waiting for a debugger");
}

fn a_pool_finishes_only_if_its_children_are_handled() {
    let sandbox = Sandbox::new();
    let program = "import multiprocessing as m\nwith m.get_context('fork').Pool(1) as pool:\n    \
                   print(pool.map(abs, [-1, -2]), file=open('result', 'w'), flush=True)";
    let run = |children, timeout| {
        let scenario = format!("name: s\ncommand: [\"{{python}}\", app.py]\ndebugger: {{children: {children}}}");
        let arguments = ["run", "s.yaml", "--install", "--subject", "none", "--timeout", timeout];
        sandbox.write("app.py", program).write("s.yaml", scenario).run_on_python(&arguments)
    };
    run("ignore", "2s").exits(1).says("it is waiting for a debugger");
    assert!(!sandbox.path("result").exists());
    run("attach", "60s").exits(0);
    assert_eq!(sandbox.read("result"), "[1, 2]\n");
}

fn stacks_are_judged_in_every_session() {
    let sandbox = Sandbox::new();
    let steps =
        "- fork: {workers: 2}\n- exec: import threading as t; t.Thread(target=t.Event().wait, daemon=True).start()";
    sandbox.write("s.yaml", format!("name: s\nattaches: 1\ndebugger: {{announced_by: request}}\nsteps:\n{steps}"));
    let case = sandbox.run_on_python(&["run", "--install", "--subject", "debugpy", "s.yaml"]).exits(0).case();
    assert!(case["outcome"] == "pass" && case["attaches"].as_u64() >= Some(3), "{case}");
}

fn debugpy_attaches_by_pid() {
    let sandbox = Sandbox::new();
    sandbox.write("s.yaml", "name: s\nattaches: 2\nsteps: [threads: {depth: 3}]");
    let case = sandbox.run_on_python(&["run", "--install", "--subject", "debugpy", "s.yaml"]).exits(0).case();
    assert_eq!((&case["outcome"], &case["attaches"]), (&"pass".into(), &2.into()));
}

fn from_3_14_debugpy_attaches_without_gdb() {
    let arguments =
        ["run", "plain", "--attaches", "1", "--install", "--subject", "debugpy", "--python", "conda:3.14.7"];
    Sandbox::new().run(&arguments).exits(0).says("1 passed");
}

fn a_debugger_needs_something_to_launch() {
    let sandbox = Sandbox::new();
    sandbox.write("s.yaml", "name: s\ncommand: [make]\ndebugger: {}");
    sandbox.run(&["run", "s.yaml"]).exits(2).says("s.yaml:3: it launches `steps`, or a command like");
}
