//! No secret reaches anything that latchrig stores or prints. Every value here is made up, and starts with `SEKRET`.

use crate::support::{LATCHRIG, Ran, Sandbox, python, tests};

tests! {
    a_command_s_secrets_are_stored_nowhere [],
    a_child_s_arguments_are_stored_nowhere [],
    a_manifest_s_secrets_are_stored_nowhere_and_can_be_supplied [],
    a_scenario_s_secrets_are_stored_nowhere_and_can_be_supplied [],
}

const VARIABLES: [(&str, &str); 3] = [
    ("MYSQL_PWD", "SEKRET-mysql"),
    ("SENTRY_DSN", "https://SEKRETsentry@errors.invalid/1"),
    ("REDIS_URL", "redis://:SEKRET-redis@cache.invalid/0"),
];

/// Runs a command that fails, with every report and an update of the expectations. Returns the bundle.
fn store_everything(sandbox: &Sandbox, verb: &str, arguments: &[&str]) -> String {
    let mut command = sandbox.command(LATCHRIG, &[verb, "--launches", "1", "--out", "out", "--results", "out/r.json"]);
    command.args(["--junit", "out/r.xml", "--markdown", "out/r.md", "--html", "out/r.html"]);
    command.args(["--expectations", "out/known.yaml", "--update-expectations"]).args(arguments).envs(VARIABLES);
    std::fs::create_dir(sandbox.path("out")).unwrap();
    let ran = Ran::of(&mut command).exits(0);
    assert!(!ran.stdout.contains("SEKRET") && !ran.stderr.contains("SEKRET"), "{ran:?}");
    let leaks = Ran::of(&mut sandbox.command("grep", &["-rao", ".\\{0,60\\}SEKRET.\\{0,20\\}", "out"]));
    assert_eq!((leaks.status, &*leaks.stdout), (1, ""));
    let results: serde_json::Value = serde_json::from_str(&sandbox.read("out/r.json")).unwrap();
    results["cases"][0]["bundle"].as_str().unwrap().to_owned()
}

fn a_command_s_secrets_are_stored_nowhere() {
    let sandbox = Sandbox::new();
    let job = "import os, sys\nprint(sys.argv, *map(os.getenv, ['MYSQL_PWD', 'SENTRY_DSN', 'REDIS_URL']))\n\
               raise RuntimeError(sys.argv[-1] + ' with ' + os.environ['MYSQL_PWD'])";
    let command = [
        "--",
        python(),
        "job.py",
        "--header=Authorization: Bearer SEKRET-1",
        "https://api.invalid/?access_token=SEKRET-2",
        "-H",
        "X-Api-Key: SEKRET-3",
        "curl -H 'Authorization: Basic SEKRET-4' --secret-key SEKRET-5",
        "password=SEKRET-6",
        "{\"password\": \"SEKRET-7\"}",
        "--secret-key",
        "SEKRET-8",
        "redis://:SEKRET-9@host.invalid",
    ];
    let bundle = store_everything(sandbox.write("job.py", job), "stress", &command);
    let readme = sandbox.read(format!("{bundle}/README.md"));
    for told in ["- the value of `MYSQL_PWD`", "- the value of `--secret-key`", "no redaction is complete"] {
        assert!(readme.contains(told), "{readme}");
    }
    assert!(sandbox.read("out/known.yaml").contains("redis://:[redacted]@host.invalid with [redacted]"));
}

fn a_child_s_arguments_are_stored_nowhere() {
    let sandbox = Sandbox::new();
    let job = "import subprocess, sys\nmark = 'sekret'.upper()\n\
               words = ['--password', mark + '-1', f'redis://:{mark}-2@h.invalid', '-H', f'X-Api-Key: {mark}-3']\n\
               subprocess.run([sys.executable, '-c', 'import signal; signal.pause()', *words])";
    let bundle =
        store_everything(sandbox.write("job.py", job), "stress", &["--timeout", "1s", "--", python(), "job.py"]);
    assert!(sandbox.read(format!("{bundle}/processes.txt")).contains("--password [redacted]"));
}

/// Checks that the bundle shows its failure with these variables.
fn replays_with(sandbox: &Sandbox, bundle: &str, variables: &[(&str, &str)]) {
    let mut replay = sandbox.command(LATCHRIG, &["replay", bundle, "--json"]);
    assert_eq!(Ran::of(replay.envs(variables.iter().copied())).exits(1).json()["reproduced"], true);
    let mut repro = sandbox.command(python(), &[&format!("{bundle}/repro.py")]);
    Ran::of(&mut repro).says("a redacted value is not supplied");
    Ran::of(repro.envs(variables.iter().copied())).exits(1).says(variables[0].1);
}

fn a_manifest_s_secrets_are_stored_nowhere_and_can_be_supplied() {
    let sandbox = Sandbox::new();
    // The second secret straddles the place where a long complaint is cut.
    sandbox.write("tool.sh", format!("echo \"error: $TOOL_TOKEN {} $2\" >&2; exit 1", "x".repeat(274)));
    sandbox.write("t.yaml", "name: t\ncommand: [sh, tool.sh, --token, SEKRET-argument]\nenv: {TOOL_TOKEN: SEKRET-env}");
    let bundle = store_everything(&sandbox, "run", &["plain", "--python", python(), "--subject", "t.yaml"]);
    std::fs::remove_file(sandbox.path("t.yaml")).unwrap();
    sandbox.run(&["replay", &bundle]).exits(3).says("needs a value for SECRET_IN_COMMAND_3, TOOL_TOKEN");
    replays_with(&sandbox, &bundle, &[("TOOL_TOKEN", "other-value"), ("SECRET_IN_COMMAND_3", "another-value")]);
}

fn a_scenario_s_secrets_are_stored_nowhere_and_can_be_supplied() {
    let sandbox = Sandbox::new();
    sandbox.write("app.py", "import os, sys\nraise RuntimeError(os.environ['API_KEY'] + ' ' + sys.argv[2])");
    sandbox.write("s.yaml", "name: s\nscript: app.py\nargs: [--password, SEKRET-argument]\nenv: {API_KEY: SEKRET-env}");
    let bundle = store_everything(&sandbox, "run", &["s.yaml", "--python", python()]);
    replays_with(&sandbox, &bundle, &[("API_KEY", "other-value"), ("SECRET_IN_WORD_1", "another-value")]);
}
