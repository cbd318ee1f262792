//! A bundle is fit to publish, and still replays. Every private value here is made up, and starts with `SEKRET`.

use super::commands::bundle;
use crate::support::needs::Need::{Linux, Mounts, Program};
use crate::support::{LATCHRIG, Ran, Sandbox, python, tests};
use serde_json::Value;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

tests! {
    private_files_are_left_out_and_named [Linux],
    what_git_ignores_is_left_out_wherever_the_rule_is [Linux, Program("git")],
    what_is_left_out_does_not_leak_through_output [Linux],
    the_redirected_input_is_taken_only_if_included [Linux],
    another_process_s_reads_are_not_taken [Linux],
    a_secret_in_source_is_replaced_and_asked_for [Linux],
    a_secret_in_a_step_is_replaced_and_asked_for [],
    a_minimized_bundle_has_no_secret [Mounts],
    settings_and_innocent_code_are_kept [Linux],
    the_readme_owns_up_to_an_included_secret [Linux],
    a_rewritten_input_is_kept_as_it_was_read [Linux],
    a_rewritten_input_that_is_left_out_is_never_called_fixed [Linux],
    a_folder_of_the_user_s_is_left_as_it_is [Program("git")],
    a_trial_s_folder_and_core_are_private [Linux, Program("gdb")],
}

/// Runs `test` as we are, and for root also without the capability by which the kernel names a file's reader.
fn with_and_without_privilege(test: impl Fn(&[&str])) {
    test(&[LATCHRIG]);
    if nix::unistd::geteuid().is_root() && which::which("setpriv").is_ok() {
        test(&["setpriv", "--bounding-set=-sys_admin", LATCHRIG]);
    }
}

fn stress_job(sandbox: &Sandbox, latchrig: &[&str], options: &[&str]) -> Command {
    let mut command = sandbox.command(latchrig[0], &latchrig[1..]);
    command.args(["stress", "--json", "--launches", "1"]).args(options).args(["--", python(), "job.py"]);
    command
}

/// Returns the bundle of `job.py`, after checking that no secret was printed or stored.
fn catch(sandbox: &Sandbox, latchrig: &[&str]) -> String {
    let ran = Ran::of(&mut stress_job(sandbox, latchrig, &["--junit", "tmp/j.xml", "--html", "tmp/r.html"])).exits(1);
    assert_no_leak(sandbox, &ran);
    bundle(&ran.case()).to_owned()
}

#[track_caller]
fn assert_no_leak(sandbox: &Sandbox, ran: &Ran) {
    assert!(!ran.stdout.contains("SEKRET") && !ran.stderr.contains("SEKRET"), "{ran:?}");
    let leaks = Ran::of(&mut sandbox.command("grep", &["-rao", "SEKRET.\\{0,20\\}", "latchrig-out", "tmp"]));
    assert_eq!((leaks.status, &*leaks.stdout), (1, ""));
}

fn shell(sandbox: &Sandbox, script: &str) -> String {
    Ran::of(&mut sandbox.command("sh", &["-ec", script])).exits(0).stdout
}

fn held(sandbox: &Sandbox, bundle: &str) -> String {
    shell(sandbox, &format!("cd '{bundle}/script'; find * -type f | LC_ALL=C sort | xargs"))
}

/// Each as `PATH: REASON`.
fn left_out(sandbox: &Sandbox, bundle: &str) -> Vec<String> {
    let index: Value = serde_json::from_str(&sandbox.read(format!("{bundle}/bundle.json"))).unwrap();
    let line = |one: &Value| format!("{}: {}", one["path"].as_str().unwrap(), one["reason"].as_str().unwrap());
    let mut lines: Vec<_> = index["project"]["left_out"].as_array().unwrap().iter().map(line).collect();
    lines.sort();
    lines
}

/// A sandbox that has the bundle as `moved`, with the project gone.
fn moved(first: Sandbox, bundle: &str) -> Sandbox {
    let second = Sandbox::new();
    std::fs::rename(first.path(bundle), second.path("moved")).unwrap();
    second
}

fn repro(sandbox: &Sandbox, bundle: &str) -> Command {
    sandbox.command(python(), &[&format!("{bundle}/repro.py"), "--launches", "2"])
}

fn private_files_are_left_out_and_named() {
    with_and_without_privilege(|latchrig| {
        let (sandbox, outside) = (Sandbox::new(), Sandbox::new());
        sandbox
            .write(".gitignore", "*.csv\nlocal.py\n")
            .write("people.csv", "SEKRET-1")
            .write("local.py", "'SEKRET-2'");
        sandbox.write("mine.txt", "SEKRET-3").write("closed/open.txt", "SEKRET-4").write("rows.db", b"\0SEKRET-5");
        sandbox.write("wide.txt", b"\xff\xfea\0").write("db.xml", "<password>SEKRET-6</password>");
        sandbox.write(".env", "CUSTOMER=SEKRET-7\n").write("plain.txt", "plain");
        std::os::unix::fs::symlink(outside.write("far", "SEKRET-8").path("far"), sandbox.path("link.txt")).unwrap();
        shell(&sandbox, "chmod 600 mine.txt; chmod 700 closed");
        let job = "import local\n\
                   for name in 'people.csv mine.txt closed/open.txt rows.db wide.txt link.txt plain.txt'.split():\n    \
                   open(name, 'rb').read()\n\
                   print(open('db.xml').read()[10:18])\n\
                   raise RuntimeError('refused for ' + open('.env').read().split('=')[1])\n";
        let bundle = catch(sandbox.write("job.py", job), latchrig);
        assert_eq!(held(&sandbox, &bundle), "job.py plain.txt\n");
        let expected = [
            ".env: it is hidden, and may be private",
            "closed/open.txt: its owner keeps it private",
            "db.xml: it seems to hold a secret",
            "link.txt: it is a link to a file outside the project",
            "local.py: git ignores it",
            "mine.txt: its owner keeps it private",
            "people.csv: git ignores it",
            "rows.db: it is not UTF-8 text, and cannot be searched for secrets",
            "wide.txt: it is not UTF-8 text, and cannot be searched for secrets",
        ];
        assert_eq!(left_out(&sandbox, &bundle), expected);
        assert!(sandbox.read(format!("{bundle}/README.md")).contains("- `people.csv`, since git ignores it"));
        assert_eq!(shell(&sandbox, "find latchrig-out -perm /077 ! -name .gitignore"), "");
        sandbox.run(&["replay", &bundle]).exits(1).says("the failure came back");
    });
}

fn what_git_ignores_is_left_out_wherever_the_rule_is() {
    let (sandbox, home) = (Sandbox::new(), Sandbox::new());
    shell(&sandbox, "git init -q .; mkdir -p .git/info; echo local.txt > .git/info/exclude");
    home.write(".config/git/ignore", "global.txt\n");
    sandbox.write(".gitignore", "dumps/\n").write("data/.gitignore", "*.txt\n!kept.txt\n").write("data/kept.txt", "");
    let ignored = ["local.txt", "global.txt", "data/nested.txt", "dumps/deep/a.txt"];
    ignored.iter().for_each(|name| _ = sandbox.write(name, "SEKRET"));
    sandbox.write("job.py", format!("for name in {ignored:?} + ['data/kept.txt']: open(name).read()\nraise KeyError"));
    let mut command = stress_job(&sandbox, &[LATCHRIG], &[]);
    let ran = Ran::of(command.env("HOME", home.path("")).env_remove("XDG_CONFIG_HOME")).exits(1);
    assert_no_leak(&sandbox, &ran);
    assert_eq!(held(&sandbox, bundle(&ran.case())), "data/kept.txt job.py\n");
    assert_eq!(shell(&sandbox, "git status --short latchrig-out"), "");
}

fn what_is_left_out_does_not_leak_through_output() {
    let (sandbox, outside) = (Sandbox::new(), Sandbox::new());
    sandbox.write(".gitignore", "c.yaml\n").write("c.yaml", "mode: careful\nseed: SEKRET1yaml\n");
    sandbox.write("mine.txt", "SEKRET2file\n").write(".env", "PW=SEKRET3@a/b\n");
    sandbox.write("local.py", "def check(text):\n    raise RuntimeError(text or 'SEKRET in words')\n");
    shell(&sandbox, "chmod 600 mine.txt local.py");
    let outer = outside.write("outer.env", "FAR=SEKRET4far\n").path("outer.env");
    let job = format!(
        "import local, urllib.parse\n\
         words = [word for name in ['c.yaml', 'mine.txt', '.env', {outer:?}] for word in open(name).read().split()]\n\
         local.check(' '.join(urllib.parse.quote(word.split('=')[-1], safe=':') for word in words))\n"
    );
    let bundle = catch(sandbox.write("job.py", job), &[LATCHRIG]);
    let message = "mode: careful seed: [redacted] [redacted] [redacted] [redacted]";
    assert!(sandbox.read(format!("{bundle}/README.md")).contains(message));
    assert_no_leak(&sandbox, &sandbox.run(&["replay", &bundle]).exits(1).says("the failure came back"));
}

fn the_redirected_input_is_taken_only_if_included() {
    for (options, files) in [(&[][..], "job.py\n"), (&["--include", "in.txt"], "in.txt job.py\n")] {
        let sandbox = Sandbox::new();
        sandbox.write("in.txt", "oops\n").write("job.py", "# job.py < in.txt\nint(input())\n");
        let input = std::fs::File::open(sandbox.path("in.txt")).unwrap();
        let running = stress_job(&sandbox, &[LATCHRIG], options).stdin(input).output().unwrap();
        assert_eq!(held(&sandbox, bundle(&Ran::from(running).exits(1).case())), files);
    }
}

fn another_process_s_reads_are_not_taken() {
    with_and_without_privilege(|latchrig| {
        let sandbox = Sandbox::new();
        sandbox.write("notes/diary.txt", "SEKRET").write("notes/own.txt", "own").write("part7.txt", "7");
        shell(&sandbox, "mkfifo ready go");
        // Under the watch for crashes it would be launched again, and find nobody at its pipes.
        // It reads without a pause, so the time of a read tells nothing.
        let job = "import threading, subprocess\n\
                   def read():\n    while True: open('notes/own.txt').read()\n\
                   threading.Thread(target=read, daemon=True).start()\n\
                   subprocess.run(['cat', f'part{3 + 4}.txt'])\n\
                   open('ready', 'w').close()\nopen('go').read()\nraise KeyError\n";
        let mut command = stress_job(sandbox.write("job.py", job), latchrig, &["--no-crash-watch"]);
        let running = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        shell(&sandbox, "cat ready notes/diary.txt; : > go");
        let ran = Ran::from(running.wait_with_output().unwrap()).exits(1);
        assert_no_leak(&sandbox, &ran);
        assert_eq!(held(&sandbox, bundle(&ran.case())), "job.py notes/own.txt part7.txt\n");
        Ran::of(&mut sandbox.command("grep", &["-r", "diary", "latchrig-out"])).exits(1);
    });
}

const JOB_WITH_SECRETS: &str = "import settings\nunused = 1\nAPI_KEY = 'SEKRET-key'\n\
                                if API_KEY[-3:] == 'key': raise RuntimeError(API_KEY + ' ' + settings.DB)\n";
const SETTINGS: &str = "DB = 'postgresql://app:SEKRET-pw@db/x'\n";
const SUPPLIED: [(&str, &str); 2] = [("API_KEY_IN_JOB_PY", "another-key"), ("SECRET_IN_SETTINGS_PY", "another-pw")];

fn a_secret_in_source_is_replaced_and_asked_for() {
    let first = Sandbox::new();
    let bundle = catch(first.write("job.py", JOB_WITH_SECRETS).write("settings.py", SETTINGS), &[LATCHRIG]);
    assert_no_leak(&first, &first.run(&["replay", &bundle]).exits(1).says("the failure came back"));
    first.write("job.py", format!("{JOB_WITH_SECRETS}# edited\n"));
    first.run(&["replay", &bundle]).exits(1).says("the failure came back");
    let second = moved(first, &bundle);
    second.run(&["replay", "moved"]).exits(3).says("not supplied: API_KEY_IN_JOB_PY, SECRET_IN_SETTINGS_PY");
    Ran::of(&mut repro(&second, "moved")).exits(2).says("set the variable API_KEY_IN_JOB_PY");
    Ran::of(second.command(LATCHRIG, &["replay", "moved"]).envs(SUPPLIED)).exits(1).says("the failure came back");
    Ran::of(repro(&second, "moved").envs(SUPPLIED)).exits(1).says("another-key");
}

fn a_secret_in_a_step_is_replaced_and_asked_for() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "s.yaml",
        "name: s\nsteps:\n  - exec: |\n      password = 'SEKRET-step'\n      raise KeyError(password)",
    );
    let ran = sandbox.run_on_python(&["run", "s.yaml"]).exits(1);
    assert_no_leak(&sandbox, &ran);
    let case = ran.case();
    sandbox.run(&["replay", bundle(&case)]).exits(3).says("not supplied: PASSWORD_IN_STEP1_PY");
    let supplied = [("PASSWORD_IN_STEP1_PY", "another-value")];
    Ran::of(sandbox.command(LATCHRIG, &["replay", bundle(&case)]).envs(supplied)).exits(1).says("came back");
    Ran::of(repro(&sandbox, bundle(&case)).envs(supplied)).exits(1).says("another-value");
}

fn a_minimized_bundle_has_no_secret() {
    let first = Sandbox::new();
    first.write("job.py", JOB_WITH_SECRETS).write("settings.py", SETTINGS);
    let ran = Ran::of(&mut stress_job(&first, &[LATCHRIG], &["--minimize"])).exits(1);
    assert_no_leak(&first, &ran);
    assert_eq!(shell(&first, "find latchrig-out/* -prune -perm /077"), "");
    let second = moved(first, ran.json()["minimized"]["bundle"].as_str().unwrap());
    assert!(!second.read("moved/script/job.py").contains("unused"));
    Ran::of(second.command(LATCHRIG, &["replay", "moved"]).envs(SUPPLIED)).exits(1).says("the failure came back");
}

fn settings_and_innocent_code_are_kept() {
    let first = Sandbox::new();
    let job = "import os, shop.settings\nif os.path.exists('.env'): open('.env').read()\n\
               def get_password(): return 'mkdir -p dir'\npassword = get_password()\nmode = 'strict'\n\
               raise KeyError(f'true 8000 localhost shop.settings {password}')\n";
    first.write(".env", "DEBUG=true\nPORT=8000\nHOST=localhost\nMODE=strict\nSETTINGS=shop.settings\n");
    let bundle = catch(first.write("job.py", job).write("shop/settings.py", ""), &[LATCHRIG]);
    let second = moved(first, &bundle);
    assert_eq!(second.read("moved/script/job.py"), job);
    second.run(&["replay", "moved"]).exits(1).says("came back").says("true 8000 localhost shop.settings mkdir -p dir");
    Ran::of(&mut repro(&second, "moved")).exits(1);
}

fn the_readme_owns_up_to_an_included_secret() {
    let sandbox = Sandbox::new();
    sandbox.write(".env", "API_TOKEN=SEKRET-1\n").write("job.py", "raise KeyError(open('.env').read())");
    let case = Ran::of(&mut stress_job(&sandbox, &[LATCHRIG], &["--include", ".env"])).exits(1).case();
    let readme = sandbox.read(format!("{}/README.md", bundle(&case)));
    assert!(readme.contains("- `script/.env` holds the value of `API_TOKEN` in `.env`"), "{readme}");
    assert!(!readme.contains("SEKRET") && !readme.contains("- the value of `API_TOKEN` in"), "{readme}");
}

fn job_that(change: &str) -> String {
    format!(
        "import os\nlines = open('jobs.txt').readlines() if os.path.exists('jobs.txt') else []\n{change}\nassert lines != ['bad\\n']\n"
    )
}

fn a_rewritten_input_is_kept_as_it_was_read() {
    let changes = [
        "open('jobs.txt', 'w').write('done')",
        "open('jobs.txt', 'a').write('more')",
        "os.truncate('jobs.txt', 0)",
        "open('new', 'w').write('done'); os.replace('new', 'jobs.txt')",
        "os.remove('jobs.txt')",
    ];
    for change in changes {
        let sandbox = Sandbox::new();
        let bundle = catch(sandbox.write("jobs.txt", "bad\n").write("job.py", job_that(change)), &[LATCHRIG]);
        assert_eq!(sandbox.read(format!("{bundle}/script/jobs.txt")), "bad\n", "{change}");
        let left = std::fs::read(sandbox.path("jobs.txt")).ok();
        sandbox.run(&["replay", &bundle]).exits(1).says("came back, in launch 1");
        Ran::of(&mut repro(&sandbox, &bundle)).exits(1);
        sandbox.write(&format!("{bundle}/script/job.py"), job_that(change).replace("assert ", ""));
        sandbox.run(&["replay", &bundle, "--launches", "2"]).exits(0);
        assert_eq!(std::fs::read(sandbox.path("jobs.txt")).ok(), left, "a replay leaves the user's file alone");
    }
}

fn a_rewritten_input_that_is_left_out_is_never_called_fixed() {
    let sandbox = Sandbox::new();
    sandbox.write(".gitignore", "jobs.txt\n").write("jobs.txt", "bad\n");
    let bundle = catch(sandbox.write("job.py", job_that("open('jobs.txt', 'w').write('done')")), &[LATCHRIG]);
    sandbox.run(&["replay", &bundle, "--launches", "2"]).exits(3).says("jobs.txt as it was before");
    Ran::of(&mut repro(&sandbox, &bundle)).exits(2).says("settles nothing without: jobs.txt");
    sandbox.write(&format!("{bundle}/script/jobs.txt"), "bad\n");
    sandbox.run(&["replay", &bundle]).exits(1).says("came back");
}

fn a_folder_of_the_user_s_is_left_as_it_is() {
    let sandbox = Sandbox::new();
    shell(sandbox.write("job.py", "raise KeyError"), "git init -q .; chmod 755 .");
    Ran::of(&mut stress_job(&sandbox, &[LATCHRIG], &["--out", "."])).exits(1);
    assert_eq!(sandbox.path("").metadata().unwrap().permissions().mode() & 0o777, 0o755);
    assert_eq!(shell(&sandbox, "git status --short | grep -v tmp/"), "?? job.py\n");
}

fn a_trial_s_folder_and_core_are_private() {
    let sandbox = Sandbox::new();
    let script = format!("stat -c %a $0 $(dirname $0) > {}; exit 1", sandbox.path("seen").display());
    sandbox.write("t.yaml", format!("name: t\ncommand: [sh, -c, '{script}', '{{core}}']"));
    sandbox.run_on_python(&["run", "plain", "--subject", "t.yaml"]).exits(1);
    assert_eq!(sandbox.read("seen"), "600\n700\n");
}
